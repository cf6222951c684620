/* The memory half of transfer.h. */
#include "soft/access.h"
#include "core/cm/path.h"
#include "soft/keys.h"
#include "soft/transfer.h"

#include <sys/param.h>

/*
 * These take `op` beside the work, so that a caller which knows it spares them the tests. A write may pass
 * for a send, and an atomic for a read.
 */

/* NULL if the work may not use it. */
static inline struct region *region_of(const struct ep *ep, const struct work *work, enum op op,
                                       const DAT_LMR_TRIPLET *segment)
{
	struct region *region = region_find_for(ep, segment->lmr_context);
	const struct pz *pz = op == OP_RECEIVE ? ep->supply->pz : ep->pz;
	if (!region || region->pz != pz ||
	    !region_covers(region, segment->virtual_address, segment->segment_length))
		return NULL;
	bool allowed;
	if (unlikely(region->rmr))
		allowed = op == OP_READ && work->flags & WORK_INTO_WINDOW &&
		          window_serves(region, &ep->object) && region->rights & DAT_MEM_PRIV_WRITE_FLAG;
	else /* Cards do not ask for the right to read locally, so programs leave it out. */
		allowed = !op_fills_local_memory(op) || region->rights & DAT_MEM_PRIV_LOCAL_WRITE_FLAG;
	return allowed ? region : NULL;
}

/* Part of a segment, or NULL. `filled` is how much of it the caller is going to store. */
static inline char *segment_memory(const struct ep *ep, const struct work *work, enum op op,
                                   const DAT_LMR_TRIPLET *segment, uint32_t offset, uint32_t filled)
{
	struct region *region = region_of(ep, work, op, segment);
	if (unlikely(!region))
		return NULL;
	char *memory = region_memory(region, segment->virtual_address) + offset;
	return op == OP_SEND || likely(region_pages_allow(region, memory, filled, PAGE_WRITABLE)) ? memory
	                                                                                          : NULL;
}

static uint32_t skipped(const struct work *work, enum op op)
{
	return op == OP_RECEIVE ? work->skipped : 0;
}

/* The usual case, in which the bytes lie in one piece. NULL if not, or if the key is bad. */
static inline char *locate(const struct ep *ep, const struct work *work, enum op op, uint32_t offset,
                           uint32_t filled)
{
	if (likely(work->storage == STORED_IN_SEGMENTS))
		return likely(work->segment_count == 1) ? segment_memory(ep, work, op, work->segments,
		                                                         skipped(work, op) + offset, filled)
		                                        : NULL;
	return (char *)(work->storage == STORED_INLINE ? work->bytes : work->copy) + offset;
}

/* Checks every segment, so that a transfer with a bad one fails before its first byte. */
static int map(const struct ep *ep, const struct work *work, uint32_t offset, uint32_t length, bool to_fill,
               struct iovec pieces[MAX_SEGMENTS])
{
	if (!length)
		return 0;
	char *whole = locate(ep, work, work->op, offset, to_fill ? length : 0);
	if (whole) {
		pieces[0] = (struct iovec){whole, length};
		return 1;
	}
	int count = 0;
	offset += skipped(work, work->op);
	for (const DAT_LMR_TRIPLET *segment = work->segments; segment < work->segments + work->segment_count;
	     segment++) {
		if (!segment->segment_length)
			continue;
		uint32_t before = MIN(offset, segment->segment_length);
		uint32_t size = MIN(length, segment->segment_length - before);
		char *memory = segment_memory(ep, work, work->op, segment, before, to_fill ? size : 0);
		if (!memory)
			return -1;
		if (size)
			pieces[count++] = (struct iovec){memory, size};
		offset -= before;
		length -= size;
	}
	return count;
}

int conn_map(const struct conn *conn, const struct work *work, uint32_t offset, uint32_t length,
             struct iovec pieces[MAX_SEGMENTS])
{
	return map(conn->ep, work, offset, length, false, pieces);
}

int conn_map_to_fill(const struct conn *conn, const struct work *work, uint32_t offset, uint32_t length,
                     struct iovec pieces[MAX_SEGMENTS])
{
	return map(conn->ep, work, offset, length, true, pieces);
}

OUT_OF_LINE static bool gather_pieces(const struct ep *ep, const struct work *work, uint32_t offset, char *to,
                                      uint32_t length)
{
	struct iovec pieces[MAX_SEGMENTS];
	int count = map(ep, work, offset, length, false, pieces);
	for (int i = 0; i < count; to += pieces[i++].iov_len)
		if (!copy_from_program(to, pieces[i].iov_base, pieces[i].iov_len))
			return false;
	return count >= 0;
}

bool ep_gather(const struct ep *ep, const struct work *work, uint32_t offset, void *to, uint32_t length)
{
	const char *from = locate(ep, work, OP_SEND, offset, 0);
	return likely(from) ? copy_from_program(to, from, length)
	                    : gather_pieces(ep, work, offset, to, length);
}

bool conn_gather(const struct conn *conn, const struct work *work, uint32_t offset, void *to, uint32_t length)
{
	return ep_gather(conn->ep, work, offset, to, length);
}

OUT_OF_LINE static bool scatter_pieces(const struct ep *ep, const struct work *work, uint32_t offset,
                                       const char *from, uint32_t length, bool last)
{
	struct iovec pieces[MAX_SEGMENTS];
	int count = map(ep, work, offset, length, true, pieces);
	for (int i = 0; i < count; from += pieces[i++].iov_len)
		if (!copy_to_program(pieces[i].iov_base, from, pieces[i].iov_len, last && i == count - 1))
			return false;
	return count >= 0;
}

static inline bool scatter(const struct ep *ep, const struct work *work, enum op op, uint32_t offset,
                           const void *from, uint32_t length, bool last)
{
	char *to = locate(ep, work, op, offset, length);
	return likely(to) ? copy_to_program(to, from, length, last)
	                  : scatter_pieces(ep, work, offset, from, length, last);
}

bool conn_scatter(const struct conn *conn, const struct work *work, uint32_t offset, const void *from,
                  uint32_t length, bool last)
{
	return likely(work->op == OP_RECEIVE)
	               ? scatter(conn->ep, work, OP_RECEIVE, offset, from, length, last)
	               : scatter(conn->ep, work, OP_READ, offset, from, length, last);
}

uint32_t right_for(enum op op)
{
	return op > OP_READ    ? DAT_IB_MEM_PRIV_REMOTE_ATOMIC
	       : op == OP_READ ? DAT_MEM_PRIV_REMOTE_READ_FLAG
	                       : DAT_MEM_PRIV_REMOTE_WRITE_FLAG;
}

uint64_t conn_zone(const struct conn *conn)
{
	return (uintptr_t)conn->ep->pz;
}

/* The peer has freed its address handle: see datagrams.c. Returns where the notice may land, if it is one. */
OUT_OF_LINE static void *take_notice(struct ep *path, enum op op, uint32_t key, uint32_t length)
{
	if (op != OP_WRITE || key || length != sizeof path_of(path)->notice)
		return NULL;
	path_let_go(path_of(path), HELD_BY_PEER);
	return &path_of(path)->notice;
}

static inline void count_in(struct accesses *accesses, enum op op, uint32_t length)
{
	*(op == OP_READ ? &accesses->read : &accesses->written) += length;
}

void conn_count_access(const struct conn *conn, enum op op, uint32_t length)
{
	count_in(&conn->ep->record->by_peer, op, length);
}

void conn_count_mapped(const struct conn *conn, enum op op, uint32_t length)
{
	count_in(&conn->ep->record->mapped, op, length);
}

enum outcome conn_access(const struct conn *conn, enum op op, uint32_t key, uint64_t address, uint32_t length,
                         uint32_t touched, void **memory)
{
	struct ep *ep = conn->ep;
	*memory = (void *)(uintptr_t)address;
	if (!length)
		return OUTCOME_DONE;
	if (unlikely(ep_is_path(ep))) {
		*memory = take_notice(ep, op, key, length);
		return *memory ? OUTCOME_DONE : OUTCOME_BAD_KEY;
	}
	struct region *region = region_find_for(ep, key);
	if (!region || (unlikely(region->rmr) && !window_serves(region, &ep->object)))
		return OUTCOME_BAD_KEY;
	if (region->pz != ep->pz)
		return OUTCOME_OTHER_ZONE;
	if (!region_covers(region, address, length))
		return OUTCOME_OUT_OF_RANGE;
	if (!(region->rights & right_for(op)))
		return OUTCOME_NO_RIGHT;
	*memory = region_memory(region, address);
	if (op > OP_READ && (uintptr_t)*memory % ATOMIC_BYTES)
		return OUTCOME_MISALIGNED;
	if (!region_pages_allow(region, *memory, touched, op == OP_READ ? PAGE_READABLE : PAGE_WRITABLE))
		return OUTCOME_BAD_MEMORY;
	count_in(&ep->record->by_peer, op, touched);
	return OUTCOME_DONE;
}

bool conn_names_window(const struct conn *conn, uint32_t key)
{
	const struct region *region = region_find_for(conn->ep, key);
	return region && region->rmr;
}

uint64_t apply_atomic(enum op op, void *word, uint64_t operand, uint64_t compare)
{
	_Atomic uint64_t *target = word;
	if (op == OP_FETCH_ADD)
		return atomic_fetch_add_explicit(target, operand, memory_order_seq_cst);
	atomic_compare_exchange_strong_explicit(target, &compare, operand, memory_order_seq_cst,
	                                        memory_order_seq_cst);
	return compare;
}

OUT_OF_LINE bool conn_invalidate(struct conn *conn, uint32_t key)
{
	struct ep *ep = conn->ep;
	struct region *region = region_find_for(ep, key);
	if (!region || !region->rmr || region->pz != ep->pz || !window_serves(region, &ep->object))
		return false;
	region_set_state(region, REGION_CLOSED);
	ep->invalidated = key;
	return true;
}

OUT_OF_LINE static bool names_offsets(const struct ep *ep, const struct work *work)
{
	for (uint32_t i = 0; i < work->segment_count; i++) {
		const struct region *region = region_find_for(ep, work->segments[i].lmr_context);
		if (region ? region->base != region->start : true)
			return true;
	}
	return false;
}

/* Programs rely on both the copy and the lack of a key. But a fence may be there to wait for this data. */
bool access_may_inline(const struct ep *ep, const struct work *work)
{
	if (unlikely(work->flags & DAT_COMPLETION_BARRIER_FENCE_FLAG) && ep->reads)
		return false;
	return likely(!atomic_load_explicit(&soft_of(ep->ia)->zero_based_lmrs, memory_order_relaxed)) ||
	       !names_offsets(ep, work);
}

void access_finish_bind(struct ep *ep, const struct work *work, bool succeeded)
{
	struct region *region = region_find_for(ep, work->remote_key);
	if (region && region->rmr == work->window)
		region_set_state(region, succeeded ? REGION_OPEN : REGION_CLOSED);
}
