#include "transport/verbs/port/tuning.h"

enum {
	SCM_INLINE = 200,   /* As in the old library. */
	UCM_ACK_TIMER = 18, /* 1.07 s, so that eight tries find a dead peer within 9 s. */
};

uint64_t number_unless(enum setting setting, bool special, uint64_t special_default)
{
	return special && !setting_text(setting) ? special_default : setting_number(setting);
}

static enum ibv_mtu mtu_of(uint64_t bytes)
{
	enum ibv_mtu mtu = IBV_MTU_256;
	while (mtu < IBV_MTU_4096 && bytes != 128U << mtu)
		mtu++;
	return mtu;
}

struct tuning tuning_read(enum manager manager)
{
	return (struct tuning){
		.max_inline = (uint32_t)number_unless(SETTING_MAX_INLINE, manager == MANAGER_SCM, SCM_INLINE),
		.max_work = (uint32_t)setting_number(SETTING_WR_MAX),
		.max_mtu = mtu_of(setting_number(SETTING_IB_MTU)),
		.mtu_given = setting_text(SETTING_IB_MTU),
		.gid_index = setting_text(SETTING_GID_INDEX) ? (int)setting_number(SETTING_GID_INDEX) : -1,
		.pkey = manager == MANAGER_CMA ? 0 : (uint16_t)setting_number(SETTING_IB_PKEY),
		.service_level = (uint8_t)setting_number(SETTING_IB_SL),
		.ack_timer = (uint8_t)number_unless(SETTING_ACK_TIMER, manager == MANAGER_UCM, UCM_ACK_TIMER),
		.ack_retry = (uint8_t)setting_number(SETTING_ACK_RETRY),
		.rnr_timer = (uint8_t)setting_number(SETTING_RNR_TIMER),
		.rnr_retry = (uint8_t)setting_number(SETTING_RNR_RETRY),
		.hop_limit = (uint8_t)setting_number(SETTING_HOP_LIMIT),
		.traffic_class = (uint8_t)setting_number(SETTING_TCLASS),
		.global_routing = setting_number(SETTING_GLOBAL_ROUTING),
		.cma.address_ms = (int)setting_number(SETTING_CM_ARP_TIMEOUT_MS),
		.cma.address_tries = (int)setting_number(SETTING_CM_ARP_RETRY_COUNT),
		.cma.route_ms = (int)setting_number(SETTING_CM_ROUTE_TIMEOUT_MS),
		.cma.route_tries = (int)setting_number(SETTING_CM_ROUTE_RETRY_COUNT),
		.cma.type_of_service = (uint8_t)setting_number(SETTING_CM_TOS),
	};
}
