#include "base/log.h"
#include "base/os/sysfs.h"
#include "base/settings.h"
#include "cli/doctor/checks.h"
#include "cli/output.h"
#include "cli/subprocess.h"

#include <errno.h>
#include <glob.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define DEVICES "/sys/class/infiniband/"

enum { USUAL_DESCRIPTORS = 1024, USUAL_LOCKED_BYTES = 8 << 20, LINE_SIZE = 64 };

static void read_settings(void *unused)
{
	(void)unused;
	settings_check(log_error);
}

static void check_settings(struct findings *findings)
{
	OWNED_TEXT complaints = capture_stderr(read_settings, NULL);
	for (char *rest = complaints, *line; (line = next_message(&rest));)
		find(findings, WARNING, "variable", "correct the variable, or unset it", "%s", line);
}

/* The first line, or "". Of a state such as "4: ACTIVE", only the word. */
static const char *read_line(const char *folder, const char *name, char line[static LINE_SIZE])
{
	const char *colon = strstr(sysfs_read(line, LINE_SIZE, "%s/%s", folder, name), ": ");
	return colon ? colon + 2 : line;
}

static void check_port(struct findings *findings, const char *folder)
{
	char device[LINE_SIZE], port[LINE_SIZE], lines[2][LINE_SIZE];
	if (sscanf(folder, DEVICES "%63[^/]/ports/%63s", device, port) != 2)
		return;
	const char *state = read_line(folder, "state", lines[0]),
		   *layer = read_line(folder, "link_layer", lines[1]);
	if (strcmp(state, "ACTIVE") == 0) {
		find(findings, FINE, "port", NULL, "%s port %s (%s) is active", device, port, layer);
		return;
	}
	const char *cure = strcmp(layer, "Ethernet") == 0 ? "check its cable, and bring up the interface "
	                                                    "that 'rdma link' names: ip link set INTERFACE up"
	                   : strcmp(state, "DOWN") == 0
	                           ? "check its cable and its switch"
	                           : "start a subnet manager, such as opensm, on one host of the fabric";
	find(findings, WARNING, "port", cure, "%s port %s (%s) is not active, but %s", device, port, layer,
	     state);
}

/* Returns whether there are any. */
static bool check_ports(struct findings *findings)
{
	glob_t ports;
	bool any = glob(DEVICES "*/ports/*", 0, NULL, &ports) == 0;
	for (size_t i = 0; any && i < ports.gl_pathc; i++)
		check_port(findings, ports.gl_pathv[i]);
	globfree(&ports);
	if (!any)
		find(findings, FINE, "port", NULL,
		     "there is no RDMA device, and shared memory and TCP need none");
	return any;
}

static void check_locked_memory(struct findings *findings, bool has_device)
{
	static const char cure[] =
		"ulimit -l unlimited; for good, set memlock in /etc/security/limits.conf, or "
		"LimitMEMLOCK=infinity in the service that starts the job";
	struct rlimit limit;
	if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) {
		find(findings, FINE, "locked-memory", NULL, "locked memory is unlimited");
		return;
	}
	OWNED_TEXT size = bytes_text(limit.rlim_cur);
	if (has_device)
		find(findings, WARNING, "locked-memory", cure,
		     "locked memory is limited to %s, which is all that a user's program can register with "
		     "an RDMA device",
		     size);
	else if (limit.rlim_cur < USUAL_LOCKED_BYTES)
		find(findings, NOTE, "locked-memory", cure,
		     "locked memory is limited to %s, which would be too little for an RDMA device", size);
	else
		find(findings, FINE, "locked-memory", NULL,
		     "locked memory is limited to %s, but only RDMA devices need any", size);
}

static void check_descriptors(struct findings *findings)
{
	struct rlimit limit;
	if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
		return;
	bool low = limit.rlim_cur < USUAL_DESCRIPTORS;
	OWNED_TEXT cure = limit.rlim_max >= USUAL_DESCRIPTORS
	                          ? format("ulimit -n %llu", (unsigned long long)limit.rlim_max)
	                          : format("raise nofile in /etc/security/limits.conf, or LimitNOFILE in the "
	                                   "service that starts the job");
	find(findings, low ? WARNING : FINE, "descriptors", low ? cure : NULL,
	     "a process may have %s%llu descriptors, and each TCP connection takes one", low ? "only " : "",
	     (unsigned long long)limit.rlim_cur);
}

static int copy_both_ways(pid_t process)
{
	static char there;
	char here;
	struct iovec local = {&here, 1}, remote = {&there, 1};
	return process_vm_readv(process, &local, 1, &remote, 1, 0) == 1 &&
	                       process_vm_writev(process, &local, 1, &remote, 1, 0) == 1
	               ? 0
	               : errno;
}

enum copies { COPIES_WORK, COPIES_FILTERED, COPIES_FORBIDDEN };

/* Only a filter refuses a process its own memory. Yama lets it reach its children, so we try the parent. */
static int try_copies(void *unused)
{
	(void)unused;
	return copy_both_ways(getpid())    ? COPIES_FILTERED
	       : copy_both_ways(getppid()) ? COPIES_FORBIDDEN
	                                   : COPIES_WORK;
}

static void check_direct_copies(struct findings *findings)
{
	static const char check[] = "direct-copies";
	static const char effect[] =
		"shared memory works, but large transfers to a process that is not polling are slower";
	if (!setting_number(SETTING_SHM_DIRECT)) {
		find(findings, FINE, check, NULL, "process_vm_writev is not used, as DAPPLE_SHM_DIRECT says");
		return;
	}
	OWNED_TEXT output = NULL;
	int status = run_in_child(try_copies, NULL, &output);
	OWNED_TEXT death = describe_death(status);
	if (death)
		find(findings, PROBLEM, check,
		     "export DAPPLE_SHM_DIRECT=0, or allow process_vm_readv and process_vm_writev in the "
		     "sandbox",
		     "a process that called process_vm_writev %s, and so would a program during a large "
		     "transfer",
		     death);
	else if (WEXITSTATUS(status) == COPIES_FILTERED)
		find(findings, WARNING, check,
		     "allow process_vm_readv and process_vm_writev in the seccomp profile; in Docker, "
		     "--cap-add SYS_PTRACE does",
		     "a seccomp filter refuses process_vm_writev: %s", effect);
	else if (WEXITSTATUS(status) == COPIES_FORBIDDEN)
		find(findings, WARNING, check,
		     "sysctl kernel.yama.ptrace_scope=0, if a user's processes may debug each other here",
		     "the kernel refuses process_vm_writev between this user's processes: %s", effect);
	else
		find(findings, FINE, check, NULL, "process_vm_writev works, which speeds up shared memory");
}

void check_host(struct findings *findings)
{
	check_settings(findings);
	check_locked_memory(findings, check_ports(findings));
	check_descriptors(findings);
	check_direct_copies(findings);
}
