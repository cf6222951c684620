/* From a Request or a Reply that is in, to an open stream. */
#include "base/mem/dispose.h"
#include "transport/iwarp/iwarp.h"
#include "transport/iwarp/tcp.h"

/* siw overlooks an RTR that comes too soon after its Reply, until more bytes follow. */
enum { NUDGES = 5, LAST_NUDGE_MS = 2048 };

static bool begin_stream(struct tcp_conn *tcp, const struct startup *ours, const struct startup *theirs)
{
	stream_init(&tcp->stream, &tcp->conn, startup_terms(ours, theirs, conn_max_reads(&tcp->conn)),
	            socket_segment_size(tcp->watch.fd), tcp->transport->timeout_ms);
	tcp->stream.outbox.sealed = tcp->noise;
	tcp->phase = PHASE_OPENING;
	tcp_watch(tcp, EPOLLIN);
	return wire_prepare(tcp);
}

/* The peer hears from us before the program hears of the connection, which it might end at once. */
static void continue_opening(struct tcp_conn *tcp)
{
	if (tcp->stream.state != STREAM_ENDED)
		wire_write(tcp);
	if (tcp->stream.state == STREAM_OPEN) {
		struct startup reply;
		if (tcp->dials)
			startup_decode(tcp->startups->reader.frame, &reply);
		dispose(tcp->startups);
		tcp->startups = NULL;
		pump_start(tcp, tcp->dials ? &reply.private_data : NULL);
	} else if (tcp->stream.state == STREAM_ENDED) {
		wire_explain(tcp);
		conn_ended(&tcp->conn, CAUSE_BROKEN, NULL);
	}
}

static void nudge_later(struct tcp_conn *tcp)
{
	tcp_wake_at(tcp, now_ns() + (LAST_NUDGE_MS * NS_PER_MS >> 2 * (tcp->nudges - 1)));
}

void handshake_nudge(struct tcp_conn *tcp)
{
	if (!tcp->nudges || tcp->stream.in.heard || !wire_prepare(tcp))
		return;
	stream_nudge(&tcp->stream);
	if (--tcp->nudges)
		nudge_later(tcp);
}

static void hand_over(struct tcp_conn *tcp, const struct private_data *reply)
{
	struct tcp_heir *heir = tcp->transport->heir;
	watch_remove(tcp->transport->transport.loop, &tcp->watch);
	tcp->phase = PHASE_FINISHED;
	if (!heir->inherit(heir, &tcp->conn,
	                   &(struct tcp_estate){tcp->watch.fd, tcp->noise, &tcp->peer, reply})) {
		conn_ended(&tcp->conn, CAUSE_BROKEN, NULL);
		return;
	}
	tcp->watch.fd = -1;
	tcp->noise = NULL;
	tcp_wake_at(tcp, 0);
}

void handshake_take_reply(struct tcp_conn *tcp, const struct startup *reply)
{
	if (tcp->transport->heir) {
		hand_over(tcp, &reply->private_data);
		return;
	}
	if (tcp->startups->request.downgraded && reply->enhanced)
		startup_undo_downgrade(&tcp->startups->request);
	if (begin_stream(tcp, &tcp->startups->request, reply))
		stream_initiate(&tcp->stream, reply);
	if (tcp->stream.rtr == RTR_WRITE) {
		tcp->nudges = NUDGES;
		nudge_later(tcp);
	}
	continue_opening(tcp);
}

void handshake_step(struct tcp_conn *tcp)
{
	if (tcp->phase == PHASE_REQUESTED) {
		conn_ended(&tcp->conn, CAUSE_BROKEN, NULL); /* Only its hanging up is watched. */
	} else {
		wire_read(tcp, &(bool){false});
		continue_opening(tcp);
	}
}

void tcp_accept(struct conn *conn, const struct private_data *reply)
{
	struct tcp_conn *tcp = tcp_conn_of(conn);
	struct startup answer;
	startup_accept(&answer, &tcp->startups->request, reply, tcp_wants_crc(tcp));
	if (socket_send_startup(tcp->watch.fd, tcp->noise, &answer, tcp_own(tcp->transport)) != 0) {
		conn_ended(conn, CAUSE_BROKEN, NULL);
		return;
	}
	if (tcp->transport->heir) {
		hand_over(tcp, NULL);
		return;
	}
	if (begin_stream(tcp, &answer, &tcp->startups->request))
		stream_respond(&tcp->stream);
	continue_opening(tcp);
}

void tcp_reject(struct conn *conn, const struct private_data *reply)
{
	struct tcp_conn *tcp = tcp_conn_of(conn);
	struct startup answer;
	startup_reject(&answer, &tcp->startups->request, reply);
	socket_send_startup(tcp->watch.fd, tcp->noise, &answer, tcp_own(tcp->transport));
	tcp->phase = PHASE_FINISHED;
}
