/* A relay listens for its clients. It accepts at once: their own handshake follows as descriptors. */
#include "relay/state.h"

#include <inttypes.h>
#include <poll.h>

static struct proxy *find(struct relay *relay, uint64_t qualifier)
{
	struct table_entry *entry = table_find(&relay->listeners, qualifier);
	return entry ? container_of(entry, struct proxy, by_qualifier) : NULL;
}

/* A free or a death that came before a listen counts, whichever socket this thread reads first. */
static bool is_abandoned(const struct proxy *proxy)
{
	struct pollfd socket = {.fd = proxy->client->socket.fd};
	return proxy->client->dropped ||
	       atomic_load_explicit(&proxy->control->halves[CLIENT].stage, memory_order_acquire) >=
	               STAGE_CLOSED ||
	       poll(&socket, 1, 0) > 0;
}

static DAT_RETURN take_qualifier(struct proxy *proxy, uint64_t qualifier)
{
	struct relay *relay = proxy->client->relay;
	struct proxy *holder = find(relay, qualifier);
	if (holder && !is_abandoned(holder))
		return DAT_CONN_QUAL_IN_USE;
	if (holder)
		listener_stop(holder);
	if (!client_may_open_more(proxy->client) ||
	    !table_insert(&relay->listeners, &proxy->by_qualifier, qualifier))
		return DAT_INSUFFICIENT_RESOURCES;
	DAT_RETURN status = dat_psp_create(relay->fabric.ia, qualifier, relay->fabric.request_evd,
	                                   DAT_PSP_CONSUMER_FLAG, &proxy->psp);
	if (status != DAT_SUCCESS)
		table_remove(&relay->listeners, &proxy->by_qualifier);
	return DAT_GET_TYPE(status);
}

void listener_start(struct proxy *proxy)
{
	uint64_t qualifier = proxy->control->qualifier;
	DAT_RETURN status = take_qualifier(proxy, qualifier);
	if (status == DAT_SUCCESS)
		count(proxy->client, COUNT_LISTENERS, 1);
	else if (status == DAT_CONN_QUAL_IN_USE)
		proxy->ending = ENDING_QUALIFIER_IN_USE;
	else if (status != DAT_INSUFFICIENT_RESOURCES)
		proxy->ending = ENDING_QUALIFIER_UNAVAILABLE;
	log_if(proxy->client->relay, LOG_CONNECTIONS, "process %d listens on %" PRIu64 ": %s",
	       proxy->client->credentials.pid, qualifier, status_name(status));
	proxy_report(proxy, status == DAT_SUCCESS ? STAGE_LISTENING : STAGE_CLOSED);
}

void listener_stop(struct proxy *proxy)
{
	dat_psp_free(proxy->psp);
	proxy->psp = NULL;
	table_remove(&proxy->client->relay->listeners, &proxy->by_qualifier);
	count(proxy->client, COUNT_LISTENERS, -1);
	proxy_report(proxy, STAGE_CLOSED);
}

void listener_forget_caller(struct proxy *proxy)
{
	proxy->client->caller_count -= !list_empty(&proxy->caller);
	list_remove(&proxy->caller);
}

/* Callers must not use up what the client needs for itself, nor silent ones keep out those that speak. */
static bool make_room_for_caller(struct client *client)
{
	if (client->caller_count < (client->area.geometry.channels + 1) / 2)
		return true;
	list_for_each (node, &client->callers) {
		struct proxy *proxy = container_of(node, struct proxy, caller);
		if (proxy->in.arrived == FIRST_POSITION) {
			listener_forget_caller(proxy);
			proxy_go_down(proxy);
			return true;
		}
	}
	log_if(client->relay, LOG_REFUSALS,
	       "refusing a call to process %d: %u wait for its answer, half of max_connections",
	       client->credentials.pid, client->caller_count);
	return false;
}

static bool offer(const struct proxy *listener, DAT_CR_HANDLE request, const DAT_CR_PARAM *caller)
{
	struct client *client = listener->client;
	if (!make_room_for_caller(client) || !client_may_open_more(client))
		return false;
	int32_t channel = area_claim(&client->area);
	if (channel < 0) {
		log_if(client->relay, LOG_REFUSALS,
		       "refusing a call to process %d: it has max_connections (%u)", client->credentials.pid,
		       client->area.geometry.channels);
		return false;
	}
	struct proxy *proxy = proxy_create(client, (uint32_t)channel);
	if (!proxy)
		return false;
	struct control *control = proxy->control;
	address_copy(&control->address, caller->remote_ia_address_ptr);
	if (!proxy_accept(proxy, request, caller)) {
		proxy_free(proxy);
		return false;
	}
	list_append(&client->callers, &proxy->caller);
	client->caller_count++;
	control->qualifier = listener->by_qualifier.key;
	control->listener = listener->channel;
	atomic_store_explicit(&control->halves[RELAY].opening, OPENING_ARRIVAL, memory_order_release);
	area_signal(&client->area, proxy->channel);
	return true;
}

void listener_take_request(struct relay *relay, const DAT_CR_ARRIVAL_EVENT_DATA *arrival)
{
	const struct proxy *listener = find(relay, arrival->conn_qual);
	DAT_CR_PARAM caller;
	if (listener && !listener->client->dropped &&
	    dat_cr_query(arrival->cr_handle, DAT_CR_FIELD_ALL, &caller) == DAT_SUCCESS &&
	    offer(listener, arrival->cr_handle, &caller))
		return;
	if (listener)
		count(listener->client, COUNT_REFUSALS, 1);
	dat_cr_reject(arrival->cr_handle, 0, NULL);
}
