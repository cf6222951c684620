/* Drives an open connection: when to read and to write, how long to wait, and what to watch. */
#include "base/mem/dispose.h"
#include "transport/iwarp/tcp.h"

#include <sys/param.h>

/* Heuristics: docs/internals/heuristics.md has the gain of each. */
enum {
	/* While the program polls, small things wait a little to share a system call. */
	GATHER_BYTES = 2048,
	GATHER_US = 20,
	GATHER_STREAK = 16,
	BATCH_BYTES = 256 * 1024, /* One filling of the outbox holds it, with CRC too. */
	BATCH_REQUESTS = 24,
	STREAM_GAP_US = 200,

	LONG_WRITE_BYTES = 16 * 1024,
	PROMPT_US = 20,
	REPLY_US = 2,

	/* How long a send that finds no receive holds up what is behind it. */
	PATIENCE_US = 10000,
	PATIENCE_WHILE_AWAITING_US = 200,

	/* An initiator that sent no RTR may be waiting for us. By then it has surely read the Reply. */
	HOLD_MS = 500,
};

static void start_checking(struct tcp_conn *tcp)
{
	tcp->checking = true;
	timer_start(tcp->transport->transport.loop, &tcp->check,
	            liveness_plan(&tcp->liveness, tcp->stream.timeout_ms));
}

static bool flush(struct tcp_conn *tcp)
{
	bool moved = wire_write(tcp);
	acks_note_sent(&tcp->acks);
	if (!tcp->blocked && !tcp->send_error && !tcp->stream.extended)
		stream_flushed(&tcp->stream);
	if (!tcp->checking) {
		tcp->liveness = (struct liveness){0};
		start_checking(tcp);
	}
	return moved;
}

static bool fill(struct tcp_conn *tcp)
{
	if (tcp->blocked || tcp->send_error || !wire_prepare(tcp))
		return false;
	stream_fill(&tcp->stream);
	tcp->batched_bytes = 0;
	return true;
}

static bool transmit(struct tcp_conn *tcp)
{
	bool moved = tcp->blocked && flush(tcp);
	return (fill(tcp) && flush(tcp)) || moved;
}

/* Only while the program polls: a burst of posts waits for its end, and an acknowledgement for a reply. */
static bool output_is_due(struct tcp_conn *tcp)
{
	struct stream *stream = &tcp->stream;
	bool watched = tcp->conn.source.watched, bursting = tcp->posted;
	tcp->posted = false;
	if (tcp->blocked || stream_has_output(stream))
		return true;
	if (outbox_size(&stream->outbox))
		return watched || !bursting || now_ns() - tcp->gathering_ns >= GATHER_US * NS_PER_US;
	return acks_are_due(&tcp->acks, stream_unacknowledged(stream));
}

/*
 * Waiting spares Dapple a resend, but our own completions and the peer's goodbye wait too. A standard
 * peer cannot resend, so it gets as long as there is.
 */
static uint64_t starvation_deadline(const struct tcp_conn *tcp)
{
	const struct stream *stream = &tcp->stream;
	if (!stream->extended && !tcp->reset)
		return tcp->starved_ns + stream->timeout_ms * NS_PER_MS;
	bool awaiting = conn_issued(&tcp->conn) || stream->out.stopped;
	return tcp->starved_ns + (awaiting ? PATIENCE_WHILE_AWAITING_US : PATIENCE_US) * NS_PER_US;
}

/* See rest_after_answer(). */
static bool read_unless_resting(struct tcp_conn *tcp)
{
	if (tcp->rest_until_ns && !tcp->conn.source.watched && now_ns() < tcp->rest_until_ns)
		return false;
	tcp->rest_until_ns = 0;
	bool drained, worked = wire_read(tcp, &drained);
	if (worked && drained)
		tcp->heard_ns = now_ns();
	return worked;
}

static bool receive(struct tcp_conn *tcp)
{
	struct stream *stream = &tcp->stream;
	uint32_t done = stream->in.done;
	bool worked = (stream->in.starved || tcp->inbox.unseen) && wire_take(tcp);
	if (!worked && stream->in.starved && tcp->starved_ns && now_ns() >= starvation_deadline(tcp)) {
		stream_refuse(stream, tcp->inbox.bytes + tcp->inbox.start);
		worked = stream->state != STREAM_OPEN || wire_take(tcp);
	}
	if (!stream->in.starved && stream->state == STREAM_OPEN)
		worked |= read_unless_resting(tcp);
	if (stream->in.done != done)
		acks_note_request(&tcp->acks);
	if (!stream->in.starved)
		tcp->starved_ns = 0;
	else if (worked || !tcp->starved_ns)
		tcp->starved_ns = now_ns();
	return worked;
}

/* Has the service thread woken for all that could come next. */
static void keep_watch(struct tcp_conn *tcp)
{
	struct stream *stream = &tcp->stream;
	bool output = !tcp->send_error && (tcp->blocked || stream_has_output(stream));
	tcp_watch(tcp, (stream->in.starved ? 0 : EPOLLIN) | (output ? EPOLLOUT : 0));
	if (stream->in.starved && tcp->deadline_ns != starvation_deadline(tcp)) {
		tcp->deadline_ns = starvation_deadline(tcp);
		tcp_wake_at(tcp, tcp->deadline_ns);
	}
	wire_shed_buffers(tcp);
	dispose(stream_shed_allocation(stream));
}

/* Returns whether the connection has ended. */
static bool settle(struct tcp_conn *tcp)
{
	const struct ending *ending = &tcp->stream.ending;
	if (likely(tcp->stream.state == STREAM_OPEN)) {
		if (tcp->conn.source.watched)
			keep_watch(tcp);
		else
			tcp_watch(tcp, 0); /* The core may have called it watched for a single poll. */
		return false;
	}
	wire_explain(tcp);
	if (ending->cause == CAUSE_BROKEN)
		conn_failed(&tcp->conn, ending->request_status, ending->receive_status);
	else
		conn_ended(&tcp->conn, ending->cause, NULL);
	return true;
}

static bool poll_source(struct source *source)
{
	struct tcp_conn *tcp = container_of(source, struct tcp_conn, conn.source);
	bool worked = receive(tcp);
	bool asked = worked && tcp->acks.asked_ns;
	if (tcp->stream.state == STREAM_OPEN && output_is_due(tcp)) {
		worked |= transmit(tcp);
		if (asked)
			tcp->acks.asked_ns = now_ns(); /* The program could not have replied before. */
	}
	return settle(tcp) || worked;
}

/* The poll that follows a start sets the watch. */
static void watch_source(struct source *source, bool on)
{
	if (!on)
		tcp_watch(container_of(source, struct tcp_conn, conn.source), 0);
}

const struct source_ops pump_ops = {
	.poll = poll_source, .watch = watch_source, .backlog = wire_backlog, .poll_cost = 128};

/*
 * Only a stream is gathered. After a few posts the program may stop polling and tell its peer by another
 * way, trusting that they have left, as they would from a card.
 */
static bool is_streaming(struct tcp_conn *tcp)
{
	if (conn_issued(&tcp->conn)) {
		tcp->streak = MIN(tcp->streak + 1, 2 * GATHER_STREAK);
		return tcp->streak > GATHER_STREAK;
	}
	/* One acknowledgement may complete all of a stream's requests, without ending it. */
	bool goes_on =
		tcp->streak > GATHER_STREAK && now_ns() - tcp->gathering_ns < STREAM_GAP_US * NS_PER_US;
	tcp->streak = goes_on ? GATHER_STREAK : 0;
	return false;
}

/* Longer requests are gathered before they are framed, since the outbox can borrow for one call only. */
static bool joins_batch(struct tcp_conn *tcp)
{
	uint32_t length = conn_newest_request(&tcp->conn)->length;
	if (!tcp->batched_bytes && length < GATHER_BYTES / GATHER_STREAK)
		return false;
	if (!tcp->batched_bytes)
		tcp->gathering_ns = now_ns();
	tcp->batched_bytes += MAX(length, BATCH_BYTES / BATCH_REQUESTS);
	return tcp->batched_bytes < BATCH_BYTES;
}

/* No reply can follow a prompt answer at once, and on a shared core a look for one holds up the peer. */
static void rest_after_answer(struct tcp_conn *tcp)
{
	uint64_t now = now_ns();
	if (now - tcp->heard_ns < PROMPT_US * NS_PER_US)
		tcp->rest_until_ns = now + REPLY_US * NS_PER_US;
}

void pump_send(struct conn *conn)
{
	struct tcp_conn *tcp = tcp_conn_of(conn);
	const struct outbox *outbox = &tcp->stream.outbox;
	bool streaming = is_streaming(tcp), first = !outbox_size(outbox);
	acks_note_post(&tcp->acks);
	if (streaming && !conn->source.watched && joins_batch(tcp))
		return;
	bool took_long = false;
	if (fill(tcp)) {
		tcp->posted = true;
		took_long = outbox_size(outbox) >= LONG_WRITE_BYTES;
		if (!streaming || conn->source.watched || outbox->loan_count ||
		    outbox_size(outbox) >= GATHER_BYTES)
			flush(tcp);
		else if (first)
			tcp->gathering_ns = now_ns();
	}
	if (!streaming)
		rest_after_answer(tcp);
	if (!settle(tcp) && took_long)
		source_keep_lease(&conn->source);
}

void pump_send_batch(struct conn *conn)
{
	struct tcp_conn *tcp = tcp_conn_of(conn);
	if (tcp->batched_bytes)
		transmit(tcp);
}

void pump_start(struct tcp_conn *tcp, const struct private_data *reply)
{
	const struct stream *stream = &tcp->stream;
	tcp->phase = PHASE_OPEN;
	acks_start(&tcp->acks, &tcp->conn.source);
	if (tcp->local)
		socket_expect_no_congestion(tcp->watch.fd);
	liveness_open(tcp->watch.fd, tcp->transport->timeout_ms, stream->timeout_ms);
	if (stream->out.held)
		tcp_wake_at(tcp, now_ns() + HOLD_MS * NS_PER_MS);
	start_checking(tcp);
	conn_established(&tcp->conn, reply);
}

void pump_timer(struct tcp_conn *tcp)
{
	tcp->stream.out.held = false;
	source_serve(&tcp->conn.source);
}

void pump_check_peer(struct timer *timer)
{
	struct tcp_conn *tcp = container_of(timer, struct tcp_conn, check);
	struct stream *stream = &tcp->stream;
	conn_lock(&tcp->conn);
	enum verdict verdict = tcp->phase == PHASE_OPEN ? liveness_check(&tcp->liveness, tcp->watch.fd,
	                                                                 stream->timeout_ms, stream->extended)
	                                                : PEER_IDLE;
	tcp->checking = false;
	if (verdict == PEER_BUSY) {
		start_checking(tcp);
	} else if (verdict == PEER_SILENT) {
		tcp_complain(tcp, "is lost: no answer within DAPPLE_PEER_TIMEOUT_MS");
		stream_take_end(stream, false);
		settle(tcp);
	}
	conn_unlock(&tcp->conn);
}
