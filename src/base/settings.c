#include "base/settings.h"

#include "base/number.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

enum { DAY_MS = 24 * 60 * 60 * 1000, LOWEST_PORT = 1024 };

/* docs/configuration.md describes each. */
static const struct definition {
	const char *name;
	uint32_t standard, least, most; /* All 0 for a text. */
} definitions[SETTING_COUNT] = {
	[SETTING_OVERRIDE] = {.name = "DAT_OVERRIDE"},
	[SETTING_IA] = {.name = "DAPPLE_IA"},
	[SETTING_NETWORK] = {.name = "DAPPLE_NETWORK"},
	[SETTING_PORTS] = {.name = "DAPPLE_PORTS"},
	[SETTING_KEY_FILE] = {.name = "DAPPLE_KEY_FILE"},
	[SETTING_LOG_DIR] = {.name = "DAPPLE_LOG_DIR"},
	[SETTING_DEBUG] = {"DAPPLE_DEBUG", 0, 0, 1},
	[SETTING_SPIN_US] = {"DAPPLE_SPIN_US", 100, 0, 1000000},
	[SETTING_CONNECT_RETRY_MS] = {"DAPPLE_CONNECT_RETRY_MS", 250, 0, DAY_MS},
	[SETTING_DISCONNECT_TIMEOUT_MS] = {"DAPPLE_DISCONNECT_TIMEOUT_MS", 5000, 1, DAY_MS},
	[SETTING_PEER_TIMEOUT_MS] = {"DAPPLE_PEER_TIMEOUT_MS", 30000, 1, DAY_MS},
	[SETTING_SHM_DIRECT] = {"DAPPLE_SHM_DIRECT", 1, 0, 1},
	[SETTING_TCP_CRC] = {"DAPPLE_TCP_CRC", 1, 0, 1},
	[SETTING_MPXYD_SOCKET] = {.name = "DAPPLE_MPXYD_SOCKET"},
	[SETTING_MCM_ALWAYS_PROXY] = {"DAPL_MCM_ALWAYS_PROXY", 0, 0, 1},

	[SETTING_GID_INDEX] = {"DAPPLE_GID_INDEX", 0, 0, 255},
	[SETTING_DBG_TYPE] = {"DAPL_DBG_TYPE", 3, 0, UINT32_MAX},
	[SETTING_DBG_LEVEL] = {"DAPL_DBG_LEVEL", 0, 0, UINT32_MAX},
	[SETTING_MAX_INLINE] = {"DAPL_MAX_INLINE", 64, 0, 65536},
	[SETTING_WR_MAX] = {"DAPL_WR_MAX", 65536, 1, UINT32_MAX},
	[SETTING_IB_MTU] = {"DAPL_IB_MTU", 4096, 256, 4096},
	[SETTING_IB_PKEY] = {"DAPL_IB_PKEY", 0, 0, 65535},
	[SETTING_IB_SL] = {"DAPL_IB_SL", 0, 0, 15},
	[SETTING_ACK_TIMER] = {"DAPL_ACK_TIMER", 20, 0, 31},
	[SETTING_ACK_RETRY] = {"DAPL_ACK_RETRY", 7, 0, 7},
	[SETTING_RNR_TIMER] = {"DAPL_RNR_TIMER", 12, 0, 31},
	[SETTING_RNR_RETRY] = {"DAPL_RNR_RETRY", 7, 0, 7},
	[SETTING_GLOBAL_ROUTING] = {"DAPL_GLOBAL_ROUTING", 0, 0, UINT32_MAX},
	[SETTING_HOP_LIMIT] = {"DAPL_HOP_LIMIT", 255, 0, 255},
	[SETTING_TCLASS] = {"DAPL_TCLASS", 0, 0, 255},
	[SETTING_SCM_NETDEV] = {.name = "DAPL_SCM_NETDEV"},
	[SETTING_CM_ARP_TIMEOUT_MS] = {"DAPL_CM_ARP_TIMEOUT_MS", 4000, 1, DAY_MS},
	[SETTING_CM_ARP_RETRY_COUNT] = {"DAPL_CM_ARP_RETRY_COUNT", 15, 0, 1000000},
	[SETTING_CM_ROUTE_TIMEOUT_MS] = {"DAPL_CM_ROUTE_TIMEOUT_MS", 4000, 1, DAY_MS},
	[SETTING_CM_ROUTE_RETRY_COUNT] = {"DAPL_CM_ROUTE_RETRY_COUNT", 15, 0, 1000000},
	[SETTING_CM_TOS] = {"DAPL_CM_TOS", 0, 0, 255},
	[SETTING_UCM_REP_TIME] = {"DAPL_UCM_REP_TIME", 800, 1, 3600000},
	[SETTING_UCM_RTU_TIME] = {"DAPL_UCM_RTU_TIME", 800, 1, 3600000},
	[SETTING_UCM_RETRY] = {"DAPL_UCM_RETRY", 10, 1, 20},
	[SETTING_UCM_DREP_TIME] = {"DAPL_UCM_DREP_TIME", 200, 1, 3600000},
	[SETTING_UCM_DREQ_RETRY] = {"DAPL_UCM_DREQ_RETRY", 6, 0, 20},
	[SETTING_UCM_WAIT_TIME] = {"DAPL_UCM_WAIT_TIME", 60000, 0, DAY_MS},
	[SETTING_UCM_QP_SIZE] = {"DAPL_UCM_QP_SIZE", 500, 1, 1000000},
	[SETTING_UCM_CQ_SIZE] = {"DAPL_UCM_CQ_SIZE", 500, 1, 1000000},
	[SETTING_NETWORK_NODES] = {"DAPL_NETWORK_NODES", 32, 1, UINT32_MAX},
	[SETTING_NETWORK_PPN] = {"DAPL_NETWORK_PPN", 32, 1, UINT32_MAX},
	[SETTING_NETWORK_PROCESS_NUM] = {"DAPL_NETWORK_PROCESS_NUM", 1024, 1, UINT32_MAX},
	[SETTING_NETWORK_THRESHOLD] = {"DAPL_NETWORK_TRESHOLD", 1024, 0, UINT32_MAX},
};

static const char *given(enum setting setting)
{
	const char *text = secure_getenv(definitions[setting].name);
	return text && *text ? text : NULL;
}

static bool takes_powers_of_two(enum setting setting)
{
	return setting == SETTING_IB_MTU;
}

static bool parse(enum setting setting, const char *text, uint32_t *number)
{
	const struct definition *definition = &definitions[setting];
	return number_parse(text, number_base(text), definition->least, definition->most, number) &&
	       (!takes_powers_of_two(setting) || powerof2(*number));
}

const char *setting_text(enum setting setting)
{
	const char *text = given(setting);
	uint32_t number;
	return text && (!definitions[setting].most || parse(setting, text, &number)) ? text : NULL;
}

uint64_t setting_number(enum setting setting)
{
	const char *text = given(setting);
	uint32_t number;
	return text && parse(setting, text, &number) ? number : definitions[setting].standard;
}

bool setting_ports(uint32_t *first, uint32_t *last)
{
	const char *text = given(SETTING_PORTS);
	char from[8], to[8], surplus;
	return text && sscanf(text, " %7[0-9] - %7[0-9] %c", from, to, &surplus) == 2 &&
	       number_parse(from, 10, LOWEST_PORT, UINT16_MAX, first) &&
	       number_parse(to, 10, *first, UINT16_MAX, last);
}

void settings_check(void (*report)(const char *format, ...))
{
	static atomic_bool reported[SETTING_COUNT];
	for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
		const struct definition *definition = &definitions[setting];
		const char *text = given(setting);
		if (text && !setting_text(setting) &&
		    !atomic_exchange_explicit(&reported[setting], true, memory_order_relaxed))
			report("%s=%.64s is ignored: give a %s from %u to %u", definition->name, text,
			       takes_powers_of_two(setting) ? "power of two" : "whole number",
			       definition->least, definition->most);
	}
	uint32_t first, last;
	if (given(SETTING_PORTS) && !setting_ports(&first, &last) &&
	    !atomic_exchange_explicit(&reported[SETTING_PORTS], true, memory_order_relaxed))
		report("DAPPLE_PORTS=%.64s is ignored: give a range like 50000-51000, within %d to %d",
		       given(SETTING_PORTS), LOWEST_PORT, UINT16_MAX);
}
