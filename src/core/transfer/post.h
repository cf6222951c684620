/* From a call to a queued operation. */
#pragma once

#include "core/transfer/ep.h"

struct rmr;

struct post {
	enum op op;
	DAT_COUNT segment_count;
	const DAT_LMR_TRIPLET *segments;
	DAT_DTO_COOKIE cookie;
	const DAT_RMR_TRIPLET *remote;
	DAT_COMPLETION_FLAGS flags;
	uint32_t immediate;
	uint32_t invalidate;
	bool into_window;
	uint64_t operand, compare;
};

DAT_RETURN post_request(DAT_EP_HANDLE handle, const struct post *post);

/*
 * A bind keeps its place in the queue first, and then cannot be refused. `window` is NULL if it only
 * unbinds. Both need the IA's lock and the domain's.
 */
DAT_RETURN post_reserve(struct ep *ep);
void post_bind(struct ep *ep, struct rmr *rmr, struct region *window, DAT_RMR_COOKIE cookie,
               DAT_COMPLETION_FLAGS flags);

/* Checks a post against the endpoint's limits and writes it down, leaving its data where it is. */
DAT_RETURN post_describe(const struct ep *ep, const struct post *post, struct work *work);

/* The rest is shared with fast paths. */

static inline void count_post(struct ep *ep, enum op op, uint32_t length)
{
	static const DAT_EP_COUNTERS counters[OP_BIND + 1] = {
		[OP_SEND] = DCNT_EP_POST_SEND,
		[OP_WRITE] = DCNT_EP_POST_WRITE,
		[OP_WRITE_IMMEDIATE] = DCNT_EP_POST_WRITE_IMM,
		[OP_READ] = DCNT_EP_POST_READ,
		[OP_FETCH_ADD] = DCNT_EP_POST_FETCH_ADD,
		[OP_COMPARE_SWAP] = DCNT_EP_POST_CMP_SWAP,
		[OP_RECEIVE] = DCNT_EP_POST_RECV,
	};
	ep->counters[counters[op]]++;
	if (op != OP_FETCH_ADD && op != OP_COMPARE_SWAP)
		ep->counters[counters[op] + 1] += length;
}

/* Returns their total length. */
static inline uint64_t copy_segments(struct work *work, DAT_COUNT count, const DAT_LMR_TRIPLET *segments)
{
	uint64_t length = 0;
	for (DAT_COUNT i = 0; i < count; i++) {
		/* By field, as the caller has just stored them: see copy_words(). */
		work->segments[i].virtual_address = segments[i].virtual_address;
		work->segments[i].segment_length = segments[i].segment_length;
		work->segments[i].lmr_context = segments[i].lmr_context;
		length += segments[i].segment_length;
	}
	work->segment_count = (uint8_t)count;
	work->storage = STORED_IN_SEGMENTS;
	return length;
}

/* Returns the room in it. */
static inline uint32_t describe_receive(struct work *work, DAT_COUNT count, const DAT_LMR_TRIPLET *segments,
                                        DAT_DTO_COOKIE cookie)
{
	uint64_t length = copy_segments(work, count, segments);
	work->cookie = cookie.as_64;
	work->skipped = 0;
	work->op = OP_RECEIVE;
	return work->length = (uint32_t)(length < UINT32_MAX ? length : UINT32_MAX);
}
