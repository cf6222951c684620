#include "transport/ofi/fabric/lanes.h"

#include "base/log.h"
#include "base/mem/dispose.h"
#include "base/sync/mutex.h"

#include <rdma/fi_errno.h>
#include <stdlib.h>

enum { MOST_LANES = 4 }; /* A card has a few hundred endpoints for all the ranks of its host. */

/* A program's call may run timers too, but cannot let go of the IA's lock in that. */
static void open_lane(struct timer *timer)
{
	struct lanes *lanes = container_of(timer, struct lanes, opener);
	if (!pthread_equal(pthread_self(), lanes->loop->thread)) {
		timer_start(lanes->loop, timer, 0);
		return;
	}
	struct lane *lane = malloc(sizeof *lane);
	int error = -FI_ENOMEM;
	without_lock (lanes->loop)
		error = lane ? port_open(lanes->info, lanes->loop, &lane->port) : error;
	if (error) {
		log_debug("libfabric: no endpoint for large transfers: %s", port_error_text(-error));
		dispose(lane);
	}

	mutex_lock(&lanes->lock, LOCK_OBJECT);
	lanes->opening = false;
	if (error) {
		lanes->most = lanes->count; /* Trying is slow. */
	} else {
		lanes->count++;
		lane->generation = lanes->generation;
		list_append(&lanes->idle, &lane->node);
	}
	list_for_each (node, &lanes->wishes) {
		list_remove(node);
		timer_start(lanes->loop, container_of(node, struct wish, node)->alarm, 0);
	}
	mutex_unlock(&lanes->lock);
}

bool lanes_open(struct lanes *lanes, const struct fi_info *info, struct loop *loop)
{
	*lanes = (struct lanes){fi_dupinfo(info), loop, .opener.due = open_lane, .most = MOST_LANES};
	list_init(&lanes->idle);
	list_init(&lanes->wishes);
	/* With an order to keep, shm has the target copy into the reader, which closing would not stop. */
	if (lanes->info)
		lanes->info->tx_attr->msg_order = lanes->info->rx_attr->msg_order = 0;
	return lanes->info;
}

void lanes_close(struct lanes *lanes)
{
	timer_stop(lanes->loop, &lanes->opener);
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

bool lane_take(struct lanes *lanes, struct wish *wish, struct lane **lane)
{
	mutex_lock(&lanes->lock, LOCK_OBJECT);
	*lane = take_idle(lanes);
	bool waits = !*lane && lanes->count < lanes->most;
	list_remove(&wish->node);
	if (waits)
		list_append(&lanes->wishes, &wish->node);
	if (waits && !lanes->opening)
		timer_start(lanes->loop, &lanes->opener, 0);
	lanes->opening |= waits;
	mutex_unlock(&lanes->lock);
	return !waits;
}

void lanes_drop_wish(struct lanes *lanes, struct wish *wish)
{
	mutex_lock(&lanes->lock, LOCK_OBJECT);
	list_remove(&wish->node);
	mutex_unlock(&lanes->lock);
}

void lane_close(struct lanes *lanes, struct lane *lane)
{
	port_close(lane->port);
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
