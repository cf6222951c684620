/* `dapple doctor --thorough`: what a bug report needs to say of the host and the adapter, and the trials. */
#include "base/os/sysfs.h"
#include "cli/doctor/checks.h"
#include "cli/doctor/thorough/trials.h"
#include "cli/output.h"
#include "cli/subprocess.h"

#include <gnu/libc-version.h>
#include <string.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

struct run {
	const char *ia_name;
	const struct trial *trial;
};

static void describe_host(struct findings *findings)
{
	struct utsname host;
	uname(&host);
	find(findings, FINE, "host", NULL, "Linux %s on %s, glibc %s", host.release, host.machine,
	     gnu_get_libc_version());
	for (char **variable = environ; *variable; variable++)
		if (strncmp(*variable, "DAPL_", strlen("DAPL_")) == 0 ||
		    strncmp(*variable, "DAPPLE_", strlen("DAPPLE_")) == 0 ||
		    strncmp(*variable, "RDMAV_", strlen("RDMAV_")) == 0)
			find(findings, FINE, "host", NULL, "%s is set", *variable);
}

/* What the kernel says of a device, if the adapter has one. */
static void print_device(const char *device)
{
	static const char *const files[] = {"hca_type",      "board_id",      "fw_ver",
	                                    "device/vendor", "device/device", "ports/1/link_layer",
	                                    "ports/1/rate"};
	for (size_t i = 0; i < sizeof files / sizeof *files; i++) {
		char line[128];
		if (*sysfs_read(line, sizeof line, "/sys/class/infiniband/%s/%s", device, files[i]))
			dprintf(STDOUT_FILENO, "%s %s, ", files[i], line);
	}
}

static void describe_adapter(struct pair *pair)
{
	const DAT_IA_ATTR *limits = &pair->a.limits;
	const DAT_PROVIDER_ATTR *provider = &pair->a.provider;
	print_device(limits->adapter_name);
	for (DAT_COUNT i = 0; i < provider->num_provider_specific_attr; i++)
		dprintf(STDOUT_FILENO, "%s %s, ", provider->provider_specific_attr[i].name,
		        provider->provider_specific_attr[i].value);
	conclude(EXIT_SUCCESS, "%d endpoints, %d regions, messages of %u bytes, %d reads in and %d out",
	         limits->max_eps, limits->max_lmrs, limits->max_message_size, limits->max_rdma_read_per_ep_in,
	         limits->max_rdma_read_per_ep_out);
}

static int run_trial(void *argument)
{
	const struct run *run = argument;
	static struct pair pair;
	pair_open(&pair, run->ia_name);
	run->trial->run(&pair);
	return EXIT_FAILURE;
}

/* The trial's last line, after any that the library printed. */
static char *join_lines(char *output)
{
	char *all = format("%s", "");
	for (const char *line; (line = next_message(&output));) {
		OWNED_TEXT before = all;
		all = format("%s%s%s", before, *before ? "; " : "", line);
	}
	return all;
}

static bool report_trial(struct findings *findings, const char *ia_name, const struct trial *trial)
{
	OWNED_TEXT output = NULL;
	int status = run_in_child(run_trial, &(struct run){ia_name, trial}, &output);
	OWNED_TEXT death = describe_death(status);
	OWNED_TEXT lines = join_lines(output);
	if (status == 0)
		find(findings, FINE, trial->name, NULL, "%s: %s", trial->name, lines);
	else if (!death && WEXITSTATUS(status) == EXIT_NOT_OFFERED)
		find(findings, NOTE, trial->name, "use another device, or the adapter dapple", "%s: %s",
		     trial->name, lines);
	else
		find(findings, PROBLEM, trial->name,
		     "unless a limit is to blame, report a bug and attach all of this output", "%s: %s%s%s",
		     trial->name, lines, death && *lines ? "; " : "", death ? death : "");
	return status == 0;
}

void check_thoroughly(struct findings *findings, const char *ia_name)
{
	describe_host(findings);
	if (report_trial(findings, ia_name, &(struct trial){"attributes", describe_adapter}))
		for (const struct trial *trial = trials; trial->name; trial++)
			report_trial(findings, ia_name, trial);
}
