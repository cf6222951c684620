/* Service points. Guarded by the IA's lock. */
#pragma once

#include "core/transfer/ep.h"

struct sp {
	struct object object;
	uint64_t qualifier;
	struct evd *evd;
	struct listener *listeners[MAX_TRANSPORTS];
	struct status_record *record;
	DAT_PSP_FLAGS flags;
	DAT_COMM comm; /* Of a CSP, with the address that it was given. */
	union address address;
	DAT_EP_HANDLE ep; /* Of an RSP. */
	bool spent;       /* An RSP has had its request, and `ep` is no longer its to touch. */
};

/* `qualifier` is NULL for any. */
DAT_RETURN sp_create(struct ia *ia, enum kind kind, const DAT_CONN_QUAL *qualifier, DAT_EVD_HANDLE handle,
                     struct sp **made);

/* NULL if the IA has none there. */
struct sp *sp_find(struct ia *ia, uint64_t qualifier);

void sp_destroy(struct object *object);
