/* Every environment variable that Dapple reads. Set-uid programs see none of them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum setting {
	SETTING_OVERRIDE,
	SETTING_IA,
	SETTING_DEBUG,
	SETTING_SPIN_US,
	SETTING_CONNECT_RETRY_MS,
	SETTING_DISCONNECT_TIMEOUT_MS,
	SETTING_PEER_TIMEOUT_MS,
	SETTING_SHM_DIRECT,
	SETTING_TCP_CRC,
	SETTING_COUNT
};

/* NULL if unset or empty. */
const char *setting_text(enum setting setting);

/* The default if unset. A bad value is reported, once, and gives the default too. */
uint64_t setting_number(enum setting setting);
