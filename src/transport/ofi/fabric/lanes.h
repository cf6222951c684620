/*
 * Lanes are the ports that touch the program's memory. Only closing a port is sure to stop its transfers, so
 * a lane serves one connection at a time, under that connection's lock. They are opened when wanted, on the
 * service thread, as that takes long.
 */
#pragma once

#include "transport/ofi/fabric/port.h"

struct lane {
	struct port *port;
	struct list node;
	uint32_t generation;
};

/* A connection's wait for a lane that is being opened. */
struct wish {
	struct list node;
	struct timer *alarm; /* Is started when the wait is over. */
};

struct lanes {
	struct fi_info *info;
	struct loop *loop;
	struct timer opener;
	pthread_mutex_t lock; /* Guards the rest. */
	struct list idle, wishes;
	uint32_t count, most, generation;
	bool opening;
};

/* These two need no lock, and no service thread. */
bool lanes_open(struct lanes *lanes, const struct fi_info *info, struct loop *loop);
void lanes_close(struct lanes *lanes);

/* Returns false if the caller has to wait. Otherwise `lane` is NULL if none is to be had. */
bool lane_take(struct lanes *lanes, struct wish *wish, struct lane **lane);
void lane_give(struct lanes *lanes, struct lane *lane);
void lane_close(struct lanes *lanes, struct lane *lane);

void lanes_drop_wish(struct lanes *lanes, struct wish *wish);

/* Closes each as soon as it is idle, and with it what it keeps for peers that have gone. */
void lanes_retire(struct lanes *lanes);
