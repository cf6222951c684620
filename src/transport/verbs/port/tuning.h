/* The DAPL_* variables, read once for each open adapter. docs/configuration.md describes them. */
#pragma once

#include "base/settings.h"

#include <infiniband/verbs.h>
#include <stdbool.h>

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
};

struct tuning tuning_read(enum manager manager);

/* For a setting whose default depends on the circumstances. */
uint64_t number_unless(enum setting setting, bool special, uint64_t special_default);
