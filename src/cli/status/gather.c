/* Which processes `dapple status` looks at. */
#include "base/number.h"
#include "base/os/sysfs.h"
#include "cli/output.h"
#include "cli/status/status.h"

#include <ctype.h>
#include <dirent.h>
#include <err.h>
#include <errno.h>
#include <limits.h>
#include <string.h>

pid_t parse_pid(const char *text)
{
	uint32_t number;
	return number_parse(text, 10, 1, INT_MAX, &number) ? (pid_t)number : 0;
}

static const char *explain(int error)
{
	switch (error) {
	case 0:
		return NULL;
	case ESRCH:
		return "there is no such process";
	case ENOENT:
		return "it has no adapter of Dapple's open; 'dapple doctor PROGRAM' says which library a "
		       "program loads";
	case EACCES:
		return "it is another user's, or not dumpable; ask as its user or as root";
	case EPERM:
		return "its limit on file size (ulimit -f) is too low, and the kernel keeps its memory "
		       "private "
		       "(kernel.yama.ptrace_scope); ask as root";
	default:
		return "it runs another version of Dapple; use the dapple command that came with that";
	}
}

/* /proc/PID/stat starts "PID (NAME) STATE", and the name can hold anything. */
static json_t *identify(pid_t pid)
{
	char text[256];
	sysfs_read(text, sizeof text, "/proc/%d/stat", pid);
	char *start = strchr(text, '('), *end = strrchr(text, ')');
	bool known = start && end && end[1];
	if (known)
		*end = '\0';
	return json_pack("{si so sb}", "pid", pid, "name", json_text(known ? start + 1 : ""), "stopped",
	                 known && tolower(end[2]) == 't');
}

/* Adds the process to the array if it uses Dapple. Returns an errno. */
static int look_at(struct subject subject, json_t *processes)
{
	json_auto_t *adapters = json_array();
	subject.rank = -1;
	int error = read_adapters(&subject, adapters);
	if (error == ESRCH || error == ENOENT || error == EACCES)
		return error;
	json_t *process = identify(subject.pid);
	json_merge(process,
	           json_pack("{so? sO so}", "rank", subject.rank >= 0 ? json_integer(subject.rank) : NULL,
	                     "adapters", adapters, "error", json_text(explain(error))));
	json_array_append_new(processes, process);
	return error;
}

/* Leaves out the one that `subject` names. Returns whether all that use Dapple could be read. */
static bool look_at_others(struct subject subject, json_t *processes)
{
	DIR *folder = opendir("/proc");
	if (!folder)
		err(EXIT_FAILURE, "cannot list /proc");
	bool complete = true;
	pid_t seen = subject.pid;
	for (const struct dirent *entry; (entry = readdir(folder));) {
		subject.pid = parse_pid(entry->d_name);
		int error = subject.pid && subject.pid != seen ? look_at(subject, processes) : ESRCH;
		complete &= error != EPERM && error != EPROTO;
	}
	closedir(folder);
	return complete;
}

static json_t *daemon_if_it_is(const json_t *process)
{
	json_auto_t *daemon = strcmp(text_at(process, "name"), "mpxyd") == 0 ? read_daemon() : NULL;
	return number_at(daemon, "pid") == number_at(process, "pid") ? json_incref(daemon) : NULL;
}

json_t *gather_status(pid_t process, bool *complete, const char **cause)
{
	json_auto_t *processes = json_array(), *twins = json_array(), *networks = json_object(),
		    *ends = json_object();
	struct subject subject = {process, networks, .ends = ends};
	if (process) {
		*cause = explain(look_at(subject, processes));
		*complete = !*cause;
		if (!json_array_size(processes))
			return NULL;
		if (json_object_size(ends))
			look_at_others(subject, twins);
	} else {
		*complete = look_at_others(subject, processes);
	}
	count_mapped(ends);
	return json_pack("{ss sO so?}", "version", DAPPLE_VERSION, "processes", processes, "mpxyd",
	                 process ? daemon_if_it_is(json_array_get(processes, 0)) : read_daemon());
}

void visit_connections(const json_t *report, visitor *visit, void *argument)
{
	size_t i, j, k;
	json_t *process, *adapter, *connection;
	json_array_foreach (json_object_get(report, "processes"), i, process)
		json_array_foreach (json_object_get(process, "adapters"), j, adapter)
			json_array_foreach (json_object_get(adapter, "connections"), k, connection)
				visit(process, adapter, connection, argument);
}
