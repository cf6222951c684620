/*
 * A connection's life. Not every provider has something to sleep on, so the line serves for that: an end
 * whose program does not poll says so, and its peer then rings after each batch of frames. The line also
 * brings the goodbye, and shows a death.
 */
#include "transport/ofi/circuit.h"

#include "base/log.h"
#include "base/mem/dispose.h"
#include "base/os/fd.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
	/* While the provider has work in hand, the service thread comes back after a part of the time so far.
	 */
	LEAST_PAUSE_NS = 20000,
	MOST_PAUSE_NS = 10000000,
	PAUSES_PER_WAIT = 1024,

	LEAST_TIMEOUT_MS = 4000, /* One pull shows no progress until it ends. */
	CHECKS_PER_TIMEOUT = 8,
	MOST_STRIKES = CHECKS_PER_TIMEOUT - 3, /* The first check and the first ping take two more. */
	LAST_FRAMES_MS = 1000,                 /* After a goodbye. */
	FINAL_WAIT_MS = 500,                   /* For all connections together, when the adapter closes. */
};

static struct loop *loop_of(const struct circuit *circuit)
{
	return circuit->ofi->transport.loop;
}

static void complain(struct circuit *circuit, const char *what, const char *detail)
{
	char address[INET6_ADDRSTRLEN], text[160];
	(void)snprintf(text, sizeof text, "%s%s", what, detail);
	log_error("%s: peer %s %s", circuit->ofi->transport.adapter->name,
	          address_format(&circuit->address, address), text);
	(void)snprintf(text, sizeof text, "the peer %s%s", what, detail);
	conn_explain(&circuit->base.conn, text);
}

void circuit_fail(struct circuit *circuit, DAT_DTO_COMPLETION_STATUS request,
                  DAT_DTO_COMPLETION_STATUS receive, DAT_DTO_COMPLETION_STATUS peers)
{
	circuit->peer_status = peers;
	if (circuit_is_open(circuit))
		conn_failed(&circuit->base.conn, request, receive);
	else
		conn_ended(&circuit->base.conn, CAUSE_BROKEN, NULL);
}

static void break_off(struct circuit *circuit, const char *what, const char *detail)
{
	complain(circuit, what, detail);
	circuit_fail(circuit, DAT_DTO_ERR_FLUSHED, DAT_DTO_ERR_FLUSHED, DAT_DTO_ERR_FLUSHED);
}

void circuit_violated(struct circuit *circuit)
{
	break_off(circuit, "is disconnected for breaking the protocol", "");
}

struct frame *circuit_frame(struct circuit *circuit)
{
	struct buffer *buffer = circuit->flow.next;
	if (unlikely(!buffer))
		return NULL;
	buffer->frame.header = (struct header){0};
	return &buffer->frame;
}

void circuit_put(struct circuit *circuit, enum frame_kind kind, uint32_t payload)
{
	struct inbound *in = &circuit->in;
	struct header *header = &circuit->flow.next->frame.header;
	header->kind = (uint8_t)kind;
	header->taken = in->told = in->taken;
	header->done = in->done;
	acks_note_sent(&in->acks);
	if (likely(!circuit->parted && !circuit->dead))
		flow_send(&circuit->flow, payload);
}

void circuit_acknowledge(struct circuit *circuit)
{
	if (circuit_frame(circuit))
		circuit_put(circuit, FRAME_ACK, 0);
}

/* A peer may go on polling while its service thread reads no note. Each kind then waits only once. */
static void send_notes(struct circuit *circuit)
{
	const struct flow *flow = &circuit->flow;
	while (line_flush(&circuit->line) && circuit->owed_notes) {
		uint32_t kind = (uint32_t)__builtin_ctz(circuit->owed_notes);
		circuit->owed_notes &= ~(1U << kind);
		struct note note = {kind,       flow->sent,       flow->seen,
		                    flow->mood, circuit->in.done, circuit->peer_status};
		line_send(&circuit->line, &note, sizeof note);
	}
}

void circuit_put_note(struct circuit *circuit, enum note_kind kind)
{
	circuit->rung = circuit->flow.sent;
	circuit->owed_notes |= 1U << kind;
	send_notes(circuit);
}

static void take_mood(struct circuit *circuit, uint32_t mood)
{
	if (lead_of(mood, circuit->peer_mood) > 0)
		circuit->peer_mood = mood;
}

static bool is_expecting(const struct circuit *circuit)
{
	return lead_of(circuit->expected, circuit->flow.seen) > 0;
}

/* For something that only the fabric can bring about. */
static bool is_waiting(const struct circuit *circuit)
{
	return circuit->flow.busy || circuit->flow.error || is_expecting(circuit) || bulk_is_pulling(circuit);
}

static bool is_stuck(const struct circuit *circuit)
{
	return is_waiting(circuit) && circuit->steps == circuit->checked_steps;
}

static void come_back(struct circuit *circuit)
{
	uint64_t now = now_ns();
	if (circuit->clocked_steps != circuit->steps || !circuit->clocked_ns) {
		circuit->clocked_steps = circuit->steps;
		circuit->clocked_ns = now;
	}
	uint64_t pause = (now - circuit->clocked_ns) / PAUSES_PER_WAIT;
	timer_start(loop_of(circuit), &circuit->timer,
	            now + MIN(LEAST_PAUSE_NS + pause, (uint64_t)MOST_PAUSE_NS));
}

static void check_later(struct circuit *circuit)
{
	circuit->checking = true;
	circuit->checked_steps = circuit->steps;
	uint64_t timeout_ns = MAX(circuit->ofi->transport.peer_timeout_ns, LEAST_TIMEOUT_MS * NS_PER_MS);
	timer_start(loop_of(circuit), &circuit->check, now_ns() + timeout_ns / CHECKS_PER_TIMEOUT);
}

/* Ends every turn: sees to it that both ends come back to what is left. */
static void settle(struct circuit *circuit)
{
	const struct flow *flow = &circuit->flow;
	if (unlikely(!flow->next)) {
		break_off(circuit, "is disconnected for lack of memory for frames; ",
		          "raise ulimit -l or ulimit -v");
		return;
	}
	bool dozed = circuit->mood != flow->mood && !(flow->mood & 1);
	circuit->mood = flow->mood;
	if (unlikely(flow->error) && !circuit->pinged) { /* Unless it answers, the peer has merely left. */
		circuit->pinged = true;
		circuit_put_note(circuit, NOTE_PING);
	} else if (dozed || (!(circuit->peer_mood & 1) && circuit->rung != flow->sent)) {
		circuit_put_note(circuit, NOTE_BELL);
	}
	if (!is_expecting(circuit))
		circuit->expected = flow->seen;
	if (!circuit->checking && is_waiting(circuit))
		check_later(circuit);
	if (!flow->polled && (flow->busy || is_expecting(circuit) || bulk_is_busy(circuit)))
		come_back(circuit);
}

static bool take_frame(struct circuit *circuit, struct buffer *buffer)
{
	const struct header *header = &buffer->frame.header;
	take_mood(circuit, header->mood);
	if (header->way >= WAYS || !requests_take_counts(circuit, header->taken, header->done))
		return false;
	switch (header->kind) {
	case FRAME_ACK:
		return true;
	case FRAME_PIECE:
	case FRAME_BULK:
		return pieces_admit(circuit, buffer);
	case FRAME_ANSWER:
		return requests_take_answer(circuit, buffer);
	case FRAME_OFFER:
		return requests_take_offer(circuit, buffer);
	case FRAME_PULLED:
	case FRAME_ABORTED:
		bulk_hear(circuit, buffer);
		return header->way == TO_REQUESTER ||
		       requests_take_result(circuit, TO_RESPONDER, header->length);
	case FRAME_PULLING:
	case FRAME_MET:
	case FRAME_WITHDRAWN:
		bulk_hear(circuit, buffer);
		return true;
	default:
		return false;
	}
}

static bool take_frames(struct circuit *circuit)
{
	struct flow *flow = &circuit->flow;
	bool any = !list_empty(&flow->fresh);
	while (circuit_is_open(circuit) && !list_empty(&flow->fresh)) {
		struct buffer *buffer = container_of(flow->fresh.next, struct buffer, node);
		list_remove(&buffer->node);
		list_append(&flow->spent, &buffer->node);
		if (!take_frame(circuit, buffer))
			circuit_violated(circuit);
	}
	return any;
}

/* Whether all has come that is to come from a peer that has left. */
static bool has_left(const struct circuit *circuit, bool stirring)
{
	if (circuit->parted)
		return !is_expecting(circuit) || now_ns() >= circuit->deadline_ns;
	return circuit->dead && !stirring;
}

static void follow_peer(struct circuit *circuit)
{
	const struct note *note = &circuit->last_note;
	bool whole = circuit->parted && requests_take_counts(circuit, circuit->out.taken, note->done);
	bool blames = whole && (note->status == DAT_DTO_ERR_REMOTE_ACCESS ||
	                        note->status == DAT_DTO_ERR_REMOTE_RESPONDER);
	if (circuit->parted && note->kind == NOTE_GOODBYE)
		conn_ended(&circuit->base.conn, CAUSE_DISCONNECTED, NULL);
	else
		conn_failed(&circuit->base.conn, blames ? note->status : DAT_DTO_ERR_FLUSHED,
		            DAT_DTO_ERR_FLUSHED);
}

static bool poll_source(struct source *source)
{
	struct circuit *circuit = container_of(source, struct circuit, base.conn.source);
	bool stirring = flow_poll(&circuit->flow);
	bool worked = take_frames(circuit);
	worked |= circuit_is_open(circuit) && bulk_poll(circuit);
	worked |= circuit_is_open(circuit) && pieces_serve(circuit);
	worked |= circuit_is_open(circuit) && requests_issue(circuit);
	if (circuit_is_open(circuit) && unlikely(has_left(circuit, stirring)))
		follow_peer(circuit);
	if (!circuit_is_open(circuit))
		return true;
	if (acks_are_due(&circuit->in.acks, circuit->in.taken - circuit->in.told))
		circuit_acknowledge(circuit);
	circuit->steps += worked;
	settle(circuit);
	return worked || (stirring && source->watched) || !circuit_is_open(circuit);
}

static void watch_source(struct source *source, bool on)
{
	flow_set_polled(&container_of(source, struct circuit, base.conn.source)->flow, !on);
}

/* The hub has sorted it all by then, and one poll takes what is sorted. */
static uint32_t backlog(struct source *source)
{
	(void)source;
	return 1;
}

static const struct source_ops source_ops = {.poll = poll_source,
                                             .watch = watch_source,
                                             .backlog = backlog,
                                             .watch_may_miss = true,
                                             .poll_cost = 16};

void circuit_send(struct conn *conn)
{
	struct circuit *circuit = circuit_of(conn);
	circuit->steps += requests_issue(circuit);
	acks_note_post(&circuit->in.acks);
	if (circuit_is_open(circuit) && conn->source.watched)
		poll_source(&conn->source); /* That may spare the service thread a look at the send. */
	else if (circuit_is_open(circuit))
		settle(circuit);
}

void circuit_release(struct conn *conn, enum cause cause)
{
	struct circuit *circuit = circuit_of(conn);
	bool speaks = !circuit->parted && !circuit->dead && (circuit->calling || circuit->flow.peer);
	circuit->phase = CIRCUIT_RELEASED;
	bulk_abort(circuit);
	flow_set_polled(&circuit->flow, false);
	if (speaks)
		circuit_put_note(circuit, cause == CAUSE_DISCONNECTED ? NOTE_GOODBYE : NOTE_BROKEN);
	circuit->deadline_ns = speaks ? now_ns() + conn->transport->peer_timeout_ns : 0;
	timer_start(loop_of(circuit), &circuit->timer, 0);
}

static int hear_note(struct circuit *circuit)
{
	struct note note;
	int error = line_receive(&circuit->line, &note, sizeof note);
	if (error || circuit->parted)
		return error;
	circuit->noted = true;
	circuit->clocked_ns = 0;
	circuit->expected = note.sent;
	take_mood(circuit, note.mood);
	if (note.seen == circuit->flow.sent)
		circuit->rung = note.seen;
	if (note.kind >= NOTE_GOODBYE) {
		circuit->parted = true;
		circuit->last_note = note;
		circuit->deadline_ns = now_ns() + LAST_FRAMES_MS * NS_PER_MS;
	} else if (note.kind == NOTE_PING && circuit->phase != CIRCUIT_RELEASED) {
		circuit_put_note(circuit, NOTE_PONG);
	} else if (note.kind == NOTE_PONG) {
		circuit->pinged = false;
		circuit->strikes = circuit->flow.error ? MOST_STRIKES
		                   : is_stuck(circuit) ? circuit->strikes + 1
		                                       : 0;
	}
	return 0;
}

static void hear(struct circuit *circuit)
{
	send_notes(circuit);
	int error = 0;
	for (int i = 0; i < WINDOW && !error; i++)
		error = circuit->flow.peer ? hear_note(circuit) : opening_hear_hello(circuit);
	if (!error || error == EAGAIN)
		return;
	watch_close(loop_of(circuit), &circuit->line.watch);
	circuit->dead = !circuit->parted;
	if (error == EPIPE || circuit->parted || circuit->phase == CIRCUIT_RELEASED)
		return;
	if (error == EPROTO && !circuit->flow.peer)
		complain(circuit, "has another provider of libfabric, or another version of Dapple; ",
		         "open the same adapter at both ends");
	else
		complain(circuit, "is lost: ", strerror(error));
}

static void go_on_opening(struct circuit *circuit)
{
	struct flow *flow = &circuit->flow;
	flow_poll(flow);
	if (flow->peer && opening_trade_frames(circuit)) {
		circuit->phase = CIRCUIT_OPEN;
		conn_established(&circuit->base.conn, circuit->calling ? &circuit->reply : NULL);
	} else if (has_left(circuit, false)) {
		conn_ended(&circuit->base.conn, CAUSE_BROKEN, NULL);
	} else if (flow->peer) {
		settle(circuit);
	}
}

/* It goes on sending what it has framed, until the peer hangs up. Returns whether that is over. */
static bool linger(struct circuit *circuit)
{
	if (circuit->parted || circuit->dead || now_ns() >= circuit->deadline_ns)
		return true;
	flow_poll(&circuit->flow);
	if (circuit->flow.busy)
		come_back(circuit);
	else
		timer_start(loop_of(circuit), &circuit->timer, circuit->deadline_ns);
	return false;
}

static void destroy(struct circuit *circuit)
{
	struct ofi *ofi = circuit->ofi;
	watch_close(loop_of(circuit), &circuit->line.watch);
	noise_free(circuit->line.noise);
	list_for_each (node, &circuit->in.waiting)
		list_append(&circuit->flow.spent, node);
	/* A peer that has had our goodbye hangs up too. */
	if (flow_close(&circuit->flow, circuit->dead && !circuit->deadline_ns && circuit->flow.seen))
		lanes_retire(&ofi->lanes);
	lanes_drop_wish(&ofi->lanes, &circuit->wish);
	timer_stop(loop_of(circuit), &circuit->timer);
	timer_stop(loop_of(circuit), &circuit->check);
	timer_stop(loop_of(circuit), &circuit->in.acks.timer);
	list_remove(&circuit->node);
	zero_copy_conn_destroy(&circuit->base);
	dispose(circuit);
}

static void explain_stall(struct circuit *circuit)
{
	if (circuit->flow.error)
		break_off(circuit,
		          "cannot be reached through libfabric: ", port_error_text(circuit->flow.error));
	else
		break_off(circuit, "answers over TCP, but nothing passes the fabric; ",
		          "try fi_pingpong between the two hosts");
}

static void attend(struct circuit *circuit, bool line_is_ready)
{
	struct conn *conn = &circuit->base.conn;
	conn_lock(conn);
	if (line_is_ready)
		hear(circuit);
	if (circuit->strikes >= MOST_STRIKES && circuit->phase != CIRCUIT_RELEASED && !circuit->parted)
		explain_stall(circuit);
	if (circuit->phase == CIRCUIT_OPENING)
		go_on_opening(circuit);
	else if (circuit_is_open(circuit))
		source_serve(&conn->source);
	bool finished = circuit->phase == CIRCUIT_RELEASED && linger(circuit);
	conn_unlock(conn);
	if (finished)
		destroy(circuit);
}

static void on_ready(struct watch *watch, uint32_t events)
{
	(void)events;
	attend(container_of(watch, struct circuit, line.watch), true);
}

static void on_due(struct timer *timer)
{
	attend(container_of(timer, struct circuit, timer), false);
}

/* A peer that is stopped keeps its connection, so only the time in which it answers pings counts. */
static void check_progress(struct timer *timer)
{
	struct circuit *circuit = container_of(timer, struct circuit, check);
	conn_lock(&circuit->base.conn);
	bool waiting = circuit->phase != CIRCUIT_RELEASED && is_waiting(circuit);
	if (!waiting || !is_stuck(circuit)) {
		circuit->strikes = 0;
	} else if (!circuit->pinged) {
		circuit->pinged = true;
		circuit_put_note(circuit, NOTE_PING);
	}
	circuit->checking = false;
	if (waiting)
		check_later(circuit);
	conn_unlock(&circuit->base.conn);
}

bool circuit_inherit(struct tcp_heir *heir, struct conn *old, const struct tcp_estate *estate)
{
	struct ofi *ofi = container_of(heir, struct ofi, heir);
	struct circuit *circuit = calloc(1, sizeof *circuit);
	if (!circuit)
		return false;
	struct conn *conn = &circuit->base.conn;
	conn_init(conn, &ofi->transport, &source_ops);
	conn_succeed(conn, old);
	circuit->ofi = ofi;
	circuit->line = (struct line){
		{.fd = estate->fd, .ready = on_ready}, loop_of(circuit), .noise = estate->noise};
	circuit->timer.due = on_due;
	circuit->check.due = check_progress;
	circuit->peer_status = DAT_DTO_ERR_FLUSHED;
	circuit->address = *estate->peer;
	circuit->calling = estate->reply;
	if (estate->reply)
		circuit->reply = *estate->reply;
	list_init(&circuit->in.waiting);
	list_init(&circuit->wish.node);
	circuit->wish.alarm = &circuit->timer;
	acks_start(&circuit->in.acks, &conn->source);
	list_append(&ofi->circuits, &circuit->node);

	if (flow_open(&circuit->flow, &ofi->hub, &conn->source, &circuit->timer) != 0 ||
	    watch_add(loop_of(circuit), &circuit->line.watch, EPOLLIN) != 0) {
		circuit->dead = true;
		conn_ended(conn, CAUSE_BROKEN, NULL);
		return true;
	}
	if (circuit->calling)
		opening_say_hello(circuit);
	return true;
}

void circuits_finish(struct ofi *ofi)
{
	uint64_t start = now_ns();
	for (;;) {
		uint64_t waited = now_ns() - start;
		list_for_each (node, &ofi->circuits) {
			struct circuit *circuit = container_of(node, struct circuit, node);
			if (waited >= FINAL_WAIT_MS * NS_PER_MS)
				destroy(circuit);
			else
				attend(circuit, circuit->line.watch.fd >= 0);
		}
		if (list_empty(&ofi->circuits))
			return;
		struct pollfd first = {container_of(ofi->circuits.next, struct circuit, node)->line.watch.fd,
		                       POLLIN, 0};
		struct timespec pause = timespec_of(LEAST_PAUSE_NS + waited / PAUSES_PER_WAIT);
		fair_unlock(ofi->transport.loop->lock);
		ppoll(&first, 1, &pause, NULL);
		fair_lock(ofi->transport.loop->lock);
	}
}
