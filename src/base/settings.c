#include "base/settings.h"

#include "base/log.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { DAY_MS = 24 * 60 * 60 * 1000 };

/* docs/configuration.md describes each. */
static const struct definition {
	const char *name;
	uint64_t standard, least, most; /* Numbers only. */
} definitions[SETTING_COUNT] = {
	[SETTING_OVERRIDE] = {.name = "DAT_OVERRIDE"},
	[SETTING_IA] = {.name = "DAPPLE_IA"},
	[SETTING_DEBUG] = {"DAPPLE_DEBUG", 0, 0, 1},
	[SETTING_SPIN_US] = {"DAPPLE_SPIN_US", 100, 0, 1000000},
	[SETTING_CONNECT_RETRY_MS] = {"DAPPLE_CONNECT_RETRY_MS", 250, 0, DAY_MS},
	[SETTING_DISCONNECT_TIMEOUT_MS] = {"DAPPLE_DISCONNECT_TIMEOUT_MS", 5000, 1, DAY_MS},
	[SETTING_PEER_TIMEOUT_MS] = {"DAPPLE_PEER_TIMEOUT_MS", 30000, 1, DAY_MS},
	[SETTING_SHM_DIRECT] = {"DAPPLE_SHM_DIRECT", 1, 0, 1},
	[SETTING_TCP_CRC] = {"DAPPLE_TCP_CRC", 1, 0, 1},
};

const char *setting_text(enum setting setting)
{
	const char *text = secure_getenv(definitions[setting].name);
	return text && *text ? text : NULL;
}

uint64_t setting_number(enum setting setting)
{
	static atomic_bool reported[SETTING_COUNT];
	const struct definition *definition = &definitions[setting];
	const char *text = setting_text(setting);
	if (!text)
		return definition->standard;

	char *end;
	uint64_t value = strtoull(text, &end, 0);
	if (!*end && value >= definition->least && value <= definition->most)
		return value;
	if (!atomic_exchange(&reported[setting], true))
		log_error("%s=%s: give a whole number from %" PRIu64 " to %" PRIu64 "; using %" PRIu64,
		          definition->name, text, definition->least, definition->most, definition->standard);
	return definition->standard;
}
