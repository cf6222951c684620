/* Finding and reading a process's tables, which needs no help from it. */
#include "base/os/memory_file.h"
#include "cli/output.h"
#include "cli/status/status.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

static int read_table(struct subject *subject, int file, off_t start, json_t *adapters)
{
	static struct status_table table;
	const size_t header = offsetof(struct status_table, records);
	if (pread(file, &table, header, start) != (ssize_t)header || !table.version)
		return ENOENT; /* It is coming or going. */
	if (table.version != STATUS_VERSION)
		return EPROTO;
	ssize_t size = pread(file, table.records, MIN(table.used, STATUS_RECORDS) * sizeof *table.records,
	                     start + (off_t)header);
	table.used = (uint32_t)((size_t)MAX(size, 0) / sizeof *table.records);
	describe_table(subject, &table, adapters);
	return 0;
}

static int read_descriptor(struct subject *subject, int folder, const char *number, json_t *adapters)
{
	char name[128] = "";
	if (readlinkat(folder, number, name, sizeof name - 1) < 0)
		return errno == EACCES ? EACCES : ENOENT;
	const char *label = memory_file_label(name);
	if (!label || strncmp(label, STATUS_FILE, strlen(STATUS_FILE)) != 0)
		return ENOENT;
	/* The number may stand for another file by now. */
	struct stat status;
	if (fstatat(folder, number, &status, 0) != 0 || !S_ISREG(status.st_mode))
		return ENOENT;

	bool in_file = status.st_size > 0;
	OWNED_TEXT path = in_file ? format("/proc/%d/fd/%s", subject->pid, number)
	                          : format("/proc/%d/mem", subject->pid);
	int file = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (file < 0)
		return errno == EACCES || errno == EPERM ? EPERM : ENOENT;
	int error = read_table(subject, file, in_file ? 0 : strtoll(label + strlen(STATUS_FILE), NULL, 16),
	                       adapters);
	close(file);
	return error;
}

int read_adapters(struct subject *subject, json_t *adapters)
{
	OWNED_TEXT path = format("/proc/%d/fd", subject->pid);
	DIR *folder = opendir(path);
	if (!folder)
		return errno == EACCES ? EACCES : ESRCH;
	int error = ENOENT;
	for (const struct dirent *entry; (!error || error == ENOENT) && (entry = readdir(folder));) {
		int outcome = read_descriptor(subject, dirfd(folder), entry->d_name, adapters);
		if (outcome != ENOENT)
			error = outcome;
	}
	closedir(folder);
	return error;
}
