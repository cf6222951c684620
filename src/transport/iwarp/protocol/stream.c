/* How a stream opens and ends. */
#include "transport/iwarp/protocol/stream.h"

#include <sys/param.h>

enum { PEEK_BYTES = 128 }; /* Holds any FPDU that is not placed in the program's memory. */

void stream_init(struct stream *stream, struct conn *conn, struct terms terms, uint32_t tcp_segment,
                 uint32_t timeout_ms)
{
	stream->conn = conn;
	stream->rtr = terms.rtr;
	stream->timeout_ms = timeout_ms;
	stream->outbox.crc = terms.crc;
	stream->outbox.markers = terms.markers;
	stream->out.max_payload = outbox_payload_within(&stream->outbox, tcp_segment);
	stream->out.max_reads = terms.reads_out;
	stream->out.window = UINT32_MAX;
	stream->ending.request_status = stream->ending.receive_status = DAT_DTO_ERR_FLUSHED;
}

void *stream_shed_allocation(struct stream *stream)
{
	struct responses *responses = &stream->responses;
	if (responses->count)
		return NULL;
	void *ring = responses->ring;
	responses->ring = NULL;
	return ring;
}

static void offer_extension(struct stream *stream)
{
	struct query offer = {
		.op = OP_READ,
		.tag = UNCHECKED_KEY,
		.key = NOTICE_KEY | NOTICE_HELLO,
		.address = hello_value(stream->timeout_ms),
	};
	stream_put_query(stream, &offer);
	stream->out.rtr_unanswered = true;
	stream->state = STREAM_AWAITING_HELLO;
}

void stream_initiate(struct stream *stream, const struct startup *reply)
{
	stream->state = STREAM_OPEN;
	if (reply->peer_to_peer && stream->rtr == RTR_NONE) {
		stream_fail(stream, FAULT_NO_RTR, NULL);
		return;
	}
	if (startup_demands_too_many_reads(reply)) {
		stream_fail(stream, FAULT_TOO_MANY_READS, NULL);
		return;
	}
	/* Even where an empty Write is no RTR, it allows the responder to speak. */
	if (stream->rtr != RTR_READ)
		stream_nudge(stream);
	/* Any answer shows that the responder has the connection too, so the program may end it at once. */
	if (stream->rtr == RTR_READ || (stream->rtr == RTR_WRITE && stream->out.max_reads))
		offer_extension(stream);
}

void stream_respond(struct stream *stream)
{
	stream->out.held = stream->rtr == RTR_NONE;
	stream->state = stream->out.held ? STREAM_OPEN : STREAM_AWAITING_RTR;
}

/* A later version falls back to ours. Segments of ours need not fit TCP's: Dapple is no card. */
static void take_hello(struct stream *stream, uint64_t value)
{
	stream->extended = value >> 32 >= EXTENSION_VERSION;
	if (stream->extended) {
		stream->timeout_ms = MIN(stream->timeout_ms, (uint32_t)value);
		stream->out.max_payload = MAX_PAYLOAD;
	}
}

/* Returns whether the FPDU is used up. An RTR by Write or by Read is left to be taken like any other. */
static bool take_rtr(struct stream *stream, const struct segment *segment, const uint8_t *payload)
{
	struct query offer;
	if (segment->opcode == OPCODE_READ_REQUEST && query_decode(segment, payload, &offer) == FAULT_NONE &&
	    !offer.length && offer.key == (NOTICE_KEY | NOTICE_HELLO)) {
		take_hello(stream, offer.address);
		if (stream->extended)
			notice_put(&stream->outbox, NOTICE_HELLO, hello_value(stream->timeout_ms));
	}
	if (stream->rtr != RTR_SEND || segment->opcode != OPCODE_SEND || segment->length)
		return false;
	stream->in.ended[DDP_QUEUE_SEND]++;
	return true;
}

size_t stream_take_opening(struct stream *stream, const uint8_t *bytes, size_t length)
{
	struct segment segment;
	if (!stream_peek(stream, bytes, length, &segment))
		return 0;
	bool used;
	if (stream->state == STREAM_AWAITING_RTR) {
		used = take_rtr(stream, &segment, bytes + fpdu_header_size(bytes));
	} else {
		used = notice_in(&segment) == NOTICE_HELLO;
		if (used)
			take_hello(stream, segment.offset);
	}
	stream->state = STREAM_OPEN;
	return used ? fpdu_size(bytes) : 0;
}

void stream_end_by_peer(struct stream *stream, enum cause cause)
{
	stream->state = STREAM_ENDED;
	stream->ending.by_peer = true;
	stream->ending.cause = stream->ending.pending ? CAUSE_BROKEN : cause;
}

/*
 * Dapple acknowledges all that came before the culprit, so the oldest request is at fault. With a standard
 * peer only a read can still be waiting for its outcome.
 */
static DAT_DTO_COMPLETION_STATUS status_of(const struct stream *stream, enum fault fault)
{
	unsigned class = fault & FAULT_CLASS_MASK;
	if (!stream->extended && (class != FAULT_SOURCE_KEY || fault == FAULT_CANNOT_INVALIDATE))
		return DAT_DTO_ERR_FLUSHED;
	if (class == FAULT_SOURCE_KEY || class == FAULT_SINK_KEY)
		return DAT_DTO_ERR_REMOTE_ACCESS;
	if (fault == FAULT_TOO_LONG || fault == FAULT_BAD_RECEIVE || fault == FAULT_MALFORMED)
		return DAT_DTO_ERR_REMOTE_RESPONDER;
	return DAT_DTO_ERR_FLUSHED;
}

static void take_terminate(struct stream *stream, const struct segment *segment, const uint8_t *payload)
{
	enum fault fault = segment->length >= TERMINATE_MIN_BYTES ? terminate_decode(payload) : FAULT_NONE;
	stream->ending.fault = fault ? fault : FAULT_LOCAL;
	stream->ending.terminated_by_peer = true;
	stream->ending.request_status = status_of(stream, fault);
	stream_end_by_peer(stream, CAUSE_BROKEN);
}

static bool crc_matches(const uint8_t *fpdu, size_t size)
{
	uint32_t crc = fpdu_crc(fpdu, size - CRC_BYTES);
	return memcmp(&crc, fpdu + size - CRC_BYTES, CRC_BYTES) == 0;
}

bool stream_peek(struct stream *stream, const uint8_t *bytes, size_t length, struct segment *segment)
{
	if (length < LENGTH_BYTES)
		return false;
	size_t size = fpdu_size(bytes);
	bool crc = stream->outbox.crc;
	if (length < (crc ? size : MIN(size, PEEK_BYTES)))
		return false;

	enum fault fault = crc && !crc_matches(bytes, size) ? FAULT_CRC : segment_decode(bytes, segment);
	if (fault) {
		stream_fail(stream, fault, bytes);
		return false;
	}
	if (segment->opcode == OPCODE_TERMINATE) {
		take_terminate(stream, segment, bytes + UNTAGGED_HEADER_BYTES);
		return false;
	}
	stream->in.heard = true;
	stream->out.held = false;
	return true;
}

void stream_take_end(struct stream *stream, bool orderly)
{
	const struct inbound *in = &stream->in;
	bool between_messages = !in->trailer_bytes && !in->in_send && !in->in_write && !in->read_offset;
	bool on_purpose = stream->state == STREAM_OPEN && !stream->extended && orderly && between_messages;
	if (stream->state != STREAM_ENDED)
		stream_end_by_peer(stream, on_purpose ? CAUSE_DISCONNECTED : CAUSE_BROKEN);
}

void stream_fail(struct stream *stream, enum fault fault, const uint8_t *culprit)
{
	if (stream->state == STREAM_ENDED)
		return;
	stream->state = STREAM_ENDED;
	stream->ending.cause = CAUSE_BROKEN;
	stream->ending.fault = fault;
	terminate_encode(&stream->ending.terminate, fault, culprit);
}

void stream_close(struct stream *stream, enum cause cause)
{
	bool says_goodbye = stream->extended || stream->state == STREAM_AWAITING_HELLO;
	if (cause == CAUSE_BROKEN)
		stream_fail(stream, FAULT_LOCAL, NULL);
	stream->state = STREAM_ENDED;

	stream_put_ack(stream);
	const struct terminate *terminate = &stream->ending.terminate;
	if (cause == CAUSE_BROKEN)
		stream_put_untagged(stream, OPCODE_TERMINATE, terminate->bytes, terminate->size);
	else if (says_goodbye)
		notice_put(&stream->outbox, NOTICE_GOODBYE, 0);
}

enum fault fault_of(enum outcome failure, enum op op)
{
	bool write = op == OP_WRITE;
	switch (failure) {
	case OUTCOME_DONE:
		return FAULT_NONE;
	case OUTCOME_NO_RECEIVE:
		return FAULT_NO_RECEIVE;
	case OUTCOME_BAD_KEY:
		return write ? FAULT_SINK_KEY : FAULT_SOURCE_KEY;
	case OUTCOME_OTHER_ZONE:
		return write ? FAULT_SINK_ZONE : FAULT_SOURCE_ZONE;
	case OUTCOME_OUT_OF_RANGE:
		return write ? FAULT_SINK_RANGE : FAULT_SOURCE_RANGE;
	case OUTCOME_NO_RIGHT:
	case OUTCOME_BAD_MEMORY:
		return FAULT_NO_RIGHT;
	case OUTCOME_TOO_LONG:
		return FAULT_TOO_LONG;
	case OUTCOME_BAD_RECEIVE:
		return FAULT_BAD_RECEIVE;
	case OUTCOME_CANNOT_INVALIDATE:
		return FAULT_CANNOT_INVALIDATE;
	case OUTCOME_MISALIGNED:
		break;
	}
	return FAULT_MALFORMED;
}
