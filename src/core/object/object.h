/* What every handle points at, and how the data path gets from a handle to a locked object. */
#pragma once

#include "core/object/errors.h"
#include "core/progress/domain.h"
#include "registry/handles.h"

#include <dat2/udat.h>

#include <dat2/dat_registry.h>

enum kind {
	KIND_CR = DAT_HANDLE_TYPE_CR,
	KIND_EP = DAT_HANDLE_TYPE_EP,
	KIND_EVD = DAT_HANDLE_TYPE_EVD,
	KIND_IA = DAT_HANDLE_TYPE_IA,
	KIND_LMR = DAT_HANDLE_TYPE_LMR,
	KIND_PSP = DAT_HANDLE_TYPE_PSP,
	KIND_PZ = DAT_HANDLE_TYPE_PZ,
	KIND_RMR = DAT_HANDLE_TYPE_RMR,
	KIND_RSP = DAT_HANDLE_TYPE_RSP,
	KIND_CNO = DAT_HANDLE_TYPE_CNO,
	KIND_SRQ = DAT_HANDLE_TYPE_SRQ,
	KIND_CSP = DAT_HANDLE_TYPE_CSP,
	KIND_PATH = DAT_HANDLE_TYPE_EXTENSION_BASE, /* See cm/path.h. */
	KIND_COUNT
};

/* The first member of every object, and kept by its pool: a freed handle is refused, not followed. */
struct object {
	_Atomic(const DAT_PROVIDER *) provider; /* libdat2 dispatches through this. */
	_Atomic uint32_t tag;                   /* Names the kind while the object lives. */
	_Atomic uint32_t serial;                /* Tells one use of this memory from the next. */
	struct member member;                   /* Of EVDs, endpoints and SRQs. */
	_Atomic(struct ia *) ia;
	struct list node; /* On the IA's list for the kind. */
	DAT_CONTEXT context;
};

/* Added to the kind. It changes in a forked child, where the parent's handles are all invalid. */
extern uint32_t object_epoch;

static inline bool object_is(DAT_HANDLE handle, enum kind kind)
{
	const struct object *object = handle;
	return handle_is_address(handle) &&
	       atomic_load_explicit(&object->tag, memory_order_acquire) == object_epoch + kind;
}

static inline struct ia *object_ia(const struct object *object)
{
	return atomic_load_explicit(&object->ia, memory_order_acquire);
}

static inline uint32_t object_serial(const struct object *object)
{
	return atomic_load_explicit(&object->serial, memory_order_acquire);
}

/* For a further handle in a call: the object, if it is of this kind and IA. */
void *object_of(struct ia *ia, DAT_HANDLE handle, enum kind kind);

/* The data path's way in: the member with its domain locked, or NULL. */
static inline void *object_lock(DAT_HANDLE handle, enum kind kind)
{
	struct object *object = handle;
	if (unlikely(!object_is(object, kind)))
		return NULL;
	struct domain *domain = member_lock(&object->member);
	if (likely(object_is(object, kind)))
		return object;
	biased_unlock(&domain->lock);
	return NULL;
}

/*
 * The same for a fast path that calls nothing, and so has no registers to save: false unless the lock is
 * biased to this thread. A bias that it sets has to be left in any case.
 *
 * The handle needs no check. Only a live object of the right kind has a table with fast paths (see struct
 * backend), and a thread that still has the bias knows that no other has freed it or changed its domain.
 */
static inline bool object_enter(const struct object *object, struct bias **bias)
{
	struct biased_lock *lock = &member_domain(&object->member)->lock;
	*bias = biased_to_self(lock);
	return likely(*bias) && likely(bias_enter(lock, *bias));
}

static inline void object_unlock(void *object)
{
	member_unlock(&((struct object *)object)->member);
}

/* Of a live object. */
enum kind object_kind(const struct object *object);
