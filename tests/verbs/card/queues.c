/* Posts, retries, flushes and completions. */
#include "card.h"

#include "base/os/clock.h"

#include <err.h>
#include <errno.h>
#include <stdlib.h>

enum {
	FLUSH_DELAY_NS = 300000, /* A card flushes some time after the failure. */
	ACK_UNIT_NS = 4096,
	RNR_DELAY_NS = 640000,
	RNR_FOR_EVER = 7,
};

struct entry {
	struct list node;
	struct qp *qp;
	bool of_receive;
	uint32_t number;
	struct completion completion;
};

/* NOLINTBEGIN(clang-analyzer-unix.Malloc): it does not see that list_remove() changes the head. */

static struct list busy = {&busy, &busy};

static void *allocate(size_t size)
{
	void *block = malloc(size);
	if (!block)
		err(EXIT_FAILURE, "queue");
	return block;
}

/* Of blocks that begin with their node. */
void list_free(struct list *list)
{
	list_for_each (node, list)
		free(node);
	list_init(list);
}

static void *take_first(struct list *list)
{
	struct list *first = list->next;
	list_remove(first);
	return first;
}

static void add_entry(struct cq *cq, struct entry entry, bool solicited)
{
	if (atomic_fetch_add(&completion_counts[cq->object.handle], 1) == cq->capacity)
		breach(&cq->object, "a completion queue of %u has overflowed", cq->capacity);
	struct entry *added = allocate(sizeof *added);
	*added = entry;
	added->completion.wc.qp_num = entry.qp->object.handle;
	if (entry.completion.wc.status != IBV_WC_SUCCESS) { /* Nothing else is defined then. */
		added->completion.wc.opcode = IBV_WC_DRIVER1;
		added->completion.wc.byte_len = added->completion.wc.wc_flags = UINT32_MAX;
	}
	list_append(&cq->entries, &added->node);
	struct channel *channel = object_find(cq->channel, CHANNEL);
	if (channel && (cq->armed == ARMED || (cq->armed && (solicited || entry.completion.wc.status)))) {
		cq->armed = UNARMED;
		event_raise(channel, &cq->object, (struct event){0});
	}
}

void receive_complete(struct qp *qp, struct completion completion, bool solicited)
{
	struct work *work = take_first(&receives_of(qp)->posted);
	completion.wc.wr_id = work->posting.wr.wr_id;
	add_entry(qp->recv_cq, (struct entry){.qp = qp, .of_receive = true, .completion = completion},
	          solicited);
	free(work);
}

static void request_complete(struct qp *qp, struct list *from, enum ibv_wc_status status)
{
	static const enum ibv_wc_opcode opcodes[IBV_WR_SEND_WITH_INV + 1] = {
		[IBV_WR_RDMA_WRITE] = IBV_WC_RDMA_WRITE,
		[IBV_WR_RDMA_WRITE_WITH_IMM] = IBV_WC_RDMA_WRITE,
		[IBV_WR_RDMA_READ] = IBV_WC_RDMA_READ,
		[IBV_WR_ATOMIC_CMP_AND_SWP] = IBV_WC_COMP_SWAP,
		[IBV_WR_ATOMIC_FETCH_AND_ADD] = IBV_WC_FETCH_ADD,
		[IBV_WR_BIND_MW] = IBV_WC_BIND_MW,
	};
	struct work *work = take_first(from);
	const struct ibv_send_wr *wr = &work->posting.wr;
	if (status == IBV_WC_SUCCESS && !qp->signal_all && !(wr->send_flags & IBV_SEND_SIGNALED)) {
		list_append(&qp->unreported, &work->node);
		return;
	}
	struct ibv_wc wc = {.wr_id = wr->wr_id, .status = status, .opcode = opcodes[wr->opcode]};
	add_entry(qp->send_cq, (struct entry){.qp = qp, .number = work->number, .completion.wc = wc}, false);
	if (from == &qp->requests)
		list_free(&qp->unreported);
	free(work);
}

static void fail_oldest(struct qp *qp, enum ibv_wc_status status)
{
	bool blames_a_success = has_habit(FLUSHES_SUCCESSES) && !list_empty(&qp->unreported);
	request_complete(qp, blames_a_success ? &qp->unreported : &qp->requests, status);
}

static void make_busy(struct qp *qp)
{
	if (list_empty(&qp->busy))
		list_append(&busy, &qp->busy);
}

void qp_fail(struct qp *qp)
{
	if (qp->attributes.qp_state == IBV_QPS_ERR)
		return;
	qp->attributes.qp_state = IBV_QPS_ERR;
	qp->due_ns = now_ns() + FLUSH_DELAY_NS;
	make_busy(qp);
	manager_close_stream(qp);
}

static void flush(struct qp *qp)
{
	while (!list_empty(&qp->requests) || (has_habit(FLUSHES_SUCCESSES) && !list_empty(&qp->unreported)))
		fail_oldest(qp, IBV_WC_WR_FLUSH_ERR);
	while (!list_empty(&qp->receives.posted))
		receive_complete(qp, (struct completion){.wc.status = IBV_WC_WR_FLUSH_ERR}, false);
	if (qp->srq && !qp->said_last)
		event_raise(qp->object.owner, &qp->object,
		            (struct event){.type = IBV_EVENT_QP_LAST_WQE_REACHED});
	qp->said_last = true;
}

static uint64_t patience_ns(const struct qp *qp, int outcome)
{
	const struct ibv_qp_attr *attributes = &qp->attributes;
	if (outcome == NOT_READY && profile->fabric == IWARP)
		return 0;
	if (outcome == NOT_READY)
		return attributes->rnr_retry == RNR_FOR_EVER ? NEVER
		                                             : (uint64_t)attributes->rnr_retry * RNR_DELAY_NS;
	return attributes->timeout
	               ? ((uint64_t)ACK_UNIT_NS << attributes->timeout) * (attributes->retry_cnt + 1U)
	               : NEVER;
}

/* Returns whether it has no more to do. */
static bool run(struct qp *qp)
{
	while (qp->attributes.qp_state == IBV_QPS_RTS && !list_empty(&qp->requests)) {
		int outcome = wire_carry(qp, &container_of(qp->requests.next, struct work, node)->posting);
		if (outcome < 0) {
			uint64_t patience = patience_ns(qp, outcome);
			if (!qp->due_ns || qp->due_ns == NEVER)
				qp->due_ns = patience == NEVER ? NEVER : now_ns() + patience;
			if (now_ns() < qp->due_ns)
				return false;
			outcome = outcome == NOT_READY ? IBV_WC_RNR_RETRY_EXC_ERR : IBV_WC_RETRY_EXC_ERR;
		}
		if (outcome == IBV_WC_SUCCESS) {
			qp->due_ns = 0;
			request_complete(qp, &qp->requests, IBV_WC_SUCCESS);
		} else {
			fail_oldest(qp, (enum ibv_wc_status)outcome);
			qp_fail(qp);
		}
	}
	if (qp->attributes.qp_state != IBV_QPS_ERR)
		return true;
	if (now_ns() < qp->due_ns)
		return false;
	flush(qp);
	return true;
}

bool queues_run(void)
{
	list_for_each (node, &busy)
		if (run(container_of(node, struct qp, busy)))
			list_remove(node);
	return !list_empty(&busy);
}

static struct entry *take_entry(struct cq *cq, struct entry *entry)
{
	list_remove(&entry->node);
	atomic_fetch_sub(&completion_counts[cq->object.handle], 1);
	if (entry->of_receive)
		receives_of(entry->qp)->used--;
	else
		entry->qp->reaped = entry->number + 1;
	return entry;
}

/* As drivers do, this also drops the completions that nobody has polled. */
void queues_discard(struct qp *qp)
{
	struct cq *cqs[] = {qp->send_cq, qp->recv_cq};
	for (size_t i = 0; i < 2; i++)
		list_for_each (node, &cqs[i]->entries)
			if (container_of(node, struct entry, node)->qp == qp)
				free(take_entry(cqs[i], container_of(node, struct entry, node)));
	list_free(&qp->requests);
	list_free(&qp->unreported);
	list_free(&qp->receives.posted);
	list_remove(&qp->busy);
	qp->receives.used = qp->posted = qp->reaped = 0;
	qp->due_ns = 0;
}

static struct work *enqueue(struct list *queue, const struct posting *posting)
{
	struct work *work = allocate(sizeof *work);
	work->posting = *posting;
	list_append(queue, &work->node);
	return work;
}

static bool is_supported(const struct qp *qp, const struct ibv_send_wr *wr)
{
	switch (wr->opcode) {
	case IBV_WR_SEND:
		return true;
	case IBV_WR_RDMA_READ:
		return qp->type == IBV_QPT_RC && wr->num_sge <= profile->device.max_sge_rd;
	case IBV_WR_RDMA_WRITE:
	case IBV_WR_SEND_WITH_INV:
	case IBV_WR_BIND_MW:
		return qp->type == IBV_QPT_RC;
	case IBV_WR_RDMA_WRITE_WITH_IMM:
		return qp->type == IBV_QPT_RC && profile->fabric != IWARP;
	case IBV_WR_ATOMIC_CMP_AND_SWP:
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		return qp->type == IBV_QPT_RC && profile->device.atomic_cap && wr->num_sge == 1;
	default:
		return false;
	}
}

static int post_request(struct qp *qp, const struct posting *posting)
{
	const struct ibv_qp_cap *cap = &qp->attributes.cap;
	enum ibv_qp_state state = qp->attributes.qp_state;
	if (state < IBV_QPS_RTS || (state == IBV_QPS_ERR && has_habit(REFUSES_IN_ERROR)) ||
	    !is_supported(qp, &posting->wr))
		return EINVAL;
	if (posting->wr.send_flags & IBV_SEND_INLINE && posting->length > cap->max_inline_data)
		return breach(&qp->object, "posted %u bytes inline, where %u fit", posting->length,
		              cap->max_inline_data);
	if (qp->posted - qp->reaped == cap->max_send_wr || (uint32_t)posting->wr.num_sge > cap->max_send_sge)
		return breach(&qp->object, "posted more than a send queue has room for");
	enqueue(&qp->requests, posting)->number = qp->posted++;
	make_busy(qp);
	return 0;
}

static int post_receive(struct object *object, const struct posting *posting)
{
	struct qp *qp = object->kind == QP ? (struct qp *)object : NULL;
	struct receive_queue *queue = qp ? &qp->receives : &((struct srq *)object)->receives;
	if (qp && (qp->attributes.qp_state == IBV_QPS_RESET ||
	           (qp->attributes.qp_state == IBV_QPS_ERR && has_habit(REFUSES_IN_ERROR))))
		return EINVAL;
	if (queue->used == queue->depth || (uint32_t)posting->wr.num_sge > queue->segments)
		return breach(object, "posted more than a receive queue has room for");
	queue->used++;
	enqueue(&queue->posted, posting);
	if (qp)
		make_busy(qp);
	return 0;
}

static void poll_cq(struct cq *cq, struct call *call)
{
	uint32_t count = 0;
	for (; count < call->count && !list_empty(&cq->entries); count++) {
		struct entry *entry = take_entry(cq, container_of(cq->entries.next, struct entry, node));
		call->completions[count] = entry->completion;
		free(entry);
	}
	call->count = count;
}

int queues_serve(struct object *object, struct call *call)
{
	if (call->verb == POST_SEND)
		return post_request((struct qp *)object, &call->posting);
	if (call->verb == POST_RECV)
		return post_receive(object, &call->posting);
	if (call->verb == POLL_CQ)
		poll_cq((struct cq *)object, call);
	else
		((struct cq *)object)->armed = call->count ? ARMED_FOR_SOLICITED : ARMED;
	return 0;
}

/* NOLINTEND(clang-analyzer-unix.Malloc) */
