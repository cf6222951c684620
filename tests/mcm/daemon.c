#include "daemon.h"

#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/un.h>
#include <sys/wait.h>

struct path {
	char text[96];
};

static struct path file_of(const struct daemon *daemon, const char *name)
{
	struct path path;
	snprintf(path.text, sizeof(path.text), "%s/%s", daemon->folder, name);
	return path;
}

static struct sockaddr_un socket_of(const struct daemon *daemon, const char *name)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	snprintf(address.sun_path, sizeof(address.sun_path), "%s", file_of(daemon, name).text);
	return address;
}

char *fabric_name(void)
{
	char *name = getenv("MCM_FABRIC");
	return name ? name : "dapple-tcp";
}

void daemon_use(const struct daemon *daemon)
{
	CHECK(setenv("DAPPLE_MPXYD_SOCKET", daemon->socket, true) == 0);
}

void daemon_restart(struct daemon *daemon)
{
	struct sockaddr_un name = socket_of(daemon, "notify");
	int notices = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct timeval patience = {.tv_sec = options.patience_us / 1000000};
	CHECK(bind(notices, (struct sockaddr *)&name, sizeof(name)) == 0);
	CHECK(setsockopt(notices, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) == 0);
	CHECK(setenv("NOTIFY_SOCKET", name.sun_path, true) == 0);
	struct path file = file_of(daemon, "conf");
	daemon->pid = fork();
	if (daemon->pid == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		execl(MPXYD, "mpxyd", "-P", "-O", file.text, NULL);
		_exit(EXIT_FAILURE);
	}
	char notice[16] = "";
	CHECK(daemon->pid > 0 && recv(notices, notice, sizeof(notice) - 1, 0) > 0 &&
	      !strcmp(notice, "READY=1"));
	close(notices);
	unlink(name.sun_path);
	daemon_use(daemon);
}

void daemon_start(struct daemon *daemon, const char *settings)
{
	*daemon = (struct daemon){.folder = "/tmp/dapple-mcm-XXXXXX"};
	CHECK(mkdtemp(daemon->folder));
	snprintf(daemon->socket, sizeof(daemon->socket), "%s/socket", daemon->folder);
	FILE *file = fopen(file_of(daemon, "conf").text, "we");
	CHECK(file);
	fprintf(file, "socket_path %s\nadapter %s\nbuffer_pool_mb 2\nbuffer_segment_size 131072\n%s",
	        daemon->socket, fabric_name(), settings);
	CHECK(fclose(file) == 0);
	daemon_restart(daemon);
}

void daemon_signal(struct daemon *daemon, int signal)
{
	int status = 0;
	CHECK(daemon->pid > 0 && kill(daemon->pid, signal) == 0);
	if (signal != SIGCONT)
		EVENTUALLY(waitpid(daemon->pid, &status, WNOHANG | WUNTRACED) == daemon->pid);
	if (signal == SIGTERM)
		CHECK_EQ(status, 0);
	if (signal == SIGTERM || signal == SIGKILL)
		daemon->pid = 0;
}

/* The number after `name`, in the first line that starts with it. Closes the file. */
static uint64_t read_field(FILE *file, const char *name)
{
	CHECK(file);
	size_t length = strlen(name);
	char line[512];
	do
		CHECK(fgets(line, sizeof(line), file));
	while (strncmp(line, name, length) != 0 || !strchr(" \t", line[length]));
	fclose(file);
	return strtoull(line + length, NULL, 10);
}

uint64_t daemon_counter(const struct daemon *daemon, const char *name)
{
	struct sockaddr_un address = socket_of(daemon, "socket.status");
	int status = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	CHECK(connect(status, (struct sockaddr *)&address, sizeof(address)) == 0);
	return read_field(fdopen(status, "r"), name);
}

void expect_nothing_held(const struct daemon *daemon)
{
	static const char *const holdings[] = {"clients", "listeners", "connections", "regions", "segments"};
	for (size_t i = 0; i < COUNT_OF(holdings); i++) {
		note("%s", holdings[i]);
		EVENTUALLY(daemon_counter(daemon, holdings[i]) == 0);
	}
}

void daemon_finish(struct daemon *daemon)
{
	if (daemon->pid) {
		expect_nothing_held(daemon);
		daemon_signal(daemon, SIGTERM);
	}
	CHECK(unlink(file_of(daemon, "conf").text) == 0);
	CHECK(rmdir(daemon->folder) == 0); /* So it has removed its sockets and its lock. */
}

static struct path proc_path(const struct daemon *daemon, const char *name)
{
	struct path path;
	snprintf(path.text, sizeof(path.text), "/proc/%d/%s", daemon->pid, name);
	return path;
}

struct footprint daemon_footprint(const struct daemon *daemon)
{
	struct path status = proc_path(daemon, "status");
	struct footprint footprint = {
		.threads = read_field(fopen(status.text, "re"), "Threads:"),
		.anonymous_kib = read_field(fopen(status.text, "re"), "RssAnon:"),
		.pinned_kib = read_field(fopen(status.text, "re"), "VmPin:"),
	};
	glob_t descriptors;
	CHECK_EQ(glob(proc_path(daemon, "fd/*").text, 0, NULL, &descriptors), 0);
	footprint.descriptors = descriptors.gl_pathc;
	globfree(&descriptors);
	FILE *maps = fopen(proc_path(daemon, "maps").text, "re");
	CHECK(maps);
	for (char rights[5]; fscanf(maps, "%*s %4s%*[^\n]", rights) == 1;)
		footprint.shared_mappings += rights[3] == 's';
	fclose(maps);
	return footprint;
}

void pair_connect_across(const struct daemon *first, struct side *a, const struct daemon *second,
                         struct side *b)
{
	daemon_use(first);
	side_open(a, false);
	daemon_use(second);
	side_open(b, true);
	pair_join(a, b);
}

void expect_service(void)
{
	struct side a, b;
	pair_connect(&a, &b);
	check_traffic(&a, &b);
	transfer(&a, &b, WRITE, 0, 200 * KIB);
	pair_close(&a, &b);
}

unsigned expect_each_once(DAT_EVD_HANDLE evd, unsigned posted)
{
	unsigned succeeded = 0;
	for (unsigned i = 0; i < posted; i++) {
		DAT_DTO_COMPLETION_EVENT_DATA completion = next_completion(evd);
		CHECK_EQ(completion.user_cookie.as_64, i);
		if (completion.status == DAT_DTO_SUCCESS)
			CHECK_EQ(succeeded++, i);
		else
			CHECK_EQ(completion.status, DAT_DTO_ERR_FLUSHED);
	}
	expect_empty(evd);
	return succeeded;
}
