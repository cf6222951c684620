/*
 * Programs replace the allocator. A cache of registrations hooks free(), realloc() and memalign(), and there
 * takes its own locks and calls dat_lmr_free(). So under a lock, call only malloc(), calloc() and dispose().
 */
#pragma once

/* Like free(), but done by the next dispose_flush(). The block must have room for a pointer. */
void dispose(void *block);

/* The same for anything else that frees. `finish` is called with no lock held. */
struct disposal {
	struct disposal *next;
	void (*finish)(struct disposal *disposal);
};
void dispose_by(struct disposal *disposal);

/* With no lock held. Calls that take an IA's lock end with it, and so does each turn of a service thread. */
void dispose_flush(void);
