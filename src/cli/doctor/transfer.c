#include "cli/commands.h"
#include "cli/doctor/checks.h"
#include "cli/output.h"
#include "cli/subprocess.h"

#include <string.h>

/* The benchmark checks what arrives. With --json it prints nothing before a failure. */
static int transfer(void *ia_name)
{
	char *words[] = {"dapple bench",   "--json",      "--wait", "--time=0.001",
	                 "--sizes=8,256K", "--ia",        ia_name,  "send-stream",
	                 "write-stream",   "read-stream", NULL};
	return bench_main(sizeof words / sizeof *words - 1, words);
}

static char *first_cause(char *output)
{
	char *cause = next_message(&output);
	while (cause && strstr(cause, " is ignored: ")) /* A variable, which has its own finding. */
		cause = next_message(&output);
	return cause;
}

void check_shared_memory(struct findings *findings)
{
	OWNED_TEXT output = NULL;
	if (run_in_child(transfer, "dapple-shm", &output) == 0) {
		find(findings, FINE, "shared-memory", NULL, "processes can share memory");
		return;
	}
	const char *cause = first_cause(output);
	find(findings, WARNING, "shared-memory",
	     "raise ulimit -v and ulimit -f, and allow memfd_create and Unix sockets in the sandbox",
	     "processes cannot share memory, so dapple uses TCP within this host too: %s",
	     cause ? cause : "no cause was given");
}

void check_transfer(struct findings *findings, const char *ia_name)
{
	OWNED_TEXT output = NULL;
	int status = run_in_child(transfer, (void *)ia_name, &output);
	if (status == 0) {
		find(findings, FINE, "transfer", NULL,
		     "two processes sent, wrote and read through %s, and the data was right", ia_name);
		return;
	}
	OWNED_TEXT death = describe_death(status);
	OWNED_TEXT advice = format(
		"mend what is reported above; 'DAPPLE_DEBUG=1 dapple bench --ia %s' traces such a transfer",
		ia_name);
	char *cause = first_cause(output);
	const char *cure = cause && !death ? cut_cure(cause) : NULL;
	if (death)
		find(findings, PROBLEM, "transfer", advice, "a transfer through %s %s", ia_name, death);
	else
		find(findings, PROBLEM, "transfer", cure ? cure : advice, "a transfer through %s failed: %s",
		     ia_name, cause ? cause : "no cause was given");
}
