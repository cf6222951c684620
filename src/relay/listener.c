/* A relay listens for its clients. It accepts at once: their own handshake follows as descriptors. */
#include "base/compare.h"
#include "relay/state.h"

#include <inttypes.h>
#include <poll.h>
#include <search.h>

static struct link *find(struct relay *relay, uint64_t qualifier)
{
	struct link **found = tfind(&qualifier, &relay->listeners, compare_64_bits);
	return found ? *found : NULL;
}

/* A free or a death that came before a listen counts, whichever socket this thread reads first. */
static bool is_abandoned(const struct link *link)
{
	struct pollfd socket = {.fd = link->guest->socket.fd};
	return link->guest->dropped || link->control->halves[CLIENT].stage >= STAGE_CLOSED ||
	       poll(&socket, 1, 0) > 0;
}

static DAT_RETURN take_qualifier(struct link *link)
{
	struct relay *relay = link->guest->relay;
	struct link *holder = find(relay, link->qualifier);
	if (holder && !is_abandoned(holder))
		return DAT_CONN_QUAL_IN_USE;
	if (holder)
		listener_stop(holder);
	if (!guest_may_open_more(link->guest) || !tsearch(link, &relay->listeners, compare_64_bits))
		return DAT_INSUFFICIENT_RESOURCES;
	DAT_RETURN status = dat_psp_create(relay->fabric.ia, link->qualifier, relay->fabric.request_evd,
	                                   DAT_PSP_CONSUMER_FLAG, &link->psp);
	if (status != DAT_SUCCESS)
		tdelete(link, &relay->listeners, compare_64_bits);
	return DAT_GET_TYPE(status);
}

void listener_start(struct link *link)
{
	link->qualifier = link->control->qualifier;
	DAT_RETURN status = take_qualifier(link);
	if (status == DAT_SUCCESS)
		count(link->guest, COUNT_LISTENERS, 1);
	else if (status == DAT_CONN_QUAL_IN_USE)
		link->ending = ENDING_QUALIFIER_IN_USE;
	else if (status != DAT_INSUFFICIENT_RESOURCES)
		link->ending = ENDING_QUALIFIER_UNAVAILABLE;
	log_if(link->guest->relay, LOG_CONNECTIONS, "process %d listens on %" PRIu64 ": %s",
	       link->guest->credentials.pid, link->qualifier, status_name(status));
	link_report(link, status == DAT_SUCCESS ? STAGE_LISTENING : STAGE_CLOSED);
}

void listener_stop(struct link *link)
{
	dat_psp_free(link->psp);
	link->psp = NULL;
	tdelete(link, &link->guest->relay->listeners, compare_64_bits);
	count(link->guest, COUNT_LISTENERS, -1);
	link_report(link, STAGE_CLOSED);
}

void listener_forget_caller(struct link *link)
{
	link->guest->caller_count -= !list_empty(&link->caller);
	list_remove(&link->caller);
}

/* Callers must not use up what the client needs for itself, nor silent ones keep out those that speak. */
static bool make_room_for_caller(struct guest *guest)
{
	if (guest->caller_count < (guest->area.geometry.channels + 1) / 2)
		return true;
	list_for_each (node, &guest->callers) {
		struct link *link = container_of(node, struct link, caller);
		if (link->in.arrived == FIRST_POSITION) {
			listener_forget_caller(link);
			link_go_down(link);
			return true;
		}
	}
	log_if(guest->relay, LOG_REFUSALS,
	       "refusing a call to process %d: %u wait for its answer, half of max_connections",
	       guest->credentials.pid, guest->caller_count);
	return false;
}

static bool offer(const struct link *listener, DAT_CR_HANDLE request, const DAT_CR_PARAM *caller)
{
	struct guest *guest = listener->guest;
	if (!make_room_for_caller(guest) || !guest_may_open_more(guest))
		return false;
	int32_t channel = area_claim(&guest->area);
	if (channel < 0) {
		log_if(guest->relay, LOG_REFUSALS,
		       "refusing a call to process %d: it has max_connections (%u)", guest->credentials.pid,
		       guest->area.geometry.channels);
		return false;
	}
	struct link *link = link_create(guest, (uint32_t)channel);
	if (!link)
		return false;
	struct control *control = link->control;
	address_copy(&control->address, caller->remote_ia_address_ptr);
	if (!link_accept(link, request, caller)) {
		link_free(link);
		return false;
	}
	list_append(&guest->callers, &link->caller);
	guest->caller_count++;
	control->qualifier = listener->qualifier;
	control->listener = listener->channel;
	control->halves[RELAY].opening = OPENING_ARRIVAL;
	area_signal(&guest->area, link->channel);
	return true;
}

void listener_take_request(struct relay *relay, const DAT_CR_ARRIVAL_EVENT_DATA *arrival)
{
	const struct link *listener = find(relay, arrival->conn_qual);
	DAT_CR_PARAM caller;
	if (listener && !listener->guest->dropped &&
	    dat_cr_query(arrival->cr_handle, DAT_CR_FIELD_ALL, &caller) == DAT_SUCCESS &&
	    offer(listener, arrival->cr_handle, &caller))
		return;
	if (listener)
		count(listener->guest, COUNT_REFUSALS, 1);
	dat_cr_reject(arrival->cr_handle, 0, NULL);
}
