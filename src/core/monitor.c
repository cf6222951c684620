#include "core/monitor.h"

#include "base/mem/dispose.h"
#include "core/ep.h"
#include "core/ia.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
__attribute__((used)) static struct anchor anchor = {ANCHOR_MARK, &anchor,
                                                     .monitors = {&anchor.monitors, &anchor.monitors}};

static void disown_parents_adapters(void)
{
	pthread_mutex_init(&mutex, NULL);
	list_init(&anchor.monitors);
}

__attribute__((constructor)) static void drop_anchor(void)
{
	anchor.build = this_build();
	pthread_atfork(NULL, NULL, disown_parents_adapters);
}

bool monitor_start(struct ia *ia)
{
	ia->monitor = malloc(sizeof *ia->monitor);
	if (!ia->monitor)
		return false;
	*ia->monitor = (struct monitor){.ia = ia, .door = {.fd = -1}, .mutex = PTHREAD_MUTEX_INITIALIZER};
	pthread_mutex_lock(&mutex);
	list_append(&anchor.monitors, &ia->monitor->node);
	pthread_mutex_unlock(&mutex);
	return true;
}

void monitor_stop(struct ia *ia)
{
	if (!ia->monitor)
		return;
	pthread_mutex_lock(&mutex);
	list_remove(&ia->monitor->node);
	pthread_mutex_unlock(&mutex);
	watch_close(&ia->loop, &ia->monitor->door);
	dispose(ia->monitor);
}

void monitor_ending(const struct ep *ep, struct why why)
{
	struct monitor *monitor = ep->ia->monitor;
	struct past_connection past = {
		.end_time = time(NULL),
		.peer = {.address = ep->request.address,
	                 .qualifier = ep->request.qualifier,
	                 .passive = ep->passive},
		.state = (uint8_t)ep->state,
		.why = why,
	};
	past.why.overdrawn = ep->overdrawn && ep->state == DAT_EP_STATE_CONNECTED;
	if (ep->conn) {
		memcpy(past.peer.transport, ep->conn->transport->ops->name, sizeof past.peer.transport);
		past.peer.process = ep->conn->peer_process;
	}
	pthread_mutex_lock(&monitor->mutex);
	monitor->history.ring[monitor->history.count++ % KEPT_ENDINGS] = past;
	pthread_mutex_unlock(&monitor->mutex);
}
