/* Every environment variable that Dapple reads, but for a launcher's (identity.h). Set-uid programs see none
 * of them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum setting {
	SETTING_OVERRIDE,
	SETTING_IA,
	SETTING_NETWORK,
	SETTING_PORTS,
	SETTING_KEY_FILE,
	SETTING_LOG_DIR,
	SETTING_DEBUG,
	SETTING_SPIN_US,
	SETTING_CONNECT_RETRY_MS,
	SETTING_DISCONNECT_TIMEOUT_MS,
	SETTING_PEER_TIMEOUT_MS,
	SETTING_SHM_DIRECT,
	SETTING_TCP_CRC,
	SETTING_MPXYD_SOCKET,
	SETTING_MCM_ALWAYS_PROXY,

	/* For RDMA devices. */
	SETTING_GID_INDEX,
	SETTING_DBG_TYPE,
	SETTING_DBG_LEVEL,
	SETTING_MAX_INLINE,
	SETTING_WR_MAX,
	SETTING_IB_MTU,
	SETTING_IB_PKEY,
	SETTING_IB_SL,
	SETTING_ACK_TIMER,
	SETTING_ACK_RETRY,
	SETTING_RNR_TIMER,
	SETTING_RNR_RETRY,
	SETTING_GLOBAL_ROUTING,
	SETTING_HOP_LIMIT,
	SETTING_TCLASS,
	SETTING_SCM_NETDEV,
	SETTING_CM_ARP_TIMEOUT_MS,
	SETTING_CM_ARP_RETRY_COUNT,
	SETTING_CM_ROUTE_TIMEOUT_MS,
	SETTING_CM_ROUTE_RETRY_COUNT,
	SETTING_CM_TOS,
	SETTING_UCM_REP_TIME,
	SETTING_UCM_RTU_TIME,
	SETTING_UCM_RETRY,
	SETTING_UCM_DREP_TIME,
	SETTING_UCM_DREQ_RETRY,
	SETTING_UCM_WAIT_TIME,
	SETTING_UCM_QP_SIZE,
	SETTING_UCM_CQ_SIZE,
	SETTING_NETWORK_NODES,
	SETTING_NETWORK_PPN,
	SETTING_NETWORK_PROCESS_NUM,
	SETTING_NETWORK_THRESHOLD,
	SETTING_COUNT
};

/* NULL if unset. An empty variable counts as unset, and so does a bad number. */
const char *setting_text(enum setting setting);

/* The default if unset. */
uint64_t setting_number(enum setting setting);

/* The range of SETTING_PORTS. False if it is unset or bad. */
bool setting_ports(uint32_t *first, uint32_t *last);

/* Reports each bad number, once, whether or not anything is going to ask for it. */
void settings_check(__attribute__((format(printf, 1, 2))) void (*report)(const char *format, ...));
