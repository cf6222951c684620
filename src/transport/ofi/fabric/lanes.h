/*
 * Lanes are the ports that touch the program's memory. Only closing a port is sure to stop its transfers, so
 * a lane serves one connection at a time, under that connection's lock. Call these within IN_LIBFABRIC().
 */
#pragma once

#include "transport/ofi/fabric/port.h"

struct lane {
	struct port port;
	struct list node;
	uint32_t generation;
};

struct lanes {
	struct fi_info *info;
	pthread_mutex_t lock; /* Guards the rest. */
	struct list idle;
	uint32_t count, most, generation;
};

bool lanes_open(struct lanes *lanes, const struct fi_info *info);
void lanes_close(struct lanes *lanes);

/* NULL if none is to be had. */
struct lane *lane_take(struct lanes *lanes);
void lane_give(struct lanes *lanes, struct lane *lane);
void lane_close(struct lanes *lanes, struct lane *lane);

/* Closes each as soon as it is idle, and with it what it keeps for peers that have gone. */
void lanes_retire(struct lanes *lanes);
