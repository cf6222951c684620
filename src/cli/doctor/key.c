#include "net/private/key.h"

#include "cli/doctor/checks.h"
#include "cli/output.h"
#include "cli/subprocess.h"

bool check_key(struct findings *findings)
{
	struct key *key = must_have(key_load());
	bool usable = !*key->trouble;
	char fingerprint[FINGERPRINT_SIZE];
	if (usable) {
		find(findings, FINE, "key", NULL,
		     "the key in %s has the fingerprint %s, as it must on every host", key->path,
		     key_fingerprint(key, fingerprint));
	} else {
		const char *cure = cut_cure(key->trouble);
		find(findings, WARNING, "key", cure ? cure : "run 'dapple key'", "%s, so TCP cannot connect",
		     key->trouble);
	}
	key_free(key);
	return usable;
}
