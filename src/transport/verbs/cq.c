#include "transport/verbs/cq.h"

#include "transport/verbs/link.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { BATCH = 16, LEAST_CAPACITY = 500, GROWTH = 8, SIW_SPACER_ENTRIES = 32768, POLL_COST = 8 };

static int take_batch(struct cq *cq)
{
	struct ibv_wc done[BATCH];
	int count = ibv_poll_cq(cq->queue, BATCH, done);
	for (int i = 0; i < count; i++)
		link_complete(cq, &done[i]);
	return count;
}

void cq_drain(struct cq *cq)
{
	for (uint32_t taken = 0; taken < cq->capacity && take_batch(cq) == BATCH; taken += BATCH)
		continue;
}

static bool poll_cq(struct source *source)
{
	return take_batch(container_of(source, struct cq, source)) > 0;
}

/* A notification cannot be called off, so one more may come after the watch has stopped. */
static void watch_cq(struct source *source, bool on)
{
	struct cq *cq = container_of(source, struct cq, source);
	if (on && !cq->armed)
		cq->armed = ibv_req_notify_cq(cq->queue, false) == 0;
}

static const struct source_ops cq_ops = {.poll = poll_cq, .watch = watch_cq, .poll_cost = POLL_COST};

void cq_notified(struct cq *cq)
{
	source_lock(&cq->source);
	cq->armed = false;
	source_serve(&cq->source);
	source_unlock(&cq->source);
}

/*
 * siw takes the offset at which a context's 145th page of queues would be mapped for an error code, and so
 * fails from about the 71st queue pair on. One large queue, made first, covers that offset.
 */
bool cq_prepare_device(struct verbs *verbs)
{
	if (!port_is_siw(&verbs->port) || verbs->spacer)
		return true;
	verbs->spacer = ibv_create_cq(verbs->port.context, SIW_SPACER_ENTRIES, NULL, NULL, 0);
	return verbs->spacer;
}

static struct cq *create(struct verbs *verbs, const struct ep *ep, uint32_t capacity)
{
	struct cq *cq = cq_prepare_device(verbs) ? calloc(1, sizeof *cq) : NULL;
	if (!cq)
		return NULL;
	cq->queue = ibv_create_cq(verbs->port.context, (int)capacity, cq, verbs->channel, 0);
	if (!cq->queue) {
		free(cq);
		return NULL;
	}
	cq->capacity = capacity;
	list_append(&verbs->cqs, &cq->node);
	source_init(&cq->source, &cq_ops);
	source_start_beside(&cq->source, ep);
	return cq;
}

/* An SRQ's room is reserved once for all its links, and for the largest size that it can be given. */
static uint32_t room_for(const struct cq *cq, const struct link *link)
{
	if (!link->srq)
		return link->entries;
	for (uint32_t i = 0; cq && i < cq->seat_count; i++)
		if (cq->seats && cq->seats[i] && cq->seats[i]->srq == link->srq)
			return link->entries;
	return link->entries + (uint32_t)link->verbs->transport.adapter->max_dtos;
}

static struct cq *find_or_create(struct link *link, const struct ep *ep)
{
	struct verbs *verbs = link->verbs;
	uint64_t capacity = MAX(2 * room_for(NULL, link), (uint32_t)LEAST_CAPACITY);
	list_for_each (node, &verbs->cqs) {
		struct cq *cq = container_of(node, struct cq, node);
		if (!source_is_beside(&cq->source, ep))
			continue;
		if (room_for(cq, link) <= cq->capacity - cq->reserved)
			return cq;
		capacity = MAX(capacity, (uint64_t)GROWTH * cq->capacity);
	}
	return create(verbs, ep, (uint32_t)MIN(capacity, (uint64_t)verbs->port.device.max_cqe));
}

static bool add_seats(struct cq *cq)
{
	uint32_t count = 2 * cq->seat_count + 8;
	struct link **seats = reallocarray(cq->seats, count, sizeof(struct link *));
	if (!seats)
		return false;
	memset(seats + cq->seat_count, 0, (count - cq->seat_count) * sizeof(struct link *));
	cq->seats = seats;
	cq->seat_count = count;
	return true;
}

int cq_join(struct link *link, const struct ep *ep, uint32_t entries)
{
	link->entries = entries;
	struct cq *cq = find_or_create(link, ep);
	if (!cq)
		return port_refused(&link->verbs->port, "make a completion queue");
	/* From here on, cq_leave() tidies up. */
	link->cq = cq;
	cq->reserved += room_for(cq, link);
	if (++cq->occupied > cq->seat_count / 2 && !add_seats(cq))
		return ENOMEM;
	while (cq->seats[cq->next_seat])
		cq->next_seat = (cq->next_seat + 1) % cq->seat_count;
	cq->seats[cq->next_seat] = link;
	link->ticket = cq->next_seat * TICKET_KINDS;
	return 0;
}

void cq_leave(struct link *link)
{
	struct cq *cq = link->cq;
	source_lock(&cq->source);
	cq_drain(cq); /* Nothing that names the seat may be left for its next holder. */
	if (cq->seats && cq->seats[link->ticket / TICKET_KINDS] == link)
		cq->seats[link->ticket / TICKET_KINDS] = NULL;
	if (link->srq)
		srq_leave(link->srq, link);
	cq->reserved -= room_for(cq, link);
	bool last = --cq->occupied == 0;
	if (last)
		source_stop(&cq->source);
	source_unlock(&cq->source);
	if (!last)
		return;
	source_destroy(&cq->source);
	ibv_destroy_cq(cq->queue);
	list_remove(&cq->node);
	free(cq->seats);
	free(cq);
}
