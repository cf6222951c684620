/* What arrives on an open stream. Each segment is checked whole, placed as its bytes come, then ended. */
#include "base/mem/copy.h"
#include "transport/iwarp/stream.h"

#include <stdlib.h>
#include <sys/param.h>

/*
 * A request of the peer cannot be carried out. Dapple blames its oldest unanswered request, so the reads
 * before this one are answered first.
 */
static void fail_request(struct stream *stream, enum fault fault, const uint8_t *culprit)
{
	stream->in.sink = SINK_NOWHERE;
	stream->in.discarding = true;
	stream_fail(stream, fault, culprit);
	if (stream->extended && stream->responses.count) {
		stream->ending.pending = true;
		stream->state = STREAM_OPEN;
	}
}

static void fail_receive(struct stream *stream, DAT_DTO_COMPLETION_STATUS status, const uint8_t *culprit)
{
	stream->ending.receive_status = status;
	fail_request(stream,
	             status == DAT_DTO_ERR_LOCAL_LENGTH     ? FAULT_TOO_LONG
	             : status == DAT_DTO_ERR_LOCAL_MM_ERROR ? FAULT_CANNOT_INVALIDATE
	                                                    : FAULT_BAD_RECEIVE,
	             culprit);
}

static void fail_own_request(struct stream *stream)
{
	stream->ending.request_status = DAT_DTO_ERR_LOCAL_PROTECTION;
	stream_fail(stream, FAULT_LOCAL, NULL);
}

static const struct work *need_receive(struct stream *stream)
{
	const struct work *receive = conn_receive(stream->conn);
	stream->in.starved = !receive;
	return receive;
}

/* Where the next bytes of the current Write go. NULL if they may not, which fails the request. */
static void *write_target(struct stream *stream, uint32_t length, const uint8_t *culprit)
{
	const struct segment *segment = &stream->in.segment;
	void *memory = NULL;
	enum access access =
		conn_access(stream->conn, OP_WRITE, segment->key, segment->offset, length, &memory);
	if (access == ACCESS_GRANTED)
		return memory;
	fail_request(stream, fault_of_access(access, OP_WRITE), culprit);
	return NULL;
}

static void begin_write(struct stream *stream, const uint8_t *fpdu)
{
	struct inbound *in = &stream->in;
	uint32_t known_length =
		in->write_announced ? MAX(in->write_length, in->segment.length) : in->segment.length;
	in->write_announced = false;
	in->in_write = !in->segment.last;
	in->written += in->segment.length;
	if (in->discarding)
		return;
	in->sink = SINK_MEMORY;
	if (known_length)
		write_target(stream, known_length, fpdu);
}

static bool invalidates(enum opcode opcode)
{
	return opcode == OPCODE_SEND_INVALIDATE || opcode == OPCODE_SEND_SOLICITED_INVALIDATE;
}

static void begin_send(struct stream *stream, const uint8_t *fpdu)
{
	struct inbound *in = &stream->in;
	if (!in->discarding) {
		const struct work *receive = need_receive(stream);
		if (!receive)
			return;
		in->sink = SINK_RECEIVE;
		if (in->segment.offset + in->segment.length > receive->length)
			fail_receive(stream, DAT_DTO_ERR_LOCAL_LENGTH, fpdu);
		else if (in->segment.last && invalidates(in->segment.opcode) &&
		         !conn_invalidate(stream->conn, in->segment.key))
			fail_receive(stream, DAT_DTO_ERR_LOCAL_MM_ERROR, fpdu);
	}
	in->in_send = !in->segment.last;
	in->send_offset = in->segment.last ? 0 : in->send_offset + in->segment.length;
}

static enum fault take_immediate(struct stream *stream, const uint8_t *payload)
{
	struct inbound *in = &stream->in;
	if (!in->segment.last || in->segment.length != IMMEDIATE_BYTES || in->in_send)
		return FAULT_MALFORMED;
	if (in->discarding)
		return FAULT_NONE;
	if (!in->immediate_due)
		return FAULT_OPCODE;
	if (in->in_write || in->written != in->write_length)
		return FAULT_MALFORMED;
	if (!need_receive(stream))
		return FAULT_NONE;
	struct arrival arrival = {
		.length = in->write_length,
		.immediate = get32(payload),
		.has_immediate = true,
		.solicited = in->segment.opcode == OPCODE_IMMEDIATE_SOLICITED,
	};
	conn_complete_receive(stream->conn, arrival);
	in->immediate_due = false;
	in->done++;
	return FAULT_NONE;
}

static enum fault take_query(struct stream *stream, const uint8_t *fpdu)
{
	struct responses *responses = &stream->responses;
	struct query query;
	enum fault fault = query_decode(&stream->in.segment, fpdu + UNTAGGED_HEADER_BYTES, &query);
	if (fault || stream->in.discarding)
		return fault;
	if (responses->count == MAX_READS)
		return FAULT_MALFORMED;
	if (!responses->ring && !(responses->ring = malloc(MAX_READS * sizeof *responses->ring)))
		return FAULT_LOCAL;

	void *memory;
	enum access access =
		conn_access(stream->conn, query.op, query.key, query.address, query.length, &memory);
	if (access != ACCESS_GRANTED) {
		fail_request(stream, fault_of_access(access, query.op), fpdu);
		return FAULT_NONE;
	}
	if (query.op != OP_READ)
		query.operand = apply_atomic(query.op, memory, query.operand, query.compare);
	responses->ring[(responses->first + responses->count++) % MAX_READS] =
		(struct response){query, stream->in.done++};
	return FAULT_NONE;
}

/* The request that the next response belongs to, if one awaits it. */
static const struct work *awaited(struct stream *stream)
{
	stream_flushed(stream); /* Whatever went before it has evidently arrived. */
	return conn_issued(stream->conn) ? conn_request(stream->conn, 0) : NULL;
}

static void complete_query(struct stream *stream)
{
	stream->out.reads--;
	stream_complete(stream);
	if (!outbox_size(&stream->outbox))
		stream_flushed(stream); /* Those behind it may have waited for nothing else. */
}

static enum fault begin_read_response(struct stream *stream)
{
	struct inbound *in = &stream->in;
	const struct segment *segment = &in->segment;
	if (stream->out.rtr_unanswered) {
		stream->out.rtr_unanswered = false;
		stream->out.reads--;
		stream->out.completed++;
		return segment->last && !segment->length ? FAULT_NONE : FAULT_SINK_RANGE;
	}
	const struct work *read = awaited(stream);
	if (!read || read->op != OP_READ)
		return FAULT_OPCODE;
	if (segment->length && segment->key != UNCHECKED_KEY)
		return FAULT_SINK_KEY;
	uint32_t left = read->length - in->read_offset;
	if ((segment->length && segment->offset != in->read_offset) || segment->length > left ||
	    (segment->last && segment->length < left))
		return FAULT_SINK_RANGE;
	in->read_offset = segment->last ? 0 : in->read_offset + segment->length;
	in->sink = SINK_READ;
	return FAULT_NONE;
}

static enum fault take_atomic_response(struct stream *stream, const uint8_t *payload)
{
	const struct work *atomic = awaited(stream);
	if (!atomic || (atomic->op != OP_FETCH_ADD && atomic->op != OP_COMPARE_SWAP))
		return FAULT_OPCODE;
	if (!stream->in.segment.last || stream->in.segment.length != ATOMIC_RESPONSE_BYTES ||
	    get32(payload) != stream->out.completed)
		return FAULT_MALFORMED;
	uint64_t earlier = get64(payload + 4);
	if (conn_scatter(stream->conn, atomic, 0, &earlier, sizeof earlier, true))
		complete_query(stream);
	else
		fail_own_request(stream);
	return FAULT_NONE;
}

static enum fault take_ack(struct stream *stream, uint32_t done)
{
	if (done - stream->out.completed > conn_issued(stream->conn))
		return FAULT_MALFORMED;
	while (stream->out.completed != done) {
		if (op_fills_local_memory(conn_request(stream->conn, 0)->op))
			return FAULT_MALFORMED;
		stream_complete(stream);
	}
	return FAULT_NONE;
}

static void take_announcement(struct stream *stream, bool immediate, uint32_t length)
{
	struct inbound *in = &stream->in;
	if (in->discarding || (immediate && !need_receive(stream)))
		return;
	in->write_announced = true;
	in->write_length = length;
	in->written = 0;
	in->immediate_due = immediate;
}

/* A send that was cut short has used its sequence number. */
static void take_rewound(struct inbound *in)
{
	in->ended[DDP_QUEUE_SEND] += in->in_send;
	in->in_send = in->in_write = in->write_announced = in->immediate_due = in->discarding = false;
	in->send_offset = 0;
}

static enum fault take_notice(struct stream *stream, enum notice notice, uint32_t value)
{
	switch (notice) {
	case NOTICE_ACK:
		return take_ack(stream, value);
	case NOTICE_WRITE:
	case NOTICE_WRITE_NOTIFY:
		take_announcement(stream, notice == NOTICE_WRITE_NOTIFY, value);
		return FAULT_NONE;
	case NOTICE_STOP:
		if (stream->in.read_offset || stream->out.rtr_unanswered)
			break;
		stream_rewind(stream);
		return FAULT_NONE;
	case NOTICE_REWOUND:
		if (!stream->in.discarding || stream->ending.pending)
			break;
		take_rewound(&stream->in);
		return FAULT_NONE;
	case NOTICE_GO:
		stream->out.stopped = false;
		return FAULT_NONE;
	case NOTICE_GOODBYE:
		stream_end_by_peer(stream, CAUSE_DISCONNECTED);
		return FAULT_NONE;
	case NOTICE_NONE:
	case NOTICE_HELLO:
		break;
	}
	return FAULT_OPCODE;
}

/* Changes nothing if it leaves the stream starved. */
static enum fault begin_segment(struct stream *stream, const uint8_t *fpdu)
{
	struct inbound *in = &stream->in;
	const struct segment *segment = &in->segment;
	enum ddp_queue queue = ddp_queue_of(segment->opcode);
	if (queue != DDP_QUEUE_NONE) {
		if (segment->sequence != in->ended[queue] + 1)
			return FAULT_SEQUENCE;
		if (segment->offset != (queue == DDP_QUEUE_SEND ? in->send_offset : 0))
			return FAULT_OFFSET;
	}

	in->sink = SINK_NOWHERE;
	switch (segment->opcode) {
	case OPCODE_WRITE:
		if (stream->extended && notice_in(segment))
			return take_notice(stream, notice_in(segment), (uint32_t)segment->offset);
		begin_write(stream, fpdu);
		return FAULT_NONE;
	case OPCODE_SEND:
	case OPCODE_SEND_SOLICITED:
	case OPCODE_SEND_INVALIDATE:
	case OPCODE_SEND_SOLICITED_INVALIDATE:
		begin_send(stream, fpdu);
		return FAULT_NONE;
	case OPCODE_IMMEDIATE:
	case OPCODE_IMMEDIATE_SOLICITED:
		return take_immediate(stream, fpdu + UNTAGGED_HEADER_BYTES);
	case OPCODE_READ_REQUEST:
	case OPCODE_ATOMIC_REQUEST:
		return take_query(stream, fpdu);
	case OPCODE_READ_RESPONSE:
		return begin_read_response(stream);
	case OPCODE_ATOMIC_RESPONSE:
		return take_atomic_response(stream, fpdu + UNTAGGED_HEADER_BYTES);
	case OPCODE_TERMINATE:
		break;
	}
	return FAULT_OPCODE;
}

static void end_message(struct stream *stream)
{
	struct inbound *in = &stream->in;
	enum ddp_queue queue = ddp_queue_of(in->segment.opcode);
	if (queue != DDP_QUEUE_NONE)
		in->ended[queue]++;

	switch (in->sink) {
	case SINK_RECEIVE:
		conn_complete_receive(stream->conn,
		                      (struct arrival){
					      .length = (uint32_t)in->segment.offset,
					      .solicited = in->segment.opcode >= OPCODE_SEND_SOLICITED,
				      });
		in->done++;
		break;
	case SINK_MEMORY:
		in->done += !in->immediate_due;
		break;
	case SINK_READ:
		complete_query(stream);
		break;
	case SINK_NOWHERE:
		break;
	}
}

/* The receive or the read that the current segment fills. NULL if the core has swapped in a shorter one. */
static const struct work *sink_work(struct stream *stream)
{
	const struct inbound *in = &stream->in;
	const struct work *work =
		in->sink == SINK_RECEIVE ? conn_receive(stream->conn) : conn_request(stream->conn, 0);
	return in->segment.offset + in->segment.length <= work->length ? work : NULL;
}

static void place(struct stream *stream, const uint8_t *from, uint32_t length, bool last)
{
	struct inbound *in = &stream->in;
	if (in->sink == SINK_MEMORY) {
		void *to = write_target(stream, length, NULL);
		if (to && last)
			copy_tail_last(to, from, length);
		else if (to)
			memcpy(to, from, length);
		return;
	}
	const struct work *work = sink_work(stream);
	if (work && conn_scatter(stream->conn, work, (uint32_t)in->segment.offset, from, length, last))
		return;
	if (in->sink == SINK_RECEIVE)
		fail_receive(stream, work ? DAT_DTO_ERR_LOCAL_PROTECTION : DAT_DTO_ERR_LOCAL_LENGTH, NULL);
	else
		fail_own_request(stream);
}

/* What can be placed before the rest of the FPDU is there. The tail is placed with the completion. */
static uint32_t body_length(const struct segment *segment)
{
	return segment->length > TAIL_BYTES ? segment->length - TAIL_BYTES : 0;
}

static size_t take_header(struct stream *stream, const uint8_t *bytes, size_t length)
{
	struct inbound *in = &stream->in;
	if (!stream_peek(stream, bytes, length, &in->segment))
		return 0;
	enum fault fault = begin_segment(stream, bytes);
	if (fault)
		stream_fail(stream, fault, bytes);
	if (in->starved)
		return 0;
	in->trailer_bytes = (uint8_t)(-in->segment.length % 4 + CRC_BYTES);
	return fpdu_header_size(bytes);
}

static size_t take_payload(struct stream *stream, const uint8_t *bytes, size_t length)
{
	struct inbound *in = &stream->in;
	size_t rest = in->segment.length + in->trailer_bytes;
	bool whole = length >= rest;
	uint32_t part = whole ? in->segment.length : (uint32_t)MIN(length, body_length(&in->segment));
	if (part && in->sink != SINK_NOWHERE)
		place(stream, bytes, part, whole && in->segment.last);
	in->segment.offset += part;
	in->segment.length -= part;
	if (!whole)
		return part;
	in->trailer_bytes = 0;
	if (in->segment.last && stream->state == STREAM_OPEN)
		end_message(stream);
	return rest;
}

size_t stream_take(struct stream *stream, const uint8_t *bytes, size_t length)
{
	if (stream->in.starved && !need_receive(stream))
		return 0;
	size_t used = 0;
	for (size_t step = 1; step && used < length && stream->state == STREAM_OPEN; used += step)
		step = stream->in.trailer_bytes ? take_payload(stream, bytes + used, length - used)
		                                : take_header(stream, bytes + used, length - used);
	return used;
}

void stream_refuse(struct stream *stream, const uint8_t *fpdu)
{
	stream->in.starved = false;
	stream->in.discarding = true;
	if (stream->extended)
		stream->in.refusal = REFUSAL_UNTOLD;
	else
		stream_fail(stream, FAULT_NO_RECEIVE, fpdu);
}
