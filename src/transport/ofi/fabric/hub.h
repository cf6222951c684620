/*
 * The port that carries the frames of all an adapter's connections, in buffers of its own. Each connection
 * has a flow, which numbers its frames and puts them back in order. Whoever polls one flow sorts for them
 * all. Calls on a flow need the lock of its connection's domain.
 */
#pragma once

#include "base/mem/table.h"
#include "core/progress/source.h"
#include "transport/ofi/fabric/port.h"

struct buffer {
	struct fi_context2 context;
	struct list node;
	struct list in_queue; /* Of its peer, until the provider takes it. */
	struct flow *sender;  /* NULL once that is closed. */
	struct peer *peer;
	struct fid_mr *mr;
	uint32_t payload; /* Bytes after the header. */
	bool receiving;
	struct frame frame;
};

struct hub {
	struct loop *loop;
	struct fair_lock lock; /* Guards the rest. */
	struct port *port;
	struct table flows; /* By token. */
	struct list slabs, unused;
	uint32_t receives;
	uint32_t pollers;  /* Flows that the program is polling. */
	struct list awake; /* Flows whose peer has been told that there are some. */
};

struct flow {
	struct hub *hub;
	struct source *source;
	struct timer *alarm; /* Is to poll it. */

	/* Guarded by the domain's lock. */
	struct peer *peer;
	uint64_t peer_token;
	struct buffer *next;      /* For the frame that is sent next. NULL if memory is short. */
	struct list fresh, spent; /* Frames in their order, and those that are done with. */
	bool blocked, busy;       /* The provider has not taken all frames, or has not finished with them. */
	int error;                /* Of a frame that is lost. */

	/* Changed with both locks. */
	uint32_t sent, seen;
	uint32_t mood;
	bool polled;

	/* Guarded by the hub's lock. */
	struct table_entry entry;
	struct list arrived, sending, in_awake;
	int failure;
};

/* Those returning int give libfabric's negated errors. */
int hub_open(struct hub *hub, struct fi_info *info, struct loop *loop);
void hub_close(struct hub *hub);

/* These two need the IA's lock. */
int flow_open(struct flow *flow, struct hub *own, struct source *source, struct timer *alarm);

/* Returns whether it was the last to its peer. */
bool flow_close(struct flow *flow, bool peer_is_dead);

bool flow_connect(struct flow *flow, const struct name *name, uint64_t token);

/* Sends `next`, now or later. */
void flow_send(struct flow *flow, uint32_t payload);

/* Adds to `fresh`, and takes back `spent`. Returns whether anything has happened, to any flow. */
bool flow_poll(struct flow *flow);

void flow_set_polled(struct flow *flow, bool polled);

/* Sorts what has arrived, and has its flows polled. [IA] */
void hub_catch_up(struct hub *own);
