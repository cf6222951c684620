/* The UD queue pair on which ucm's messages come and go. It has no lock of its own. */
#pragma once

#include "transport/verbs/port.h"

struct mailbox {
	const struct port *port;
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel; /* Readable when there is mail. */
	struct ibv_cq *arrivals, *departures;
	struct ibv_qp *qp;
	struct ibv_mr *mr;
	struct letter *letters; /* `depth` to receive into, then `depth` to send from. */
	uint32_t depth;
	uint32_t next_letter, sending; /* Of the second half. */
	void *handles;                 /* A tree of address handles, by route. */
	size_t handle_count;
	bool stale_handles; /* Set it when the port's addresses have changed. */
};

/* Gives 0 or an errno, and logs the cause. Call mailbox_close() either way. */
int mailbox_open(struct mailbox *mailbox, const struct port *port);
void mailbox_close(struct mailbox *mailbox);

/* The message is lost, as it might be on the way, if the queue is full or the peer has no path. */
void mailbox_send(struct mailbox *mailbox, const struct ucm_peer *to, const struct cm_message *message);

/* Whether all that was sent has left. */
bool mailbox_is_sent(struct mailbox *mailbox);

/* Clears the channel and has it tell of later mail; receive next. False if the device is gone. */
bool mailbox_rearm(struct mailbox *mailbox);

/* False if there is none. */
bool mailbox_receive(struct mailbox *mailbox, struct cm_message *message);
