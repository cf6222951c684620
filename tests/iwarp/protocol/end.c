#include "end.h"

#include <stdlib.h>
#include <sys/param.h>

static void insist(bool condition)
{
	if (!condition)
		abort();
}

static struct end *end_of(const struct conn *conn)
{
	struct end *end = container_of(conn, struct end, conn);
	insist(end->stream.state != STREAM_AWAITING_RTR && end->stream.state != STREAM_AWAITING_HELLO);
	return end;
}

struct end *end_new(bool initiator, enum rtr rtr, bool crc)
{
	struct end *end = calloc(1, sizeof *end);
	insist(end && (end->memory = calloc(1, END_MEMORY)) &&
	       (end->stream.outbox.bytes = malloc(BUFFER_BYTES)));
	stream_init(&end->stream, &end->conn, (struct terms){.crc = crc, .rtr = rtr, .reads_out = 20}, 1460,
	            30000);
	if (initiator)
		stream_initiate(&end->stream, &(struct startup){.peer_to_peer = true});
	else
		stream_respond(&end->stream);
	return end;
}

void end_free(struct end *end)
{
	free(end->stream.responses.ring);
	free(end->stream.outbox.bytes);
	free(end->inbox);
	free(end->memory);
	free(end);
}

static void describe(struct work *work, enum op op, uint32_t local, uint32_t length)
{
	work->op = (uint8_t)op;
	work->length = length;
	work->segments[0].virtual_address = local;
}

struct work *end_post(struct end *end, enum op op, uint32_t local, uint32_t remote, uint32_t length)
{
	insist(end->posted < END_WORKS);
	struct work *work = &end->requests[end->posted++];
	describe(work, op, local, length);
	work->remote_key = op == OP_SEND ? 0 : END_KEY;
	work->remote_address = remote;
	return work;
}

void end_post_receive(struct end *end, uint32_t local, uint32_t length)
{
	insist(end->receives_posted < END_WORKS);
	describe(&end->receives[end->receives_posted++], OP_RECEIVE, local, length);
}

/* The inbox is never larger than its contents, so that a sanitizer sees any read past them. */
void end_feed(struct end *end, const uint8_t *bytes, size_t length)
{
	size_t size = end->unused + length, used = 0;
	if (!size || end->stream.state == STREAM_ENDED)
		return;
	insist((end->inbox = realloc(end->inbox, size)));
	memcpy(end->inbox + end->unused, bytes, length);
	if (end->stream.state != STREAM_OPEN)
		used = stream_take_opening(&end->stream, end->inbox, size);
	if (end->stream.state == STREAM_OPEN)
		used += stream_take(&end->stream, end->inbox + used, size - used);
	insist(used <= size);
	end->unused = size - used;
	memmove(end->inbox, end->inbox + used, end->unused);
}

size_t end_drain(struct end *end, uint8_t *bytes, size_t most)
{
	struct outbox *outbox = &end->stream.outbox;
	if (!outbox_size(outbox))
		stream_fill(&end->stream);
	struct iovec pieces[OUTBOX_PIECES];
	size_t count = outbox_pieces(outbox, pieces), length = 0;
	for (size_t i = 0; i < count; i++) {
		size_t part = MIN(pieces[i].iov_len, most - length);
		memcpy(bytes + length, pieces[i].iov_base, part);
		length += part;
	}
	outbox_sent(outbox, length);
	if (!outbox_size(outbox) && end->stream.state == STREAM_OPEN)
		stream_flushed(&end->stream);
	return length;
}

/* What follows stands in for core/transfer.h, and insists on its contract. */

const struct work *conn_next_request(struct conn *conn)
{
	struct end *end = end_of(conn);
	return end->issued < end->posted ? &end->requests[end->issued] : NULL;
}

void conn_mark_issued(struct conn *conn)
{
	insist(end_of(conn)->issued++ < end_of(conn)->posted);
}

uint32_t conn_issued(const struct conn *conn)
{
	return end_of(conn)->issued - end_of(conn)->completed;
}

const struct work *conn_request(const struct conn *conn, uint32_t number)
{
	struct end *end = end_of(conn);
	insist(number <= conn_issued(conn) && end->completed + number < end->posted);
	return &end->requests[end->completed + number];
}

void conn_rewind(struct conn *conn)
{
	end_of(conn)->issued = end_of(conn)->completed;
}

void conn_complete_requests(struct conn *conn, uint32_t count)
{
	insist(count == 1);
	insist(end_of(conn)->completed++ < end_of(conn)->issued);
}

const struct work *conn_receive(struct conn *conn)
{
	struct end *end = end_of(conn);
	return end->received < end->receives_posted ? &end->receives[end->received] : NULL;
}

bool conn_invalidate(struct conn *conn, uint32_t key)
{
	insist(conn_receive(conn));
	return key == END_KEY;
}

void conn_complete_receive(struct conn *conn, struct arrival arrival)
{
	const struct work *receive = conn_receive(conn);
	insist(receive && (arrival.has_immediate || arrival.length <= receive->length));
	end_of(conn)->arrivals[end_of(conn)->received++] = arrival;
}

int conn_map(const struct conn *conn, const struct work *work, uint32_t offset, uint32_t length,
             struct iovec pieces[MAX_SEGMENTS])
{
	insist(work && (uint64_t)offset + length <= work->length);
	pieces[0] = (struct iovec){end_of(conn)->memory + work->segments[0].virtual_address + offset, length};
	return length > 0;
}

bool conn_scatter(const struct conn *conn, const struct work *work, uint32_t offset, const void *from,
                  uint32_t length, bool last)
{
	(void)last;
	struct iovec pieces[MAX_SEGMENTS];
	conn_map(conn, work, offset, length, pieces);
	insist(op_fills_local_memory(work->op));
	memcpy(pieces[0].iov_base, from, length);
	return true;
}

enum outcome conn_access(const struct conn *conn, enum op op, uint32_t key, uint64_t address, uint32_t length,
                         uint32_t touched, void **memory)
{
	insist(touched <= length);
	*memory = NULL;
	if (!length)
		return OUTCOME_DONE;
	if (key != END_KEY)
		return OUTCOME_BAD_KEY;
	if (address > END_MEMORY || length > END_MEMORY - address)
		return OUTCOME_OUT_OF_RANGE;
	*memory = end_of(conn)->memory + address;
	return op > OP_READ && address % ATOMIC_BYTES ? OUTCOME_MISALIGNED : OUTCOME_DONE;
}

uint64_t apply_atomic(enum op op, void *word, uint64_t operand, uint64_t compare)
{
	uint64_t *target = word, earlier = *target;
	if (op == OP_FETCH_ADD)
		*target += operand;
	else if (earlier == compare)
		*target = operand;
	return earlier;
}
