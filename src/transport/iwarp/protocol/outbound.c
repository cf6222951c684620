/* What leaves on an open stream: our requests and responses, a message at a time, and notices between. */
#include "base/mem/copy.h"
#include "transport/iwarp/protocol/stream.h"

void stream_put_untagged(struct stream *stream, enum opcode opcode, const void *payload, uint32_t length)
{
	struct segment segment = {
		.opcode = opcode,
		.last = true,
		.sequence = ++stream->out.ended[ddp_queue_of(opcode)],
		.length = length,
	};
	outbox_put(&stream->outbox, &segment, payload);
}

void stream_put_query(struct stream *stream, const struct query *query)
{
	uint8_t payload[ATOMIC_REQUEST_BYTES];
	uint32_t length = query_encode(query, payload);
	stream_put_untagged(stream, query->op == OP_READ ? OPCODE_READ_REQUEST : OPCODE_ATOMIC_REQUEST,
	                    payload, length);
	stream->out.reads++;
}

void stream_nudge(struct stream *stream)
{
	if (!stream->out.sequence.offset && !stream->out.response_offset && outbox_has_room(&stream->outbox))
		outbox_put(&stream->outbox,
		           &(struct segment){OPCODE_WRITE, .last = true, .key = UNCHECKED_KEY}, NULL);
}

/* Acknowledgements never overtake a response, so the peer completes its requests as it hears of them. */
uint32_t stream_unacknowledged(const struct stream *stream)
{
	const struct responses *responses = &stream->responses;
	uint32_t answered = responses->count ? responses->ring[responses->first].number : stream->in.done;
	return stream->extended ? answered - stream->in.acknowledged : 0;
}

void stream_put_ack(struct stream *stream)
{
	uint32_t owed = stream_unacknowledged(stream);
	if (owed) {
		stream->in.acknowledged += owed;
		notice_put(&stream->outbox, NOTICE_ACK, stream->in.acknowledged);
	}
}

static enum notice due_notice(struct stream *stream)
{
	if (stream->out.rewound_untold)
		return NOTICE_REWOUND;
	if (stream->in.refusal == REFUSAL_UNTOLD && !stream->responses.count)
		return NOTICE_STOP;
	if (stream->in.refusal == REFUSAL_TOLD && conn_receive(stream->conn))
		return NOTICE_GO;
	return NOTICE_NONE;
}

static void put_due_notices(struct stream *stream)
{
	stream_put_ack(stream);
	for (enum notice notice; (notice = due_notice(stream));) {
		notice_put(&stream->outbox, notice, 0);
		if (notice == NOTICE_REWOUND)
			stream->out.rewound_untold = false;
		else
			stream->in.refusal = notice == NOTICE_STOP ? REFUSAL_TOLD : REFUSAL_NONE;
	}
}

/* Returns whether the response is finished. */
static bool put_read_response(struct stream *stream, const struct query *read)
{
	uint32_t offset = stream->out.response_offset;
	struct segment segment = {
		.opcode = OPCODE_READ_RESPONSE,
		.key = read->tag,
		.offset = read->sink_offset + offset,
		.length = cut(read->length - offset, stream->out.max_payload),
	};
	segment.last = offset + segment.length == read->length;
	void *memory = NULL;
	enum outcome outcome = conn_access(stream->conn, OP_READ, read->key, read->address + offset,
	                                   segment.length, segment.length, &memory);
	if (outcome == OUTCOME_DONE &&
	    !outbox_lend(&stream->outbox, &segment, &(struct iovec){memory, segment.length}, 1))
		outcome = OUTCOME_BAD_MEMORY;
	if (outcome != OUTCOME_DONE) {
		stream->ending.refusal = outcome;
		stream_fail(stream, fault_of(outcome, OP_READ), NULL);
		return false;
	}
	stream->out.response_offset = segment.last ? 0 : offset + segment.length;
	return segment.last;
}

static void put_response(struct stream *stream)
{
	struct responses *responses = &stream->responses;
	const struct query *query = &responses->ring[responses->first].query;
	stream->out.responded_last = true;
	if (query->op != OP_READ) {
		uint8_t payload[ATOMIC_RESPONSE_BYTES];
		put32(payload, query->tag);
		put64(payload + 4, query->operand);
		stream_put_untagged(stream, OPCODE_ATOMIC_RESPONSE, payload, sizeof payload);
	} else if (!put_read_response(stream, query)) {
		return;
	}
	stream->in.acknowledged++; /* A response says as much. */
	responses->count--;
	responses->first = responses->count ? (responses->first + 1) % MAX_READS : 0;
	if (!responses->count && stream->ending.pending)
		stream->state = STREAM_ENDED;
}

/* Completions keep their order, so a request fails only once it is the oldest. */
static void fail_in_turn(struct stream *stream, DAT_DTO_COMPLETION_STATUS status, const char *unsupported)
{
	stream->out.stuck = true;
	if (conn_issued(stream->conn))
		return;
	stream->ending.request_status = status;
	stream->ending.unsupported = unsupported;
	stream_fail(stream, FAULT_LOCAL, NULL);
}

static void put_query(struct stream *stream, const struct work *work)
{
	struct query query = {
		.op = work->op,
		.key = work->remote_key,
		.address = work->remote_address,
		.length = work->length,
		.tag = UNCHECKED_KEY,
	};
	if (work->op != OP_READ) {
		query.tag = stream->out.completed + stream->out.rtr_unanswered + conn_issued(stream->conn);
		query.operand = work->atomic.operand;
		query.compare = work->atomic.compare;
	}
	stream_put_query(stream, &query);
	conn_mark_issued(stream->conn);
}

static void put_immediate(struct stream *stream, const struct work *work, bool solicited)
{
	uint8_t payload[IMMEDIATE_BYTES] = {0};
	put32(payload, work->immediate);
	stream_put_untagged(stream, solicited ? OPCODE_IMMEDIATE_SOLICITED : OPCODE_IMMEDIATE, payload,
	                    sizeof payload);
}

/* The next segment of a send or a write. */
static void put_data(struct stream *stream, const struct work *work)
{
	struct outbound *out = &stream->out;
	struct piece piece = requester_cut(&out->sequence, work,
	                                   cut(requester_remaining(&out->sequence, work), out->max_payload));
	struct segment segment = {.offset = piece.offset, .length = piece.length, .last = piece.last};
	struct iovec pieces[MAX_SEGMENTS];
	int count = conn_map(stream->conn, work, piece.offset, piece.length, pieces);
	size_t start = stream->outbox.end;

	bool solicited = piece.solicited;
	bool immediate = work->op == OP_WRITE_IMMEDIATE;
	if (work->op == OP_SEND) {
		segment.key = work->remote_key;
		if (segment.key)
			segment.opcode =
				solicited ? OPCODE_SEND_SOLICITED_INVALIDATE : OPCODE_SEND_INVALIDATE;
		else
			segment.opcode = solicited ? OPCODE_SEND_SOLICITED : OPCODE_SEND;
		segment.sequence = out->ended[DDP_QUEUE_SEND] + 1;
	} else {
		segment.opcode = OPCODE_WRITE;
		segment.key = work->length ? work->remote_key : UNCHECKED_KEY;
		segment.offset = piece.address;
		/* So that the target can check all of it before any byte lands. */
		if (stream->extended && !piece.offset && (immediate || !segment.last))
			notice_put(&stream->outbox, immediate ? NOTICE_WRITE_NOTIFY : NOTICE_WRITE,
			           work->length);
	}
	if (count < 0 || !outbox_lend(&stream->outbox, &segment, pieces, count)) {
		stream->outbox.end = start; /* Without its announcement. */
		fail_in_turn(stream, DAT_DTO_ERR_LOCAL_PROTECTION, NULL);
		return;
	}
	out->ended[DDP_QUEUE_SEND] += work->op == OP_SEND && segment.last;

	if (segment.last && immediate)
		put_immediate(stream, work, solicited);
	requester_advance(stream->conn, &out->sequence, &piece);
}

static const char *unsupported_by_peer(const struct stream *stream, enum op op)
{
	if (op_fills_local_memory(op) && !stream->out.max_reads)
		return "reads: it must allow one or more when it connects";
	if (stream->extended || op == OP_SEND || op == OP_WRITE || op == OP_READ)
		return NULL;
	return op == OP_WRITE_IMMEDIATE ? "immediate data: that needs Dapple at both ends"
	                                : "atomics: they need Dapple at both ends";
}

static void put_request(struct stream *stream, const struct work *work)
{
	stream->out.stuck = stream->out.responded_last = false;
	const char *unsupported = unsupported_by_peer(stream, work->op);
	if (unsupported)
		fail_in_turn(stream, DAT_DTO_ERR_LOCAL_EP, unsupported);
	else if (op_fills_local_memory(work->op))
		put_query(stream, work);
	else
		put_data(stream, work);
}

/* The next request, if it may go now. */
static const struct work *due_request(struct stream *stream)
{
	const struct outbound *out = &stream->out;
	const struct work *work = conn_next_request(stream->conn);
	if (!work || out->held || out->stopped || conn_issued(stream->conn) >= (out->stuck ? 1 : out->window))
		return NULL;
	bool too_many_reads = op_fills_local_memory(work->op) && out->reads && out->reads >= out->max_reads;
	return too_many_reads ? NULL : work;
}

static bool response_is_due(const struct stream *stream)
{
	return stream->responses.count && (!stream->out.sequence.offset || stream->out.stuck);
}

bool stream_has_output(struct stream *stream)
{
	return stream->state == STREAM_OPEN &&
	       (due_request(stream) || response_is_due(stream) || due_notice(stream));
}

void stream_fill(struct stream *stream)
{
	const struct outbound *out = &stream->out;
	while (stream->state == STREAM_OPEN && outbox_has_room(&stream->outbox)) {
		put_due_notices(stream);
		/* Requests and responses take turns. */
		const struct work *work = out->response_offset ? NULL : due_request(stream);
		if (response_is_due(stream) && !(work && out->responded_last))
			put_response(stream);
		else if (work)
			put_request(stream, work);
		else
			break;
	}
	stream_put_ack(stream); /* It may have waited for a response that took the last of the room. */
}

void stream_complete(struct stream *stream)
{
	conn_complete_requests(stream->conn, 1);
	stream->out.completed++;
	stream->out.window += stream->out.window < UINT32_MAX;
}

void stream_flushed(struct stream *stream)
{
	while (!stream->extended && conn_issued(stream->conn) &&
	       !op_fills_local_memory(conn_request(stream->conn, 0)->op))
		stream_complete(stream);
}

void stream_rewind(struct stream *stream)
{
	struct outbound *out = &stream->out;
	if (out->sequence.offset && conn_request(stream->conn, conn_issued(stream->conn))->op == OP_SEND)
		out->ended[DDP_QUEUE_SEND]++;
	requester_rewind(stream->conn, &out->sequence, 0);
	out->reads = 0;
	out->window = 1;
	out->stopped = out->rewound_untold = true;
}
