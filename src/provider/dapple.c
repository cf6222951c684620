/* libdapple.so.2: the adapters that need no device. */
#include "base/log.h"
#include "core/adapter/provider.h"
#include "transport/iwarp/iwarp.h"
#include "transport/shm/shm.h"

#include <stdio.h>
#include <strings.h>

static const struct choice {
	const char *word;
	bool takes_interface;
	const struct transport_ops *transports[MAX_TRANSPORTS];
} choices[] = {
	{"auto", true, {&shm_transport.core, &private_transport.core}},
	{"shm", false, {&shm_transport.core}},
	{"tcp", true, {&private_transport.core}},
	{"iwarp", true, {&iwarp_transport.core}},
	{"shm+iwarp", true, {&shm_transport.core, &iwarp_transport.core}},
};

void dat_provider_init(const DAT_PROVIDER_INFO *info, const char *parameters)
{
	char word[16] = "", interface[64] = "", surplus;
	int fields = sscanf(parameters, "%15s %63s %c", word, interface, &surplus);
	for (const struct choice *choice = choices; choice < choices + sizeof choices / sizeof *choices;
	     choice++) {
		if (strcasecmp(word, choice->word) == 0 && fields <= 1 + choice->takes_interface) {
			provider_register(info, choice->transports, interface);
			return;
		}
	}
	log_error("%s: \"%s\" names no transport; give \"auto\", \"shm\", \"tcp\", \"iwarp\" or "
	          "\"shm+iwarp\" in dat.conf. An interface may follow any but \"shm\"",
	          info->ia_name, parameters);
}

void dat_provider_fini(const DAT_PROVIDER_INFO *info)
{
	provider_unregister(info);
}
