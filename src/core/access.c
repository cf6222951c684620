/* The memory half of transfer.h. */
#include "core/access.h"

#include "base/mem/copy.h"
#include "core/datagram.h"
#include "core/rmr.h"
#include "core/transfer.h"

#include <sys/param.h>

/* NULL if the work may not use it. */
static inline char *segment_memory(const struct ep *ep, const struct work *work,
                                   const DAT_LMR_TRIPLET *segment)
{
	const struct region *region = region_find(ep->ia, segment->lmr_context);
	const struct pz *pz = work->op == OP_RECEIVE ? ep->supply->pz : ep->pz;
	if (!region || region->pz != pz ||
	    !region_covers(region, segment->virtual_address, segment->segment_length))
		return NULL;
	bool allowed;
	if (unlikely(region->window))
		allowed = work->op == OP_READ && work->flags & WORK_INTO_WINDOW &&
		          window_serves(region, ep) && region->rights & DAT_MEM_PRIV_WRITE_FLAG;
	else /* Cards do not ask for the right to read locally, so programs leave it out. */
		allowed = !op_fills_local_memory(work->op) || region->rights & DAT_MEM_PRIV_LOCAL_WRITE_FLAG;
	return allowed ? region_memory(region, segment->virtual_address) : NULL;
}

char *ep_receive_memory(const struct ep *ep, const struct work *receive)
{
	const DAT_LMR_TRIPLET *segment = receive->segments;
	const struct region *region =
		receive->segment_count == 1 ? region_find(ep->ia, segment->lmr_context) : NULL;
	bool allowed = region && region->pz == ep->pz && !region->window &&
	               region->rights & DAT_MEM_PRIV_LOCAL_WRITE_FLAG &&
	               region_covers(region, segment->virtual_address, segment->segment_length);
	return likely(allowed) ? region_memory(region, segment->virtual_address) : NULL;
}

static uint32_t skipped(const struct work *work)
{
	return work->op == OP_RECEIVE ? work->skipped : 0;
}

/* The usual case, in which the bytes lie in one piece. NULL if not, or if the key is bad. */
static inline char *locate(const struct ep *ep, const struct work *work, uint32_t offset)
{
	if (work->storage == STORED_INLINE)
		return (char *)work->bytes + offset;
	if (unlikely(work->storage == STORED_IN_COPY))
		return (char *)work->copy + offset;
	char *memory = likely(work->segment_count == 1) ? segment_memory(ep, work, work->segments) : NULL;
	return memory ? memory + skipped(work) + offset : NULL;
}

/* Checks every segment, so that a transfer with a bad one fails before its first byte. */
static int map(const struct ep *ep, const struct work *work, uint32_t offset, uint32_t length,
               struct iovec pieces[MAX_SEGMENTS])
{
	if (!length)
		return 0;
	char *whole = locate(ep, work, offset);
	if (whole) {
		pieces[0] = (struct iovec){whole, length};
		return 1;
	}
	int count = 0;
	offset += skipped(work);
	for (const DAT_LMR_TRIPLET *segment = work->segments; segment < work->segments + work->segment_count;
	     segment++) {
		if (!segment->segment_length)
			continue;
		char *memory = segment_memory(ep, work, segment);
		if (!memory)
			return -1;
		uint32_t before = MIN(offset, segment->segment_length);
		uint32_t size = MIN(length, segment->segment_length - before);
		if (size)
			pieces[count++] = (struct iovec){memory + before, size};
		offset -= before;
		length -= size;
	}
	return count;
}

int conn_map(const struct conn *conn, const struct work *work, uint32_t offset, uint32_t length,
             struct iovec pieces[MAX_SEGMENTS])
{
	return map(conn->ep, work, offset, length, pieces);
}

OUT_OF_LINE static bool gather_pieces(const struct ep *ep, const struct work *work, uint32_t offset, char *to,
                                      uint32_t length)
{
	struct iovec pieces[MAX_SEGMENTS];
	int count = map(ep, work, offset, length, pieces);
	for (int i = 0; i < count; i++)
		to = mempcpy(to, pieces[i].iov_base, pieces[i].iov_len);
	return count >= 0;
}

bool ep_gather(const struct ep *ep, const struct work *work, uint32_t offset, void *to, uint32_t length)
{
	const char *from = locate(ep, work, offset);
	if (unlikely(!from))
		return gather_pieces(ep, work, offset, to, length);
	copy_bytes(to, from, length);
	return true;
}

bool conn_gather(const struct conn *conn, const struct work *work, uint32_t offset, void *to, uint32_t length)
{
	return ep_gather(conn->ep, work, offset, to, length);
}

OUT_OF_LINE static bool scatter_pieces(const struct ep *ep, const struct work *work, uint32_t offset,
                                       const char *from, uint32_t length, bool last)
{
	struct iovec pieces[MAX_SEGMENTS];
	int count = map(ep, work, offset, length, pieces);
	for (int i = 0; i < count; from += pieces[i++].iov_len) {
		if (last && i == count - 1)
			copy_tail_last(pieces[i].iov_base, from, pieces[i].iov_len);
		else
			memcpy(pieces[i].iov_base, from, pieces[i].iov_len);
	}
	return count >= 0;
}

bool conn_scatter(const struct conn *conn, const struct work *work, uint32_t offset, const void *from,
                  uint32_t length, bool last)
{
	char *to = locate(conn->ep, work, offset);
	if (unlikely(!to))
		return scatter_pieces(conn->ep, work, offset, from, length, last);
	if (last)
		copy_tail_last(to, from, length);
	else
		memcpy(to, from, length);
	return true;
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

enum access conn_access(const struct conn *conn, enum op op, uint32_t key, uint64_t address, uint32_t length,
                        void **memory)
{
	*memory = (void *)(uintptr_t)address;
	if (!length)
		return ACCESS_GRANTED;
	if (unlikely(ep_is_path(conn->ep))) {
		*memory = key ? NULL : path_take_notice(conn->ep, op, length);
		return *memory ? ACCESS_GRANTED : ACCESS_BAD_KEY;
	}
	const struct region *region = region_find(conn->ep->ia, key);
	if (!region || (unlikely(region->window) && !window_serves(region, conn->ep)))
		return ACCESS_BAD_KEY;
	if (region->pz != conn->ep->pz)
		return ACCESS_OTHER_ZONE;
	if (!region_covers(region, address, length))
		return ACCESS_OUT_OF_RANGE;
	if (!(region->rights & right_for(op)))
		return ACCESS_NO_RIGHT;
	*memory = region_memory(region, address);
	return op > OP_READ && (uintptr_t)*memory % ATOMIC_BYTES ? ACCESS_MISALIGNED : ACCESS_GRANTED;
}

bool conn_region(const struct conn *conn, uint32_t key, struct reach *reach)
{
	const struct region *region = region_find(conn->ep->ia, key);
	if (region)
		*reach = (struct reach){region->base, region->start, region->length};
	return region && !region->window;
}

uint64_t apply_atomic(enum op op, void *word, uint64_t operand, uint64_t compare)
{
	_Atomic uint64_t *target = word;
	if (op == OP_FETCH_ADD)
		return atomic_fetch_add(target, operand);
	atomic_compare_exchange_strong(target, &compare, operand);
	return compare;
}

void conn_expose(struct conn *conn, bool on)
{
	list_remove(&conn->exposed);
	if (on)
		list_append(&member_domain(&conn->source.member)->exposed, &conn->exposed);
}
