/*
 * Large transfers. The end that has the bytes lends them, and the other pulls them with the fabric's read. A
 * pull never holds the tail, and may fall short for any reason: frames then carry the rest, and find any
 * fault.
 */
#include "transport/ofi/circuit.h"

#include "base/mem/guarded.h"

#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

static bool is_running(const struct pull *pull)
{
	return pull->state == PULL_UNPOSTED || pull->state == PULL_POSTED;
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

/* A provider in software copies with no guard. */
static bool take_lane(struct circuit *circuit, struct iovec memory, bool to_fill)
{
	if (circuit->parted ||
	    (copies_are_guarded && !memory_probe(memory.iov_base, memory.iov_len, to_fill)))
		return false;
	circuit->lane = circuit->lane ?: lane_take(&circuit->ofi->lanes);
	zero_copy_expose(&circuit->base, circuit->lane);
	return circuit->lane;
}

static void give_lane_if_idle(struct circuit *circuit)
{
	if (!circuit->lane || bulk_is_pulling(circuit) || circuit->loans[TO_RESPONDER].mr ||
	    circuit->loans[TO_REQUESTER].mr)
		return;
	lane_give(&circuit->ofi->lanes, circuit->lane);
	circuit->lane = NULL;
	zero_copy_expose(&circuit->base, false);
}

static void end_loan(struct loan *loan)
{
	port_deregister(&loan->mr);
	*loan = (struct loan){0};
}

static void end_pull(struct circuit *circuit, struct pull *pull)
{
	port_deregister(&pull->mr);
	port_unmap_key(&circuit->lane->port, pull->key);
	pull->state = PULL_ENDED;
}

void bulk_abort(struct circuit *circuit)
{
	if (!circuit->lane)
		return;
	IN_LIBFABRIC();
	port_stop(&circuit->lane->port);
	bool lent[WAYS];
	for (enum way way = 0; way < WAYS; way++) {
		struct pull *pull = &circuit->pulls[way];
		if (is_running(pull)) {
			end_pull(circuit, pull);
			pull->aborted = true;
			pull->memory.iov_len = 0;
		}
		lent[way] = circuit->loans[way].mr;
		end_loan(&circuit->loans[way]);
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
		if (overlaps(circuit->loans[way].memory, start, length) ||
		    (is_running(pull) && overlaps(pull->memory, start, length))) {
			bulk_abort(circuit);
			timer_start(conn->transport->loop, &circuit->timer, 0);
		}
	}
}

bool bulk_lend(struct circuit *circuit, enum way way, struct iovec memory, struct offer *offer)
{
	IN_LIBFABRIC();
	struct loan *loan = &circuit->loans[way];
	if (loan->mr || !take_lane(circuit, memory, false))
		return false;
	struct port *port = &circuit->lane->port;
	loan->memory = memory;
	if (port_register(port, memory, FI_REMOTE_READ, &loan->mr) == 0 &&
	    port_offer(port, loan->mr, memory, offer) == 0)
		return true;
	end_loan(loan);
	give_lane_if_idle(circuit);
	return false;
}

static bool prepare(struct pull *pull, struct port *port, const struct offer *offer)
{
	const struct peer *lender = port_meet(port, &offer->lane);
	if (!lender || port_register(port, pull->memory, FI_READ, &pull->mr) != 0)
		return false;
	pull->lender = lender->address;
	if (port_map_key(port, offer, &pull->key) == 0)
		return true;
	port_deregister(&pull->mr);
	return false;
}

void bulk_pull(struct circuit *circuit, enum way way, struct iovec memory, const struct offer *offer)
{
	IN_LIBFABRIC();
	struct pull *pull = &circuit->pulls[way];
	bool wanted = memory.iov_len && !pull->withdrawn;
	*pull = (struct pull){.state = PULL_UNPOSTED, .memory = memory, .address = offer->address};
	if (wanted && take_lane(circuit, memory, true) && prepare(pull, &circuit->lane->port, offer)) {
		bulk_poll(circuit);
		return;
	}
	*pull = (struct pull){.state = PULL_ENDED};
	give_lane_if_idle(circuit);
}

bool bulk_finish(struct circuit *circuit, enum way way, uint32_t *length)
{
	struct pull *pull = &circuit->pulls[way];
	if (pull->state != PULL_ENDED)
		return false;
	pull->state = PULL_NONE;
	*length = (uint32_t)pull->memory.iov_len;
	say(circuit, pull->aborted ? FRAME_ABORTED : FRAME_PULLED, way, *length);
	return true;
}

void bulk_hear(struct circuit *circuit, const struct header *header)
{
	IN_LIBFABRIC();
	struct loan *loan = &circuit->loans[header->way];
	struct pull *pull = &circuit->pulls[header->way];
	if (header->kind == FRAME_PULLING) {
		loan->in_use = loan->mr;
	} else if (header->kind == FRAME_PULLED) {
		end_loan(loan);
		give_lane_if_idle(circuit);
	} else if (header->kind == FRAME_WITHDRAWN) {
		pull->withdrawn = true;
		if (is_running(pull))
			bulk_abort(circuit);
	} else if (loan->mr) { /* The provider may still be answering the read that the peer has given up. */
		bulk_abort(circuit);
	}
}

static bool post(struct port *port, struct pull *pull)
{
	if (pull->state != PULL_UNPOSTED)
		return true;
	ssize_t error =
		fi_read(port->ep, pull->memory.iov_base, pull->memory.iov_len, descriptor_of(pull->mr),
	                pull->lender, pull->address, pull->key, &pull->context);
	if (!error)
		pull->state = PULL_POSTED;
	return !error || error == -FI_EAGAIN;
}

bool bulk_poll(struct circuit *circuit)
{
	if (!circuit->lane)
		return false;
	IN_LIBFABRIC();
	struct port *port = &circuit->lane->port;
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
