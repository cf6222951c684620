#include "transport/verbs/qp/cq.h"

#include "base/mem/dispose.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
	BATCH = 16,
	LEAST_ENTRIES = 512, /* 32 KiB on a card, and room for a dozen endpoints of the default size. */
	SIW_PADDING_ENTRIES = 32768,
	POLL_COST = 8,
};

static int take_batch(struct cq *cq)
{
	struct ibv_wc done[BATCH];
	int count = ibv_poll_cq(cq->queue, BATCH, done);
	for (int i = 0; i < count; i++)
		cq->complete(cq, &done[i]);
	return count;
}

void cq_drain(struct cq *cq)
{
	for (uint32_t taken = 0; taken < cq->capacity && take_batch(cq) == BATCH; taken += BATCH)
		continue;
}

void cq_drain_all(struct verbs *verbs)
{
	list_for_each (node, &verbs->cqs) {
		struct cq *cq = container_of(node, struct cq, node);
		source_lock(&cq->source);
		cq_drain(cq);
		source_unlock(&cq->source);
	}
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
	if (!verbs->port.family.siw || verbs->siw_padding)
		return true;
	struct ibv_cq *padding = NULL;
	without_lock (verbs->transport.loop)
		padding = ibv_create_cq(verbs->port.context, SIW_PADDING_ENTRIES, NULL, NULL, 0);
	if (padding && verbs->siw_padding) /* Another thread was quicker. */
		without_lock (verbs->transport.loop)
			ibv_destroy_cq(padding);
	else if (padding)
		verbs->siw_padding = padding;
	return verbs->siw_padding;
}

/* Drivers make a ring of a power of two, of which one place stays empty. */
static struct cq *create(struct verbs *verbs, uint64_t entries)
{
	uint64_t ring = LEAST_ENTRIES;
	while (ring <= entries)
		ring *= 2;
	struct cq *cq = cq_prepare_device(verbs) ? calloc(1, sizeof *cq) : NULL;
	if (!cq)
		return NULL;
	cq->capacity = (uint32_t)MIN(ring - 1, (uint64_t)verbs->port.device.max_cqe);
	without_lock (verbs->transport.loop)
		cq->queue = ibv_create_cq(verbs->port.context, (int)cq->capacity, cq, verbs->channel, 0);
	if (!cq->queue) {
		dispose(cq);
		return NULL;
	}
	list_append(&verbs->cqs, &cq->node);
	source_init(&cq->source, &cq_ops);
	return cq;
}

static uint32_t room_for(const struct cq *cq, const struct cq_user *user)
{
	for (uint32_t i = 0; user->srq && cq->slots && i < cq->slot_count; i++)
		if (cq->slots[i] && cq->slots[i]->srq == user->srq)
			return user->entries;
	return user->entries + user->srq_entries;
}

/* If there is none with room, `total` is the capacity of those that the domain has. */
static struct cq *find(struct verbs *verbs, const struct cq_user *user, const struct member *home,
                       uint64_t *total)
{
	list_for_each (node, &verbs->cqs) {
		struct cq *cq = container_of(node, struct cq, node);
		if (member_domain(&cq->source.member) != member_domain(home))
			continue;
		if (room_for(cq, user) <= cq->capacity - cq->reserved)
			return cq;
		*total += cq->capacity;
	}
	return NULL;
}

static bool add_slots(struct cq *cq)
{
	uint32_t count = 2 * cq->slot_count + 8;
	struct cq_user **slots = calloc(count, sizeof(struct cq_user *));
	if (!slots)
		return false;
	if (cq->slots)
		memcpy(slots, cq->slots, cq->slot_count * sizeof(struct cq_user *));
	dispose(cq->slots);
	cq->slots = slots;
	cq->slot_count = count;
	return true;
}

/* Even if it fails, cq_leave() has to follow. */
static bool take_slot(struct cq *cq, struct cq_user *user)
{
	user->cq = cq;
	cq->reserved += room_for(cq, user);
	if (++cq->occupied > cq->slot_count / 2 && !add_slots(cq))
		return false;
	while (cq->slots[cq->next_slot])
		cq->next_slot = (cq->next_slot + 1) % cq->slot_count;
	user->slot = cq->next_slot;
	cq->slots[user->slot] = user;
	return true;
}

int cq_join(struct verbs *verbs, struct cq_user *user, const struct member *home,
            void (*complete)(struct cq *cq, const struct ibv_wc *done))
{
	uint64_t total = 0;
	struct cq *cq = find(verbs, user, home, &total);
	if (!cq) {
		cq = create(verbs, MAX(total, (uint64_t)user->entries + user->srq_entries));
		if (!cq)
			return port_refused(&verbs->port, "make a completion queue");
		cq->complete = complete;
		source_start_beside(&cq->source, home);
	}
	source_lock(&cq->source);
	bool taken = take_slot(cq, user);
	source_unlock(&cq->source);
	return taken ? 0 : ENOMEM;
}

void cq_leave(struct verbs *verbs, const struct cq_user *user)
{
	struct cq *cq = user->cq;
	source_lock(&cq->source);
	if (cq->slots && cq->slots[user->slot] == user)
		cq->slots[user->slot] = NULL;
	cq->reserved -= room_for(cq, user);
	bool last = --cq->occupied == 0;
	if (last)
		source_stop(&cq->source);
	source_unlock(&cq->source);
	if (!last)
		return;
	source_destroy(&cq->source);
	list_remove(&cq->node);
	cq->queue->cq_context = NULL;
	without_lock (verbs->transport.loop)
		ibv_destroy_cq(cq->queue);
	dispose(cq->slots);
	dispose(cq);
}
