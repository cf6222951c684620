/* Posting, for the extension calls. */
#pragma once

#include "core/binding.h"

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
 * A bind keeps its place in the queue first, and then cannot be refused. `binding` is NULL if it only
 * unbinds. Both need the IA's lock and the domain's. A device's fast path ignores the reservation.
 */
DAT_RETURN post_reserve(struct ep *ep);
void post_bind(struct ep *ep, struct rmr *rmr, const struct binding *binding, DAT_RMR_COOKIE cookie,
               DAT_COMPLETION_FLAGS flags);

/* Checks a post against the endpoint's limits and writes it down, leaving its data where it is. */
DAT_RETURN post_describe(const struct ep *ep, const struct post *post, struct work *work);

/* Has the transport look at the endpoint's new request. Any connection of the domain may end in it. */
void post_send_off(struct ep *ep);
