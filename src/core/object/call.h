/* How a call that is not on the data path gets from a handle to a locked object. */
#pragma once

#include "base/sync/cancel.h"
#include "core/calls.h"
#include "core/object/ia.h"

/* It holds the IA's lock, with cancellation off, until its scope ends. */
struct call {
	struct ia *ia;
	struct cancellation cancellation;
};

#define CALL(name) __attribute__((cleanup(call_leave))) struct call name = {0}

/* The object, or NULL. KIND_COUNT stands for any kind that programs know. */
void *call_enter(struct call *call, DAT_HANDLE handle, enum kind kind);
void call_lock(struct call *call, struct ia *ia);
void call_leave(struct call *call);

/* The second and third arguments of every dat_*_query(). `known` has the fields that the mask may name. */
static inline DAT_RETURN check_query(uint64_t mask, uint64_t known, const void *param)
{
	return mask & ~known ? BAD_ARGUMENT(2) : param ? DAT_SUCCESS : BAD_ARGUMENT(3);
}
