#include "soft/datagrams.h"

#include "base/mem/dispose.h"
#include "core/transfer/completion.h"
#include "soft/access.h"
#include "soft/soft.h"

#include <stdlib.h>
#include <string.h>

/* It tells one use of a path's memory from the next. */
static uint32_t number_of(const struct ud_path *path)
{
	return object_serial(&path->ep.object) + 1;
}

uint32_t datagrams_resolve(struct ud_path *path)
{
	path->handles_held |= HELD_BY_PEER;
	return number_of(path);
}

/* The notice is a write of one byte with key 0, which any transport can carry and which needs no receive. */
static void send_notice(struct ep *path)
{
	struct work *work = path->state == DAT_EP_STATE_CONNECTED ? queue_vacancy(&path->requests) : NULL;
	if (!work)
		return; /* The path then lasts as long as its endpoint. */
	memset(work, 0, offsetof(struct work, bytes) + 1);
	work->op = OP_WRITE;
	work->storage = STORED_INLINE;
	work->length = 1;
	queue_push(&path->requests);
	soft_send(path->conn);
}

/* Gives the path its own copy, so that the post can complete at once, as on a card. */
static DAT_RETURN hand_to_path(struct ep *ep, struct ep *path, const struct work *work)
{
	struct work *queued = queue_vacancy(&path->requests);
	if (!queued && path->requests.count < PATH_BACKLOG)
		return OUT_OF(MEMORY);
	uint8_t *copy = malloc(work->length + sizeof(void *));
	if (!copy)
		return OUT_OF(MEMORY);
	bool readable = ep_gather(ep, work, 0, copy, work->length);
	report_request(ep, work, readable ? DAT_DTO_SUCCESS : DAT_DTO_ERR_LOCAL_PROTECTION);
	if (!readable || !queued || path->state != DAT_EP_STATE_CONNECTED) {
		dispose(copy);
		return DAT_SUCCESS;
	}
	memcpy(queued, work, offsetof(struct work, segments));
	queued->flags = (work->flags & DAT_COMPLETION_SOLICITED_WAIT_FLAG);
	queued->storage = STORED_IN_COPY;
	queued->copy = copy;
	queue_push(&path->requests);
	soft_send(path->conn);
	return DAT_SUCCESS;
}

DAT_RETURN datagrams_send(struct ep *ep, struct ud_path *path, uint32_t number, const struct work *work)
{
	return number == number_of(path) ? hand_to_path(ep, &path->ep, work) : BAD_ARGUMENT(4);
}

bool datagrams_free_address(struct ud_path *path, uint32_t number)
{
	if (number != number_of(path))
		return false;
	send_notice(&path->ep);
	return true;
}
