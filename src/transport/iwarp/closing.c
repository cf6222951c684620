/*
 * What a released connection still owes its peer. A socket that is closed answers further input with a
 * reset, and drops what it has not sent. So it stays open, and its input is drained, until the peer closes.
 */
#include "base/mem/dispose.h"
#include "transport/iwarp/tcp.h"

#include <poll.h>
#include <stdlib.h>

enum { FINAL_WAIT_MS = 500 }; /* For all connections together, when the adapter closes. */

static void send_rest(struct tcp_conn *tcp)
{
	wire_write(tcp);
	if (!tcp->blocked)
		shutdown(tcp->watch.fd, SHUT_WR);
}

static bool has_last_words(struct tcp_conn *tcp)
{
	const struct stream *stream = &tcp->stream;
	bool may_speak = (tcp->phase == PHASE_OPENING || tcp->phase == PHASE_OPEN) &&
	                 stream->state != STREAM_AWAITING_RTR;
	return may_speak && !stream->ending.by_peer && !tcp->send_error && wire_prepare(tcp);
}

void tcp_release(struct conn *conn, enum cause cause)
{
	struct tcp_conn *tcp = tcp_conn_of(conn);
	if (tcp->phase == PHASE_REQUESTED)
		tcp_reject(conn, NULL);
	if (has_last_words(tcp)) {
		stream_close(&tcp->stream, cause);
		send_rest(tcp);
		tcp->phase = PHASE_CLOSING;
		tcp->deadline_ns = now_ns() + tcp->transport->timeout_ms * NS_PER_MS;
	} else {
		shutdown(tcp->watch.fd, SHUT_RDWR);
		tcp->phase = PHASE_FINISHED;
	}
	tcp_wake_at(tcp, 0);
}

void closing_step(struct tcp_conn *tcp)
{
	if (tcp->phase == PHASE_FINISHED)
		return;
	if (tcp->blocked)
		send_rest(tcp);
	if (!socket_discard(tcp->watch.fd) || now_ns() >= tcp->deadline_ns) {
		tcp->phase = PHASE_FINISHED;
		return;
	}
	buffer_give(&tcp->transport->buffers, &tcp->inbox.bytes);
	if (!tcp->blocked)
		buffer_give(&tcp->transport->buffers, &tcp->stream.outbox.bytes);
	tcp_watch(tcp, EPOLLIN | (tcp->blocked ? EPOLLOUT : 0));
	tcp_wake_at(tcp, tcp->deadline_ns);
}

/* Once the peer's kernel has all but the FIN, a reset can destroy nothing. */
static bool is_delivered(const struct tcp_conn *tcp)
{
	return tcp->phase == PHASE_FINISHED || (!tcp->blocked && unconfirmed_bytes(tcp->watch.fd) <= 1);
}

/* Frees those that are done, and lists the sockets of the others. With no list, frees all. */
static nfds_t step_all(struct tcp_transport *transport, struct pollfd *sockets)
{
	nfds_t count = 0;
	list_for_each (node, &transport->conns) {
		struct tcp_conn *tcp = container_of(node, struct tcp_conn, node);
		closing_step(tcp);
		if (!sockets || is_delivered(tcp))
			tcp_conn_free(tcp);
		else
			sockets[count++] =
				(struct pollfd){tcp->watch.fd, tcp->blocked ? POLLIN | POLLOUT : POLLIN, 0};
	}
	return count;
}

void closing_finish_all(struct tcp_transport *transport)
{
	size_t most = 1;
	list_for_each (node, &transport->conns)
		most++;
	struct pollfd *sockets = calloc(most, sizeof *sockets);
	uint64_t deadline_ns = now_ns() + FINAL_WAIT_MS * NS_PER_MS;
	for (;;) {
		nfds_t count = step_all(transport, sockets);
		uint64_t now = now_ns();
		if (!count || now >= deadline_ns)
			break;
		struct timespec left = timespec_of(deadline_ns - now);
		without_lock (transport->transport.loop)
			ppoll(sockets, count, &left, NULL);
	}
	dispose(sockets);
	step_all(transport, NULL);
}
