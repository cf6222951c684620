/* The UD queue pair on which ucm's messages come and go. All of this needs the IA's lock. */
#pragma once

#include "base/mem/table.h"
#include "transport/verbs/cm/ucm_machine.h"
#include "transport/verbs/port/helpers.h"
#include "transport/verbs/port/port.h"

struct mailbox {
	const struct port *port;
	struct helpers *helpers;
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel; /* Readable when there is mail. */
	struct ibv_cq *arrivals, *departures;
	struct ibv_qp *qp;
	struct ibv_mr *mr;
	struct buffer *buffers; /* `depth` to receive into, then `depth` to send from. */
	uint32_t depth;
	uint32_t next_buffer, sending; /* Of the second half. */
	uint32_t waiting;              /* Messages whose address handle is being made. */
	struct table by_route;
	struct list handles;
	bool failed; /* The queue pair has, and is about to be restarted. */
	struct job restart;
	bool stale_handles; /* Set it when the port's addresses have changed. */
};

/* Gives 0 or an errno, and logs the cause. Call mailbox_close() either way. [steps out] */
int mailbox_open(struct mailbox *mailbox, const struct port *port, struct helpers *helpers, uint32_t depth);
void mailbox_close(struct mailbox *mailbox);

/*
 * The first messages to a port wait for its address handle. One is lost, as it might be on the way, if the
 * queue is full or the peer has no path.
 */
void mailbox_send(struct mailbox *mailbox, const struct ucm_peer *to, const struct cm_message *message);

/* Whether all that was sent has left. */
bool mailbox_is_sent(struct mailbox *mailbox);

/* Clears the channel and has it tell of later mail; receive next. False if the device is gone. */
bool mailbox_rearm(struct mailbox *mailbox);

/* False if there is none. */
bool mailbox_receive(struct mailbox *mailbox, struct cm_message *message);
