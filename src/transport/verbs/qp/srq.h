/* Shared receive queues. */
#pragma once

#include "base/mem/table.h"
#include "core/transfer/srq.h"
#include "transport/verbs/qp/memory.h"

struct device_srq {
	struct device_zone *zone;
	struct ibv_srq *queue;
	size_t users; /* The SRQ, and queue pairs, which can outlive it. Guarded by the IA's lock. */
	uint32_t greatest_depth; /* That it can be given. */
	struct job end;

	/* Guarded by the domain's lock. */
	uint32_t depth, segments;
	struct list posted, spare; /* Of struct shared_receive. */
	struct table qps;          /* By their numbers. */
};

/* Its address is its work request's id, as connections finish their receives in any order. */
struct shared_receive {
	struct list node;
	struct device_srq *srq;
	uint64_t cookie;
	int count;
	struct ibv_sge pieces[];
};

/* See struct backend. */
int srq_open(struct srq *owner);
int srq_resize(struct srq *owner, uint32_t depth);
int srq_receive(struct srq *owner);

void srq_drop(struct device_srq *srq);

/* The rest needs the domain's lock. */
void srq_recycle(struct shared_receive *receive);

/* Also for a receive that a connection took when it could no longer report it. */
int srq_post(struct shared_receive *receive);
