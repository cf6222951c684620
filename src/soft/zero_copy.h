/*
 * For a transport whose peers copy to and from the program's memory by themselves. A card places nothing once
 * a key has gone, so such a peer has to be stopped first, or waited for: see core/memory/stragglers.h.
 */
#pragma once

#include "core/object/region.h"
#include "soft/soft.h"

/* Each of that transport's connections starts with this. Guarded by the domain's lock. */
struct zero_copy_conn {
	struct conn conn;

	/* The peer's region that the transport last reached through a mapping. Only hints. */
	uint32_t mapped_key;    /* 0 if none. */
	uintptr_t mapped_shift; /* From the peer's addresses to this process's. */

	bool exposed;
	bool was_exposed, straggles; /* It is on that list of the adapter's. */
	struct list in_exposed, in_stragglers;
};

static inline struct zero_copy_conn *zero_copy_conn_of(struct conn *conn)
{
	return container_of(conn, struct zero_copy_conn, conn);
}

struct zero_copy_ops {
	/*
	 * Only with a `mapped_key`, and no request under way: writes 1 to INLINE_BYTES to that region on the
	 * spot. If false, it has done nothing. [domain]
	 */
	bool (*write_now)(struct conn *conn, uint64_t address, const void *bytes, uint32_t length);

	/* Only while it is exposed: lets the peer begin no further copy to or from this memory. [both] */
	void (*revoke)(struct conn *conn, uintptr_t start, size_t length);

	/* Optional, for a region that a process of the same user can map. After unshare(), none begins an
	 * access. [IA]
	 */
	void (*share)(struct transport *transport, const struct region *region,
	              const struct file_place *place);
	void (*unshare)(struct transport *transport, uint32_t key);

	/*
	 * For a straggler, also once released: whether a byte of its copy may yet land. If so it names what
	 * to sleep on. A peer that is stopped or frozen must not count for long. [both]
	 */
	bool (*still_copies)(struct conn *conn, struct shared_futex *futex);
};

/* For the transport. [domain] */

/*
 * While on, freeing a region calls revoke(). Only for memory that was found by an LMR's key under the same
 * hold of the lock, never by a window's.
 */
void zero_copy_expose(struct zero_copy_conn *own, bool on);

/* The peer may still be copying into memory that was just revoked. Also in release(). */
void zero_copy_note_straggler(struct zero_copy_conn *own);

/* The program is waiting for all that has arrived to be placed, so none of it may be left to the peer. */
static inline bool zero_copy_is_catching_up(const struct zero_copy_conn *own)
{
	return atomic_load_explicit(&own->conn.transport->ia->domains.catching_up, memory_order_relaxed);
}

/* In place of conn_destroy(). [IA] */
void zero_copy_conn_destroy(struct zero_copy_conn *own);

/* For the back end. With the IA's lock alone. */
void zero_copy_share(struct ia *ia, const struct region *region, const struct file_place *place);
void zero_copy_unshare(struct ia *ia, const struct region *region);
void zero_copy_revoke(struct ia *ia, const struct region *region);
bool zero_copy_find_straggler(struct ia *ia, struct shared_futex *futex);

/* Polls the connections that may be waiting for their peer's copy, which no watch shows. */
void zero_copy_catch_up(struct ia *ia);
