/* From dialing, or from a Request that is in, to an open stream. */
#include "transport/iwarp/tcp.h"

#include <errno.h>

/*
 * A responder that knows only revision 1 hangs up on revision 2. So does Dapple on a caller that was too
 * slow with its Request, which must not lose the extension by that.
 */
enum { DIALS_WITH_REVISION_2 = 2 };

/* siw overlooks an RTR that comes too soon after its Reply, until more bytes follow. */
enum { NUDGES = 5, LAST_NUDGE_MS = 2048 };

static bool wants_crc(const struct tcp_conn *tcp)
{
	return tcp->local ? tcp->transport->crc_within_host : tcp->transport->crc_between_hosts;
}

static enum cause cause_of(int error)
{
	switch (error) {
	case ECONNREFUSED:
		return CAUSE_NO_LISTENER;
	case ECONNRESET:
	case EPIPE:
	case EPROTO:
		return CAUSE_REFUSED;
	default:
		return CAUSE_UNREACHABLE;
	}
}

static int send_request(struct tcp_conn *tcp)
{
	int error = socket_send_startup(tcp->watch.fd, &tcp->request);
	tcp->phase = error ? PHASE_DIALING : PHASE_AWAITING_REPLY;
	tcp_watch(tcp, error ? EPOLLOUT : EPOLLIN);
	return error == EAGAIN ? 0 : error;
}

static int dial(struct tcp_conn *tcp)
{
	if (++tcp->dials > DIALS_WITH_REVISION_2)
		startup_downgrade(&tcp->request);
	tcp->reader.length = 0;
	/* Only the loopback device leads to some of the host's own addresses. */
	const char *interface = tcp->local ? "" : tcp->transport->interface;
	int fd = socket_connect(interface, &tcp->peer, tcp->port, tcp->transport->timeout_ms);
	int error = fd < 0 ? errno : tcp_attach(tcp, fd, EPOLLIN);
	return error ? error : send_request(tcp);
}

static bool is_shortage(int error)
{
	return error == EMFILE || error == ENFILE || error == ENOMEM || error == ENOBUFS || error == ENOSPC;
}

int tcp_connect(struct transport *transport, const struct conn_request *request,
                const DAT_EP_ATTR *attributes, struct conn **conn)
{
	struct tcp_conn *tcp = tcp_conn_new(tcp_transport_of(transport), &request->address);
	if (!tcp)
		return ENOMEM;
	tcp->port = port_of_qualifier(request->qualifier);
	tcp->usual_reads = (uint32_t)attributes->max_rdma_read_out;
	startup_request(&tcp->request, request, wants_crc(tcp));
	int error = dial(tcp);
	if (!error) {
		*conn = &tcp->conn;
		return 0;
	}
	tcp_conn_free(tcp);
	if (is_shortage(error))
		return error;
	return cause_of(error) == CAUSE_UNREACHABLE ? EHOSTUNREACH : ECONNREFUSED;
}

static bool begin_stream(struct tcp_conn *tcp, const struct startup *ours, const struct startup *theirs)
{
	stream_init(&tcp->stream, &tcp->conn, startup_terms(ours, theirs, tcp->usual_reads),
	            socket_segment_size(tcp->watch.fd), tcp->transport->timeout_ms);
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
			startup_decode(tcp->reader.frame, &reply);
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

static void take_reply(struct tcp_conn *tcp, struct startup *reply)
{
	if (reply->kind != STARTUP_REPLY) {
		/* Dialing a free port of this host, TCP can pick that very port and connect it to itself. */
		conn_ended(&tcp->conn, CAUSE_NO_LISTENER, NULL);
	} else if (reply->rejected) {
		enum cause cause = startup_rejection(reply);
		conn_ended(&tcp->conn, cause, cause == CAUSE_REJECTED ? &reply->private_data : NULL);
	} else {
		if (begin_stream(tcp, &tcp->request, reply))
			stream_initiate(&tcp->stream, reply);
		if (tcp->stream.rtr == RTR_WRITE) {
			tcp->nudges = NUDGES;
			nudge_later(tcp);
		}
		continue_opening(tcp);
	}
}

static void fail_to_connect(struct tcp_conn *tcp, int error)
{
	bool hung_up = (error == EPIPE || error == ECONNRESET) && !tcp->reader.length;
	if (hung_up && tcp->request.revision == 2) {
		error = dial(tcp);
		if (!error)
			return;
	} else if (hung_up && tcp->request.kind == STARTUP_DATAGRAM_REQUEST) {
		tcp_complain(tcp, "hangs up on a UD endpoint: that needs Dapple at both ends");
	} else if (error == EPROTO) {
		tcp_complain(tcp, "does not speak iWARP on port %u: check the qualifier", tcp->port);
	}
	conn_ended(&tcp->conn, cause_of(error), NULL);
}

static int receive_reply(struct tcp_conn *tcp)
{
	struct startup reply;
	int error = socket_receive_startup(tcp->watch.fd, &tcp->reader, &reply);
	if (!error)
		take_reply(tcp, &reply);
	return error == EAGAIN ? 0 : error;
}

void handshake_step(struct tcp_conn *tcp)
{
	if (tcp->phase == PHASE_REQUESTED) {
		conn_ended(&tcp->conn, CAUSE_BROKEN, NULL); /* Only its hanging up is watched. */
	} else if (tcp->phase == PHASE_OPENING) {
		wire_read(tcp, &(bool){false});
		continue_opening(tcp);
	} else {
		int error = tcp->phase == PHASE_DIALING ? send_request(tcp) : receive_reply(tcp);
		if (error)
			fail_to_connect(tcp, error);
	}
}

void tcp_accept(struct conn *conn, const struct private_data *reply, const DAT_EP_ATTR *attributes)
{
	struct tcp_conn *tcp = tcp_conn_of(conn);
	struct startup answer;
	startup_accept(&answer, &tcp->request, reply, wants_crc(tcp));
	tcp->usual_reads = (uint32_t)attributes->max_rdma_read_out;
	if (socket_send_startup(tcp->watch.fd, &answer) != 0) {
		conn_ended(conn, CAUSE_BROKEN, NULL);
		return;
	}
	if (begin_stream(tcp, &answer, &tcp->request))
		stream_respond(&tcp->stream);
	continue_opening(tcp);
}

void tcp_reject(struct conn *conn, const struct private_data *reply)
{
	struct tcp_conn *tcp = tcp_conn_of(conn);
	struct startup answer;
	startup_reject(&answer, &tcp->request, reply);
	socket_send_startup(tcp->watch.fd, &answer);
	tcp->phase = PHASE_FINISHED;
}
