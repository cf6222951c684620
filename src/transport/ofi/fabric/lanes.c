#include "transport/ofi/fabric/lanes.h"

#include "base/log.h"
#include "base/mem/dispose.h"
#include "base/sync/mutex.h"

#include <rdma/fi_errno.h>
#include <stdlib.h>

enum { MOST_LANES = 4 }; /* A card has a few hundred endpoints for all the ranks of its host. */

bool lanes_open(struct lanes *lanes, const struct fi_info *info)
{
	*lanes = (struct lanes){.info = fi_dupinfo(info), .most = MOST_LANES};
	list_init(&lanes->idle);
	/* With an order to keep, shm has the target copy into the reader, which closing would not stop. */
	if (lanes->info)
		lanes->info->tx_attr->msg_order = lanes->info->rx_attr->msg_order = 0;
	return lanes->info;
}

void lanes_close(struct lanes *lanes)
{
	lanes_retire(lanes);
	fi_freeinfo(lanes->info);
}

/* With the lock. The last one used is the likeliest to know the peer. */
static struct lane *take_idle(struct lanes *lanes)
{
	if (list_empty(&lanes->idle))
		return NULL;
	struct lane *lane = container_of(lanes->idle.previous, struct lane, node);
	list_remove(&lane->node);
	return lane;
}

struct lane *lane_take(struct lanes *lanes)
{
	mutex_lock(&lanes->lock, LOCK_OBJECT);
	struct lane *lane = take_idle(lanes);
	bool opens = !lane && lanes->count < lanes->most;
	lanes->count += opens;
	uint32_t generation = lanes->generation;
	mutex_unlock(&lanes->lock);
	if (!opens)
		return lane;

	lane = malloc(sizeof *lane);
	int error = lane ? port_open(&lane->port, lanes->info) : -FI_ENOMEM;
	if (!error) {
		lane->generation = generation;
		return lane;
	}
	log_debug("libfabric: no endpoint for large transfers: %s", fi_strerror(-error));
	dispose(lane);
	mutex_lock(&lanes->lock, LOCK_OBJECT);
	lanes->most = --lanes->count; /* Trying is slow. */
	mutex_unlock(&lanes->lock);
	return NULL;
}

void lane_close(struct lanes *lanes, struct lane *lane)
{
	port_close(&lane->port);
	dispose(lane);
	mutex_lock(&lanes->lock, LOCK_OBJECT);
	lanes->count--;
	mutex_unlock(&lanes->lock);
}

void lane_give(struct lanes *lanes, struct lane *lane)
{
	mutex_lock(&lanes->lock, LOCK_OBJECT);
	bool retired = lane->generation != lanes->generation;
	if (!retired)
		list_append(&lanes->idle, &lane->node);
	mutex_unlock(&lanes->lock);
	if (retired)
		lane_close(lanes, lane);
}

void lanes_retire(struct lanes *lanes)
{
	struct list retired;
	list_init(&retired);
	mutex_lock(&lanes->lock, LOCK_OBJECT);
	lanes->generation++;
	lanes->most = MOST_LANES;
	for (struct lane *lane; (lane = take_idle(lanes));)
		list_append(&retired, &lane->node);
	mutex_unlock(&lanes->lock);
	list_for_each (node, &retired)
		lane_close(lanes, container_of(node, struct lane, node));
}
