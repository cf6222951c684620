/* What arrives on an open stream. Each segment is checked whole, placed as its bytes come, then ended. */
#include "base/mem/copy.h"
#include "transport/iwarp/protocol/stream.h"

#include <stdlib.h>
#include <sys/param.h>

/*
 * A request of the peer cannot be carried out. Dapple blames its oldest unanswered request, so the reads
 * before this one are answered first.
 */
static void fail_request(struct stream *stream, enum outcome failure, enum op op, const uint8_t *culprit)
{
	stream->in.sink = SINK_NOWHERE;
	stream->in.discarding = true;
	stream->ending.refusal = failure;
	stream->ending.receive_status = receive_status_after(failure);
	stream_fail(stream, fault_of(failure, op), culprit);
	if (stream->extended && stream->responses.count) {
		stream->ending.pending = true;
		stream->state = STREAM_OPEN;
	}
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

static void begin_write(struct stream *stream)
{
	struct inbound *in = &stream->in;
	in->known_length = in->write_announced ? in->write_length : 0;
	in->write_announced = false;
	in->in_write = !in->segment.last;
	in->written += in->segment.length;
	in->sink = in->discarding ? SINK_NOWHERE : SINK_MEMORY;
}

static bool invalidates(enum opcode opcode)
{
	return opcode == OPCODE_SEND_INVALIDATE || opcode == OPCODE_SEND_SOLICITED_INVALIDATE;
}

static void begin_send(struct stream *stream)
{
	struct inbound *in = &stream->in;
	if (!in->discarding && !need_receive(stream))
		return;
	in->sink = in->discarding ? SINK_NOWHERE : SINK_RECEIVE;
	in->known_length = 0;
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
	struct piece end = {
		.op = OP_WRITE_IMMEDIATE,
		.last = true,
		.solicited = in->segment.opcode == OPCODE_IMMEDIATE_SOLICITED,
		.offset = in->write_length,
		.immediate = get32(payload),
	};
	in->starved = responder_carry_out(stream->conn, &end) == OUTCOME_NO_RECEIVE;
	if (in->starved)
		return FAULT_NONE;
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

	/* An atomic is done now, and a read as its response is framed. */
	struct piece piece = {
		.op = query.op,
		.length = query.op == OP_READ ? 0 : ATOMIC_BYTES,
		.remaining = query.length,
		.key = query.key,
		.address = query.address,
		.operand = query.operand,
		.compare = query.compare,
		.data = &query.operand,
	};
	enum outcome outcome = responder_carry_out(stream->conn, &piece);
	if (outcome != OUTCOME_DONE) {
		fail_request(stream, outcome, query.op, fpdu);
		return FAULT_NONE;
	}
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
	if (requester_place_answer(stream->conn, 0, &earlier, sizeof earlier, true))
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
		begin_write(stream);
		return FAULT_NONE;
	case OPCODE_SEND:
	case OPCODE_SEND_SOLICITED:
	case OPCODE_SEND_INVALIDATE:
	case OPCODE_SEND_SOLICITED_INVALIDATE:
		begin_send(stream);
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
	if (in->sink == SINK_READ)
		complete_query(stream);
	else if (in->sink == SINK_RECEIVE || (in->sink == SINK_MEMORY && !in->immediate_due))
		in->done++;
}

static void place(struct stream *stream, const uint8_t *from, uint32_t length, bool last)
{
	struct inbound *in = &stream->in;
	const struct segment *segment = &in->segment;
	if (in->sink == SINK_READ) {
		if (length &&
		    !requester_place_answer(stream->conn, (uint32_t)segment->offset, from, length, last))
			fail_own_request(stream);
		return;
	}
	bool is_send = in->sink == SINK_RECEIVE;
	struct piece piece = {
		.op = is_send ? OP_SEND : OP_WRITE,
		.last = last,
		.solicited = segment->opcode >= OPCODE_SEND_SOLICITED,
		.offset = is_send ? (uint32_t)segment->offset : 0,
		.length = length,
		.remaining = MAX(segment->length, in->known_length),
		.key = !is_send || invalidates(segment->opcode) ? segment->key : 0,
		.address = segment->offset,
		.data = (void *)from,
	};
	in->known_length = 0;
	/* To the responder, a key of 0 means that there is nothing to invalidate. */
	enum outcome outcome = last && invalidates(segment->opcode) && !segment->key
	                               ? OUTCOME_CANNOT_INVALIDATE
	                               : responder_carry_out(stream->conn, &piece);
	if (outcome != OUTCOME_DONE)
		fail_request(stream, outcome, piece.op, in->header);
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
	memcpy(in->header, bytes, sizeof in->header);
	in->trailer_bytes = (uint8_t)(-in->segment.length % 4 + CRC_BYTES);
	return fpdu_header_size(bytes);
}

static size_t take_payload(struct stream *stream, const uint8_t *bytes, size_t length)
{
	struct inbound *in = &stream->in;
	size_t rest = in->segment.length + in->trailer_bytes;
	bool whole = length >= rest;
	uint32_t part = whole ? in->segment.length : (uint32_t)MIN(length, body_length(&in->segment));
	if ((part || whole) && in->sink != SINK_NOWHERE)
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
	if (stream->extended) {
		stream->in.refusal = REFUSAL_UNTOLD;
	} else {
		stream->ending.refusal = OUTCOME_NO_RECEIVE;
		stream_fail(stream, FAULT_NO_RECEIVE, fpdu);
	}
}
