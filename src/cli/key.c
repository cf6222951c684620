/* `dapple key`: the key that keeps TCP connections private. */
#include "net/private/key.h"

#include "cli/commands.h"
#include "cli/output.h"

#include <argp.h>
#include <err.h>

enum { OPTION_NEW = 256 };

static const struct argp_option options[] = {
	{"new", OPTION_NEW, .doc = "Put a new key in place of the present one"},
	{0},
};

static const char help[] =
	"Print the path and the fingerprint of the key that keeps connections between hosts private.\v"
	"Processes connect only if their fingerprints are the same. The key is in ~/.dapple/key, which is "
	"made "
	"if it is missing, or in the file that DAPPLE_KEY_FILE names. After --new, running programs keep "
	"the old key.\n"
	"\n"
	"Examples:\n"
	"  dapple key\n"
	"  ssh node2 dapple key\n"
	"  DAPPLE_KEY_FILE=service.key dapple key --new";

/* NOLINTNEXTLINE(readability-non-const-parameter): the type is argp's. */
static error_t parse(int option, char *argument, struct argp_state *state)
{
	(void)argument;
	if (option != OPTION_NEW)
		return ARGP_ERR_UNKNOWN;
	*(bool *)state->input = true;
	return 0;
}

int key_main(int argc, char **argv)
{
	static const struct argp argp = {options, parse, .doc = help};
	bool renewing = false;
	argp_parse(&argp, argc, argv, 0, NULL, &renewing);

	struct key *key = must_have(renewing ? key_renew() : key_load());
	bool usable = !*key->trouble;
	OWNED_TEXT text = printable(usable ? key->path : key->trouble);
	char fingerprint[FINGERPRINT_SIZE];
	if (usable)
		printf("File:        %s\nFingerprint: %s\n", text, key_fingerprint(key, fingerprint));
	else
		warnx("%s", text);
	key_free(key);
	return usable ? EXIT_SUCCESS : EXIT_FAILURE;
}
