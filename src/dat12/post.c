/* Transfers. The segments get 2.0's form on the stack, which is enough, as a post copies them. */
#include "base/compiler.h"
#include "dat12/dat1.h"

#include <stdbool.h>

FROM_LIBDAT2(dat_ep_post_send)
FROM_LIBDAT2(dat_ep_post_recv)
FROM_LIBDAT2(dat_srq_post_recv)
FROM_LIBDAT2(dat_ep_post_rdma_write)
FROM_LIBDAT2(dat_ep_post_rdma_read)

enum { MOST_SEGMENTS = 64 }; /* More than any adapter takes. */

enum post_kind { SEND, RECEIVE, SHARED_RECEIVE, WRITE, READ };

/* The provider judges a count or a pointer that is wrong. */
__attribute__((always_inline)) static inline DAT_RETURN
post(enum post_kind kind, DAT_HANDLE handle, DAT_COUNT count, const struct dat1_lmr_triplet *given,
     DAT_DTO_COOKIE cookie, const struct dat1_rmr_triplet *given_remote, DAT_COMPLETION_FLAGS flags)
{
	DAT_LMR_TRIPLET room[MOST_SEGMENTS], *segments = given ? room : NULL;
	if (unlikely(count > MOST_SEGMENTS))
		return status_down(DAT_ERROR(DAT_INVALID_PARAMETER, DAT_INVALID_ARG2));
	bool is_receive = kind == RECEIVE || kind == SHARED_RECEIVE;
	for (DAT_COUNT i = 0; given && i < count; i++) {
		if (unlikely(given[i].segment_length > UINT32_MAX && !is_receive))
			return DAT_ERROR(DAT_LENGTH_ERROR, DAT_NO_SUBTYPE);
		room[i] = segment_up(&given[i]);
	}
	DAT_RMR_TRIPLET target, *remote = given_remote ? &target : NULL;
	if (remote)
		target = (DAT_RMR_TRIPLET){given_remote->target_address,
		                           saturate(given_remote->segment_length), given_remote->rmr_context};
	switch (kind) {
	case SEND:
		return status_down(v2_dat_ep_post_send(handle, count, segments, cookie, flags));
	case RECEIVE:
		return status_down(v2_dat_ep_post_recv(handle, count, segments, cookie, flags));
	case SHARED_RECEIVE:
		return status_down(v2_dat_srq_post_recv(handle, count, segments, cookie));
	case WRITE:
		return status_down(v2_dat_ep_post_rdma_write(handle, count, segments, cookie, remote, flags));
	case READ:
		break;
	}
	return status_down(v2_dat_ep_post_rdma_read(handle, count, segments, cookie, remote, flags));
}

DAT1(dat_ep_post_send, DAT_EP_HANDLE ep, DAT_COUNT count, const struct dat1_lmr_triplet *segments,
     DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags)
{
	return post(SEND, ep, count, segments, cookie, NULL, flags);
}

DAT1(dat_ep_post_recv, DAT_EP_HANDLE ep, DAT_COUNT count, const struct dat1_lmr_triplet *segments,
     DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags)
{
	return post(RECEIVE, ep, count, segments, cookie, NULL, flags);
}

DAT1(dat_srq_post_recv, DAT_SRQ_HANDLE srq, DAT_COUNT count, const struct dat1_lmr_triplet *segments,
     DAT_DTO_COOKIE cookie)
{
	return post(SHARED_RECEIVE, srq, count, segments, cookie, NULL, DAT_COMPLETION_DEFAULT_FLAG);
}

DAT1(dat_ep_post_rdma_write, DAT_EP_HANDLE ep, DAT_COUNT count, const struct dat1_lmr_triplet *segments,
     DAT_DTO_COOKIE cookie, const struct dat1_rmr_triplet *remote, DAT_COMPLETION_FLAGS flags)
{
	return post(WRITE, ep, count, segments, cookie, remote, flags);
}

DAT1(dat_ep_post_rdma_read, DAT_EP_HANDLE ep, DAT_COUNT count, const struct dat1_lmr_triplet *segments,
     DAT_DTO_COOKIE cookie, const struct dat1_rmr_triplet *remote, DAT_COMPLETION_FLAGS flags)
{
	return post(READ, ep, count, segments, cookie, remote, flags);
}
