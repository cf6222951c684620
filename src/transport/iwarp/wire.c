/* Moves bytes between the socket and the stream. */
#include "transport/iwarp/tcp.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/syscall.h>

enum { READS_AT_ONCE = 8 };

bool wire_prepare(struct tcp_conn *tcp)
{
	if (buffer_take(&tcp->transport->buffers, &tcp->stream.outbox.bytes))
		return true;
	stream_fail(&tcp->stream, FAULT_LOCAL, NULL);
	return false;
}

void wire_shed_buffers(struct tcp_conn *tcp)
{
	if (!tcp->inbox.end && !tcp->inbox.sealed)
		buffer_give(&tcp->transport->buffers, &tcp->inbox.bytes);
	if (!outbox_size(&tcp->stream.outbox) && !tcp->blocked)
		buffer_give(&tcp->transport->buffers, &tcp->stream.outbox.bytes);
}

/* These two give what socket_send() does. */
static ssize_t send_plain(struct tcp_conn *tcp)
{
	struct outbox *outbox = &tcp->stream.outbox;
	struct iovec pieces[OUTBOX_PIECES];
	ssize_t sent = socket_send(tcp->watch.fd, pieces, outbox_pieces(outbox, pieces));
	if (sent >= 0 || sent == -EAGAIN)
		outbox_sent(outbox, (size_t)MAX(sent, 0));
	return sent;
}

/* Encrypting is the only copy. Nothing but a stream's last words joins records that still wait. */
static ssize_t send_sealed(struct tcp_conn *tcp)
{
	struct outbox *outbox = &tcp->stream.outbox;
	uint8_t *records = outbox->bytes + SEALED_AT;
	struct iovec pieces[OUTBOX_PIECES];
	size_t end = tcp->sealed_end + records_size(outbox_size(outbox));
	if (end > BUFFER_BYTES - SEALED_AT ||
	    !records_seal(tcp->noise, pieces, outbox_pieces(outbox, pieces), records + tcp->sealed_end))
		return -ENOBUFS;
	outbox_drop(outbox);
	tcp->sealed_end = end;

	ssize_t sent = socket_send(tcp->watch.fd,
	                           &(struct iovec){records + tcp->sealed_start, end - tcp->sealed_start}, 1);
	tcp->sealed_start += (size_t)MAX(sent, 0);
	if (tcp->sealed_start == end)
		tcp->sealed_start = tcp->sealed_end = 0;
	return sent;
}

bool wire_write(struct tcp_conn *tcp)
{
	struct outbox *outbox = &tcp->stream.outbox;
	if (!outbox_size(outbox) && !tcp->sealed_end)
		return false;
	ssize_t sent = tcp->noise ? send_sealed(tcp) : send_plain(tcp);
	if (sent < 0 && sent != -EAGAIN) {
		/* What has arrived still counts, and may say why. Reading finds the end behind it. */
		tcp->send_error = (int)-sent;
		outbox_drop(outbox);
		tcp->sealed_start = tcp->sealed_end = 0;
		shutdown(tcp->watch.fd, SHUT_RDWR);
	}
	tcp->blocked = outbox_size(outbox) || tcp->sealed_end;
	return sent > 0;
}

bool wire_take(struct tcp_conn *tcp)
{
	struct inbox *inbox = &tcp->inbox;
	struct stream *stream = &tcp->stream;
	const uint8_t *bytes = inbox->bytes + inbox->start;
	size_t length = inbox->end - inbox->start;
	inbox->unseen = stream->state != STREAM_OPEN;
	size_t used = inbox->unseen ? stream_take_opening(stream, bytes, length)
	                            : stream_take(stream, bytes, length);
	inbox->start += used;
	if (inbox->start == inbox->end)
		inbox->start = inbox->end = 0;
	return used;
}

static void compact(struct inbox *inbox)
{
	memmove(inbox->bytes, inbox->bytes + inbox->start, inbox->end - inbox->start);
	inbox->end -= inbox->start;
	inbox->start = 0;
}

/* The inbox's free space, which always has room for the rest of an FPDU. */
static struct iovec inbox_room(struct inbox *inbox)
{
	if (inbox->start > COPY_BYTES - FPDU_MAX_BYTES)
		compact(inbox);
	return (struct iovec){inbox->bytes + inbox->end, COPY_BYTES - inbox->end};
}

/* EPIPE means that the reset came after the peer's FIN. */
static void take_end(struct tcp_conn *tcp, int error)
{
	if (!error && tcp->send_error != EPIPE)
		error = tcp->send_error;
	if (error == EBADMSG)
		tcp_complain(tcp, "is disconnected: its data was changed on the way");
	else if (error && error != ECONNRESET && error != EPIPE)
		tcp_complain(tcp, "is lost: %s", strerror(error));
	else
		conn_explain(&tcp->conn, "the peer went without disconnecting, as when its process dies");
	stream_take_end(&tcp->stream, !error && !tcp->inbox.end && !tcp->inbox.sealed);
}

/* Reading each payload into its place would spare a copy, but the many more calls cost as much or more. */
static ssize_t read_plain(struct tcp_conn *tcp, bool *drained)
{
	struct iovec room = inbox_room(&tcp->inbox);
	ssize_t received = socket_receive(tcp->watch.fd, room.iov_base, room.iov_len);
	*drained = received < (ssize_t)room.iov_len;
	if (received > 0) {
		tcp->inbox.end += (size_t)received;
		wire_take(tcp);
	}
	return received;
}

/*
 * The stream sees a record only once it is verified, and then at once, while that is in the cache. All whole
 * records are opened even if the stream has stopped taking, so that only the socket can hold work unseen.
 */
static bool open_records(struct tcp_conn *tcp)
{
	struct inbox *inbox = &tcp->inbox;
	uint8_t *record = inbox->bytes + SEALED_AT;
	enum stream_state state = tcp->stream.state;
	size_t size;
	for (; (size = record_size(record, inbox->sealed)) <= inbox->sealed; record += size) {
		if (!size || !record_open(tcp->noise, record, size, inbox->bytes + inbox->end))
			return false;
		inbox->sealed -= size;
		inbox->end += size - RECORD_OVERHEAD;
		if (tcp->stream.state == state && !tcp->stream.in.starved)
			wire_take(tcp);
	}
	if (inbox->sealed && record != inbox->bytes + SEALED_AT)
		memmove(inbox->bytes + SEALED_AT, record, inbox->sealed);
	return true;
}

/* A stream that is not starved leaves less than an FPDU, so the plain text has room. */
static ssize_t read_sealed(struct tcp_conn *tcp, bool *drained)
{
	struct inbox *inbox = &tcp->inbox;
	if (inbox->start)
		compact(inbox);
	if (inbox->end + COPY_BYTES > SEALED_AT)
		return -ENOBUFS;
	size_t room = COPY_BYTES - inbox->sealed;
	ssize_t received = socket_receive(tcp->watch.fd, inbox->bytes + SEALED_AT + inbox->sealed, room);
	*drained = received < (ssize_t)room;
	if (received <= 0)
		return received;
	inbox->sealed += (size_t)received;
	return open_records(tcp) ? received : -EBADMSG;
}

bool wire_read(struct tcp_conn *tcp, bool *drained)
{
	struct stream *stream = &tcp->stream;
	*drained = false;
	if (!tcp->inbox.bytes && !buffer_take(&tcp->transport->buffers, &tcp->inbox.bytes)) {
		stream_fail(stream, FAULT_LOCAL, NULL);
		return true;
	}
	enum stream_state state = stream->state;
	for (int i = 0; i < READS_AT_ONCE && !*drained && stream->state == state && !stream->in.starved;
	     i++) {
		ssize_t received = tcp->noise ? read_sealed(tcp, drained) : read_plain(tcp, drained);
		if (received == -EAGAIN)
			return i > 0;
		if (received <= 0)
			take_end(tcp, (int)-received);
	}
	return true;
}

uint32_t wire_backlog(struct source *source)
{
	/* Of two reads that both fill the inbox, one has most of it. */
	enum { LEAST_PER_CALL = READS_AT_ONCE / 2 * (COPY_BYTES - FPDU_MAX_BYTES) };
	int unread = 0;
	syscall(SYS_ioctl, container_of(source, struct tcp_conn, conn.source)->watch.fd, FIONREAD, &unread);
	return 1 + (uint32_t)unread / LEAST_PER_CALL;
}

void wire_explain(struct tcp_conn *tcp)
{
	const struct ending *ending = &tcp->stream.ending;
	unsigned code = ending->fault;
	bool in_completion = ending->request_status != DAT_DTO_ERR_FLUSHED ||
	                     ending->receive_status != DAT_DTO_ERR_FLUSHED;
	bool obvious = ending->terminated_by_peer ? in_completion && tcp->stream.extended
	                                          : in_completion || code == FAULT_LOCAL;
	if (ending->refusal)
		conn_explain_refusal(&tcp->conn, outcome_text(ending->refusal));
	else if (code == FAULT_LOCAL && !ending->terminated_by_peer)
		conn_explain(&tcp->conn, "this process is out of memory, or its own request failed");
	if (ending->unsupported)
		tcp_complain(tcp, "cannot take %s", ending->unsupported);
	else if (code && !obvious)
		tcp_complain(tcp, "%s %s",
		             ending->terminated_by_peer ? "ended the connection over" : "is disconnected for",
		             ending->refusal ? outcome_text(ending->refusal) : fault_text(ending->fault));
}
