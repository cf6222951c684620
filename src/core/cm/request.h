/* A connection request that waits for the program's answer. Guarded by the IA's lock. */
#pragma once

#include "core/object/ia.h"

/* Outlives its service point, and its connection. */
struct cr {
	struct object object;
	struct conn *conn; /* NULL once the requester has gone. */
	struct ep *ep;     /* That an RSP had reserved, or a PSP has made. */
	bool made_ep;
	struct conn_request request;
	struct status_record *record; /* While it has `conn`. */
};

/* The caller takes over the connection, if there still is one. */
struct conn *cr_take_conn(struct cr *cr);

/* Lets go of the connection. The program still answers the request, and then learns of this. */
void cr_withdraw(struct cr *cr, enum cause cause);
