#include "relay/fabric.h"

#include "base/status.h"

#include <stdlib.h>
#include <sys/param.h>

enum { QUEUE_LENGTH = 8192, BACKLOG = 16384, FEW_EVENTS = 64 };

static DAT_RETURN create_evd(const struct fabric *fabric, DAT_COUNT length, DAT_EVD_FLAGS flags,
                             DAT_EVD_HANDLE *evd)
{
	return dat_evd_create(fabric->ia, MIN(length, fabric->attributes.max_evd_qlen), fabric->cno, flags,
	                      evd);
}

DAT_RETURN fabric_open(struct fabric *fabric, const char *adapter)
{
	*fabric = (struct fabric){0};
	list_init(&fabric->queues);
	DAT_RETURN status = dat_ia_open((DAT_NAME_PTR)adapter, FEW_EVENTS, &fabric->async_evd, &fabric->ia);
	if (status != DAT_SUCCESS)
		return status;
	status = dat_ia_query(fabric->ia, NULL, DAT_IA_FIELD_ALL, &fabric->attributes, 0, NULL);
	if (status == DAT_SUCCESS)
		status = dat_cno_fd_create(fabric->ia, &fabric->events, &fabric->cno);
	if (status == DAT_SUCCESS)
		status = dat_evd_modify_cno(fabric->async_evd, fabric->cno);
	if (status == DAT_SUCCESS)
		status = create_evd(fabric, BACKLOG, DAT_EVD_CR_FLAG, &fabric->request_evd);
	if (status == DAT_SUCCESS)
		status = create_evd(fabric, BACKLOG, DAT_EVD_CONNECTION_FLAG, &fabric->connection_evd);
	if (status != DAT_SUCCESS)
		fabric_close(fabric);
	return status;
}

void fabric_close(struct fabric *fabric)
{
	dat_ia_close(fabric->ia, DAT_CLOSE_ABRUPT_FLAG);
	list_for_each (node, &fabric->queues)
		free(container_of(node, struct completion_queue, node));
}

DAT_RETURN fabric_find_queue(struct fabric *fabric, DAT_COUNT completions, struct completion_queue **found)
{
	list_for_each (node, &fabric->queues) {
		*found = container_of(node, struct completion_queue, node);
		if ((*found)->room >= completions)
			return DAT_SUCCESS;
	}
	struct completion_queue *queue = malloc(sizeof *queue);
	if (!queue)
		return DAT_ERROR(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY);
	queue->room = MIN(QUEUE_LENGTH, fabric->attributes.max_evd_qlen);
	DAT_RETURN status = create_evd(fabric, queue->room, DAT_EVD_DTO_FLAG, &queue->evd);
	if (status != DAT_SUCCESS) {
		free(queue);
		return status;
	}
	list_append(&fabric->queues, &queue->node);
	*found = queue;
	return DAT_SUCCESS;
}

DAT_RETURN fabric_register(const struct fabric *fabric, DAT_PZ_HANDLE zone, void *start, size_t length,
                           DAT_MEM_PRIV_FLAGS rights, struct region *region)
{
	DAT_VLEN registered_length;
	DAT_VADDR registered_address;
	return dat_lmr_create(fabric->ia, DAT_MEM_TYPE_VIRTUAL, (DAT_REGION_DESCRIPTION){.for_va = start},
	                      length, zone, rights, DAT_VA_TYPE_VA, &region->lmr, &region->local_key,
	                      &region->remote_key, &registered_length, &registered_address);
}

void region_free(struct region *region)
{
	if (region->lmr)
		dat_lmr_free(region->lmr);
	*region = (struct region){0};
}

/* Never asks an empty EVD, which would make this thread poll every connection that was lately busy. */
void fabric_drain(struct fabric *fabric, uint32_t most, void (*handle)(struct fabric *, const DAT_EVENT *))
{
	DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
	DAT_EVENT event;
	for (DAT_COUNT more = 0; most && (more || dat_cno_trigger(fabric->cno, &evd) == DAT_SUCCESS) &&
	                         dat_evd_wait(evd, 0, 1, &event, &more) == DAT_SUCCESS;
	     most--)
		handle(fabric, &event);
}

const char *status_name(DAT_RETURN status)
{
	const char *type = "an unknown error", *subtype;
	dat_strerror(status, &type, &subtype);
	return type;
}
