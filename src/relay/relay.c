#include "relay/relay.h"

#include "base/settings.h"
#include "relay/state.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { FAREWELL_NS = 500000000 }; /* Ample for a peer that is running. */

static const char *const counter_names[COUNTERS] = {
	[COUNT_LISTENERS] = "listeners",
	[COUNT_CONNECTIONS] = "connections",
	[COUNT_REGIONS] = "regions",
	[COUNT_SEGMENTS] = "segments",
	[COUNT_CONNECTS] = "connects",
	[COUNT_ACCEPTS] = "accepts",
	[COUNT_REFUSALS] = "refusals",
	[COUNT_DESCRIPTORS_OUT] = "descriptors_out",
	[COUNT_DESCRIPTORS_IN] = "descriptors_in",
	[COUNT_BYTES_OUT] = "bytes_out",
	[COUNT_BYTES_IN] = "bytes_in",
	[COUNT_POOL_STALLS] = "pool_stalls",
};

void relay_work(struct relay *relay)
{
	while (!list_empty(&relay->scheduled)) {
		struct proxy *proxy = container_of(relay->scheduled.next, struct proxy, scheduled);
		list_remove(&proxy->scheduled);
		proxy_turn(proxy);
	}
	list_for_each (node, &relay->departed)
		client_free(container_of(node, struct client, node));
}

static void drop_all(struct relay *relay)
{
	list_for_each (node, &relay->clients)
		client_drop(container_of(node, struct client, node));
}

static void take_event(struct fabric *fabric, const DAT_EVENT *event)
{
	struct relay *relay = container_of(fabric, struct relay, fabric);
	if (event->event_number == DAT_DTO_COMPLETION_EVENT) {
		proxy_take_completion(&event->event_data.dto_completion_event_data);
	} else if (event->event_number == DAT_CONNECTION_REQUEST_EVENT) {
		listener_take_request(relay, &event->event_data.cr_arrival_event_data);
	} else if (event->evd_handle == fabric->request_evd) { /* From a UD endpoint. */
		dat_cr_reject(event->event_data.cr_arrival_event_data.cr_handle, 0, NULL);
	} else if (event->event_number == DAT_ASYNC_ERROR_IA_CATASTROPHIC) {
		log_error("%s has failed; dropping every client", relay->welcome.adapter);
		drop_all(relay);
		if (relay->config.failed)
			relay->config.failed();
	} else if (event->evd_handle == fabric->connection_evd) {
		proxy_take_connection_event(event);
	}
}

static void fabric_ready(struct watch *watch, uint32_t events)
{
	(void)events;
	struct relay *relay = container_of(watch, struct relay, events);
	fabric_drain(&relay->fabric, relay->config.events_per_turn, take_event);
	relay_work(relay);
}

static int start_thread(struct relay *relay)
{
	fair_lock(&relay->lock);
	relay->events = (struct watch){.fd = relay->fabric.events, .ready = fabric_ready};
	int error = loop_start(&relay->loop);
	if (!error)
		error = watch_add(&relay->loop, &relay->events, EPOLLIN);
	if (error) {
		log_error("cannot start a relay: %s", strerror(error));
		loop_stop(&relay->loop);
		loop_destroy(&relay->loop);
	}
	fair_unlock(&relay->lock);
	return error;
}

int relay_start(const char *adapter, const struct relay_config *config, struct relay **made)
{
	struct relay *relay = calloc(1, sizeof *relay);
	if (!relay)
		return ENOMEM;
	DAT_RETURN status = fabric_open(&relay->fabric, adapter);
	if (status != DAT_SUCCESS) {
		log_error("cannot open the adapter %s: %s", adapter, status_name(status));
		free(relay);
		return ENODEV;
	}
	relay->lock.rank = LOCK_RELAY;
	relay->config = *config;
	relay->peer_timeout_ns = setting_number(SETTING_PEER_TIMEOUT_MS) * NS_PER_MS;
	relay->close_timeout_ns = setting_number(SETTING_DISCONNECT_TIMEOUT_MS) * NS_PER_MS;
	relay->welcome.version = MCM_VERSION;
	relay->welcome.geometry = config->geometry;
	address_copy(&relay->welcome.address, relay->fabric.attributes.ia_address_ptr);
	(void)snprintf(relay->welcome.adapter, sizeof relay->welcome.adapter, "%s", adapter);
	list_init(&relay->users);
	list_init(&relay->clients);
	list_init(&relay->scheduled);
	list_init(&relay->departed);
	loop_init(&relay->loop, &relay->lock);
	int error = start_thread(relay);
	if (error) {
		fabric_close(&relay->fabric);
		free(relay);
		return error;
	}
	*made = relay;
	return 0;
}

void relay_admit(struct relay *relay, int socket)
{
	fair_lock(&relay->lock);
	client_admit(relay, socket);
	relay_work(relay);
	fair_unlock(&relay->lock);
}

void describe_client(const struct client *client, FILE *stream)
{
	(void)fprintf(stream, "client pid %d uid %u", client->credentials.pid, client->credentials.uid);
	for (enum counter counter = 0; counter < COUNTERS; counter++)
		(void)fprintf(stream, " %s %" PRId64, counter_names[counter], client->counters[counter]);
	(void)fputc('\n', stream);
}

void relay_describe(struct relay *relay, FILE *stream)
{
	fair_lock(&relay->lock);
	(void)fprintf(stream, "adapter %s\nclients %u\n", relay->welcome.adapter,
	              atomic_load_explicit(&relay->client_count, memory_order_relaxed));
	(void)fprintf(stream,
	              "clients_admitted %" PRIu64 "\nclients_refused %" PRIu64 "\nclients_expelled %" PRIu64
	              "\n",
	              relay->admitted, relay->turned_away, relay->expelled);
	for (enum counter counter = 0; counter < COUNTERS; counter++)
		(void)fprintf(stream, "%s %" PRId64 "\n", counter_names[counter], relay->counters[counter]);
	list_for_each (node, &relay->clients)
		describe_client(container_of(node, struct client, node), stream);
	fair_unlock(&relay->lock);
}

void relay_stop(struct relay *relay)
{
	fair_lock(&relay->lock);
	drop_all(relay);
	relay_work(relay);
	fair_await_zero(&relay->lock, &relay->client_count, FAREWELL_NS);
	loop_stop(&relay->loop);
	fair_unlock(&relay->lock);

	/* Nobody takes events any more, so proxies can go without waiting for theirs. */
	list_for_each (node, &relay->clients) {
		struct client *client = container_of(node, struct client, node);
		for (uint32_t channel = 0; client->proxy_count; channel++)
			if (client->proxies[channel])
				proxy_free(client->proxies[channel]);
	}
	relay_work(relay);
	loop_destroy(&relay->loop);
	fabric_close(&relay->fabric);
	free(relay);
}
