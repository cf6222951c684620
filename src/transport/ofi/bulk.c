/*
 * Large transfers. The end that has the bytes lends them, and the other pulls them with the fabric's read. A
 * pull never holds the tail, and may fall short for any reason: frames then carry the rest, and find any
 * fault.
 */
#include "transport/ofi/circuit.h"

#include "base/mem/guarded.h"

#include <rdma/fi_errno.h>

static bool is_running(const struct pull *pull)
{
	return pull->state != PULL_NONE && pull->state != PULL_ENDED;
}

bool bulk_is_pulling(const struct circuit *circuit)
{
	return is_running(&circuit->pulls[TO_RESPONDER]) || is_running(&circuit->pulls[TO_REQUESTER]);
}

bool bulk_is_busy(const struct circuit *circuit)
{
	return circuit->lane && (bulk_is_pulling(circuit) || circuit->loans[TO_RESPONDER].in_use ||
	                         circuit->loans[TO_REQUESTER].in_use);
}

static void say(struct circuit *circuit, enum frame_kind kind, enum way way, size_t length)
{
	struct frame *frame = circuit_is_open(circuit) ? circuit_frame(circuit) : NULL;
	if (!frame)
		return;
	frame->header.way = (uint8_t)way;
	frame->header.length = (uint32_t)length;
	circuit_put(circuit, kind, 0);
}

static void introduce_lane(struct circuit *circuit, enum way way)
{
	struct frame *frame = circuit_frame(circuit);
	if (!frame)
		return;
	frame->header.way = (uint8_t)way;
	frame->lane = circuit->lane->port->name;
	circuit_put(circuit, FRAME_PULLING, sizeof frame->lane);
}

bool bulk_prepare(struct circuit *circuit)
{
	return circuit->lane || circuit->parted ||
	       lane_take(&circuit->ofi->lanes, &circuit->wish, &circuit->lane);
}

/* A provider in software copies with no guard. */
static bool expose(struct circuit *circuit, struct iovec memory, bool to_fill)
{
	if (!circuit->lane || circuit->parted ||
	    (copies_are_guarded && !memory_probe(memory.iov_base, memory.iov_len, to_fill)))
		return false;
	zero_copy_expose(&circuit->base, true);
	return true;
}

static void give_lane_if_idle(struct circuit *circuit)
{
	if (!circuit->lane || bulk_is_pulling(circuit) || circuit->loans[TO_RESPONDER].span.mr ||
	    circuit->loans[TO_REQUESTER].span.mr)
		return;
	lane_give(&circuit->ofi->lanes, circuit->lane);
	circuit->lane = NULL;
	zero_copy_expose(&circuit->base, false);
}

static void end_loan(struct circuit *circuit, struct loan *loan)
{
	if (loan->span.mr)
		port_deregister(circuit->lane->port, &loan->span.mr);
	*loan = (struct loan){0};
}

static void end_pull(struct circuit *circuit, struct pull *pull)
{
	port_deregister(circuit->lane->port, &pull->span.mr);
	port_unmap_key(circuit->lane->port, pull->key);
	pull->state = PULL_ENDED;
}

void bulk_abort(struct circuit *circuit)
{
	if (!circuit->lane)
		return;
	port_stop(circuit->lane->port);
	bool lent[WAYS];
	for (enum way way = 0; way < WAYS; way++) {
		struct pull *pull = &circuit->pulls[way];
		if (is_running(pull)) {
			end_pull(circuit, pull);
			pull->aborted = true;
			pull->span.memory.iov_len = 0;
		}
		lent[way] = circuit->loans[way].span.mr;
		end_loan(circuit, &circuit->loans[way]);
	}
	lane_close(&circuit->ofi->lanes, circuit->lane);
	circuit->lane = NULL;
	zero_copy_expose(&circuit->base, false);
	for (enum way way = 0; way < WAYS; way++)
		if (lent[way])
			say(circuit, FRAME_WITHDRAWN, way, 0);
}

static bool overlaps(struct iovec memory, uintptr_t start, size_t length)
{
	return (uintptr_t)memory.iov_base < start + length &&
	       start < (uintptr_t)memory.iov_base + memory.iov_len;
}

void bulk_revoke(struct conn *conn, uintptr_t start, size_t length)
{
	struct circuit *circuit = circuit_of(conn);
	for (enum way way = 0; way < WAYS; way++) {
		const struct pull *pull = &circuit->pulls[way];
		if (overlaps(circuit->loans[way].span.memory, start, length) ||
		    (is_running(pull) && overlaps(pull->span.memory, start, length))) {
			bulk_abort(circuit);
			timer_start(conn->transport->loop, &circuit->timer, 0);
		}
	}
}

bool bulk_lend(struct circuit *circuit, enum way way, struct iovec memory, struct offer *offer)
{
	struct loan *loan = &circuit->loans[way];
	if (!loan->span.mr && expose(circuit, memory, false)) {
		struct port *port = circuit->lane->port;
		loan->span.memory = memory;
		if (port_register(port, memory, FI_REMOTE_READ, &loan->span.mr) == 0 &&
		    port_offer(port, loan->span, offer) == 0)
			return true;
		end_loan(circuit, loan);
	}
	give_lane_if_idle(circuit);
	return false;
}

static bool aim(struct pull *pull, struct port *port, const struct offer *offer)
{
	/* libfabric 2.6 crashes when two such ports read each other. */
	pull->lender = port_is_beside(port, &offer->lane) ? NULL : port_meet(port, &offer->lane);
	if (!pull->lender || port_register(port, pull->span.memory, FI_READ, &pull->span.mr) != 0)
		return false;
	if (port_map_key(port, offer, &pull->key) == 0)
		return true;
	port_deregister(port, &pull->span.mr);
	return false;
}

void bulk_pull(struct circuit *circuit, enum way way, struct iovec memory, const struct offer *offer)
{
	struct pull *pull = &circuit->pulls[way];
	bool wanted = memory.iov_len && !pull->withdrawn;
	*pull = (struct pull){.state = PULL_UNPOSTED, .span.memory = memory, .address = offer->address};
	if (!wanted || !expose(circuit, memory, true) || !aim(pull, circuit->lane->port, offer)) {
		*pull = (struct pull){.state = PULL_ENDED};
		give_lane_if_idle(circuit);
	} else if (pull->lender->has_met_us) {
		bulk_poll(circuit);
	} else {
		pull->state = PULL_MEETING;
		pull->announced = true;
		introduce_lane(circuit, way);
	}
}

bool bulk_finish(struct circuit *circuit, enum way way, uint32_t *length)
{
	struct pull *pull = &circuit->pulls[way];
	if (pull->state != PULL_ENDED)
		return false;
	pull->state = PULL_NONE;
	*length = (uint32_t)pull->span.memory.iov_len;
	say(circuit, pull->aborted ? FRAME_ABORTED : FRAME_PULLED, way, *length);
	return true;
}

static void meet_puller(struct circuit *circuit, const struct frame *frame)
{
	struct peer *puller = port_meet(circuit->lane->port, &frame->lane);
	if (!puller) {
		bulk_abort(circuit);
		return;
	}
	puller->has_met_us = true;
	say(circuit, FRAME_MET, frame->header.way, 0);
}

void bulk_hear(struct circuit *circuit, const struct buffer *buffer)
{
	const struct header *header = &buffer->frame.header;
	struct loan *loan = &circuit->loans[header->way];
	struct pull *pull = &circuit->pulls[header->way];
	if (header->kind == FRAME_PULLING) {
		loan->in_use = loan->span.mr;
		if (loan->in_use && buffer->payload == sizeof buffer->frame.lane)
			meet_puller(circuit, &buffer->frame);
	} else if (header->kind == FRAME_MET) {
		if (pull->state == PULL_MEETING) {
			pull->state = PULL_UNPOSTED;
			pull->lender->has_met_us = true;
		}
	} else if (header->kind == FRAME_PULLED) {
		end_loan(circuit, loan);
		give_lane_if_idle(circuit);
	} else if (header->kind == FRAME_WITHDRAWN) {
		pull->withdrawn = true;
		if (is_running(pull))
			bulk_abort(circuit);
	} else if (loan->span.mr) { /* The provider may still be answering the read that the peer has given
		                       up. */
		bulk_abort(circuit);
	}
}

static bool post(struct port *port, struct pull *pull)
{
	if (pull->state != PULL_UNPOSTED)
		return true;
	int error = port_read(port, pull->span, pull->lender, pull->address, pull->key, &pull->context);
	if (!error)
		pull->state = PULL_POSTED;
	return !error || error == -FI_EAGAIN;
}

bool bulk_poll(struct circuit *circuit)
{
	/* On shm the puller needs no help, and holds the lender's lock for the whole copy. */
	if (!circuit->lane || (circuit->lane->port->shim.shares_locks && !bulk_is_busy(circuit)))
		return false;
	struct port *port = circuit->lane->port;
	bool sound = post(port, &circuit->pulls[TO_RESPONDER]) && post(port, &circuit->pulls[TO_REQUESTER]);
	struct completion completions[MOST_COMPLETIONS];
	size_t count = port_poll(port, completions);
	for (size_t i = 0; i < count; i++) {
		sound &= !completions[i].error;
		if (sound)
			end_pull(circuit, container_of(completions[i].context, struct pull, context));
	}
	if (!sound)
		bulk_abort(circuit);
	give_lane_if_idle(circuit);

	/* The lender's provider may have to take part, and its program may be elsewhere. */
	for (enum way way = 0; way < WAYS; way++) {
		struct pull *pull = &circuit->pulls[way];
		if (is_running(pull) && !pull->announced) {
			pull->announced = true;
			say(circuit, FRAME_PULLING, way, 0);
		}
	}
	return count || !sound;
}
