/* Service points, and the connection requests that arrive at them. Guarded by the IA's lock. */
#pragma once

#include "core/ep.h"

struct sp {
	struct object object;
	uint64_t qualifier;
	struct evd *evd;
	struct listener *listeners[MAX_TRANSPORTS];
	DAT_EP_HANDLE ep; /* Of an RSP. */
	bool spent;       /* An RSP has had its request, and `ep` is no longer its to touch. */
};

/* Outlives its service point, and its connection. */
struct cr {
	struct object object;
	struct conn *conn; /* NULL once the requester has gone. */
	struct ep *ep;     /* That an RSP had reserved. */
	struct conn_request request;
};

void sp_destroy(struct object *object);
void cr_destroy(struct object *object);

/* Lets go of the connection. The program still answers the request, and then learns of this. */
void cr_withdraw(struct cr *cr, enum cause cause);
