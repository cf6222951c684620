/* The DAPL_* variables, read once for each open adapter. docs/configuration.md describes them. */
#pragma once

#include "transport/verbs/ucm_machine.h"

enum manager { MANAGER_CMA, MANAGER_SCM, MANAGER_UCM };

struct tuning {
	uint32_t max_inline, max_work;
	enum ibv_mtu max_mtu;
	bool mtu_given;

	/* scm and ucm. */
	int gid_index; /* -1 lets each connection choose. */
	uint16_t pkey;
	uint8_t service_level, ack_timer, ack_retry, rnr_timer, rnr_retry, hop_limit, traffic_class;
	bool global_routing;

	struct {
		int address_ms, address_tries, route_ms, route_tries;
		uint8_t type_of_service;
	} cma;

	struct {
		struct ucm_timing timing;
		uint32_t depth;
	} ucm;
};

struct tuning tuning_read(enum manager manager);
