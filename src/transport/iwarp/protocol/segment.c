#include "transport/iwarp/protocol/segment.h"

enum { DDP_LAST = 0x40, DDP_VERSION_MASK = 0x03, DDP_VERSION = 0x01 };
enum { RDMAP_VERSION_MASK = 0xC0, RDMAP_VERSION = 0x40, RDMAP_OPCODE_MASK = 0x0F };
enum { ATOMIC_CODE_MASK = 0x0F, ATOMIC_FETCH_ADD = 0, ATOMIC_COMPARE_SWAP = 2 };

enum ddp_queue ddp_queue_of(enum opcode opcode)
{
	switch (opcode) {
	case OPCODE_WRITE:
	case OPCODE_READ_RESPONSE:
		return DDP_QUEUE_NONE;
	case OPCODE_READ_REQUEST:
	case OPCODE_ATOMIC_REQUEST:
		return DDP_QUEUE_REQUEST;
	case OPCODE_TERMINATE:
		return DDP_QUEUE_TERMINATE;
	case OPCODE_ATOMIC_RESPONSE:
		return DDP_QUEUE_RESPONSE;
	default:
		return DDP_QUEUE_SEND;
	}
}

size_t segment_encode(const struct segment *segment, uint8_t header[UNTAGGED_HEADER_BYTES])
{
	enum ddp_queue queue = ddp_queue_of(segment->opcode);
	bool tagged = queue == DDP_QUEUE_NONE;
	size_t size = tagged ? TAGGED_HEADER_BYTES : UNTAGGED_HEADER_BYTES;
	put16(header, (uint16_t)(size - LENGTH_BYTES + segment->length));
	header[2] = (uint8_t)((tagged ? DDP_TAGGED : 0) | (segment->last ? DDP_LAST : 0) | DDP_VERSION);
	header[3] = (uint8_t)(RDMAP_VERSION | segment->opcode);
	put32(header + 4, segment->key);
	if (tagged) {
		put64(header + 8, segment->offset);
	} else {
		put32(header + 8, queue);
		put32(header + 12, segment->sequence);
		put32(header + 16, (uint32_t)segment->offset);
	}
	return size;
}

enum fault segment_decode(const uint8_t *fpdu, struct segment *segment)
{
	if (!fpdu_has_header(fpdu))
		return FAULT_MALFORMED;
	bool tagged = fpdu[2] & DDP_TAGGED;
	if ((fpdu[2] & DDP_VERSION_MASK) != DDP_VERSION)
		return tagged ? FAULT_TAGGED_VERSION : FAULT_UNTAGGED_VERSION;
	if ((fpdu[3] & RDMAP_VERSION_MASK) != RDMAP_VERSION)
		return FAULT_RDMAP_VERSION;

	*segment = (struct segment){
		.opcode = fpdu[3] & RDMAP_OPCODE_MASK,
		.last = fpdu[2] & DDP_LAST,
		.key = get32(fpdu + 4),
		.sequence = tagged ? 0 : get32(fpdu + 12),
		.offset = tagged ? get64(fpdu + 8) : get32(fpdu + 16),
		.length = (uint32_t)((size_t)get16(fpdu) + LENGTH_BYTES - fpdu_header_size(fpdu)),
	};
	enum ddp_queue queue = ddp_queue_of(segment->opcode);
	if (segment->opcode > OPCODE_ATOMIC_RESPONSE || tagged != (queue == DDP_QUEUE_NONE))
		return FAULT_OPCODE;
	return tagged || get32(fpdu + 8) == queue ? FAULT_NONE : FAULT_QUEUE;
}

uint32_t query_encode(const struct query *query, uint8_t payload[ATOMIC_REQUEST_BYTES])
{
	if (query->op == OP_READ) {
		put32(payload, query->tag);
		put64(payload + 4, query->sink_offset);
		put32(payload + 12, query->length);
		put32(payload + 16, query->key);
		put64(payload + 20, query->address);
		return READ_REQUEST_BYTES;
	}
	bool swap = query->op == OP_COMPARE_SWAP;
	put32(payload, swap ? ATOMIC_COMPARE_SWAP : ATOMIC_FETCH_ADD);
	put32(payload + 4, query->tag);
	put32(payload + 8, query->key);
	put64(payload + 12, query->address);
	put64(payload + 20, query->operand);
	put64(payload + 28, swap ? UINT64_MAX : 0);
	put64(payload + 36, swap ? query->compare : 0);
	put64(payload + 44, UINT64_MAX);
	return ATOMIC_REQUEST_BYTES;
}

/* DAT's atomics work on whole words, so masks that pick out fields are refused. */
static enum fault decode_atomic(const uint8_t *payload, struct query *query)
{
	uint32_t code = get32(payload) & ATOMIC_CODE_MASK;
	uint64_t operand_mask = get64(payload + 28), compare_mask = get64(payload + 44);
	bool add = code == ATOMIC_FETCH_ADD && operand_mask == 0;
	bool swap = code == ATOMIC_COMPARE_SWAP && (operand_mask & compare_mask) == UINT64_MAX;
	*query = (struct query){
		.op = swap ? OP_COMPARE_SWAP : OP_FETCH_ADD,
		.tag = get32(payload + 4),
		.key = get32(payload + 8),
		.address = get64(payload + 12),
		.length = ATOMIC_BYTES,
		.operand = get64(payload + 20),
		.compare = get64(payload + 36),
	};
	return add || swap ? FAULT_NONE : FAULT_OPCODE;
}

enum fault query_decode(const struct segment *segment, const uint8_t *payload, struct query *query)
{
	bool read = segment->opcode == OPCODE_READ_REQUEST;
	if (!segment->last || segment->length != (read ? READ_REQUEST_BYTES : ATOMIC_REQUEST_BYTES))
		return FAULT_MALFORMED;
	if (!read)
		return decode_atomic(payload, query);
	*query = (struct query){
		.op = OP_READ,
		.tag = get32(payload),
		.sink_offset = get64(payload + 4),
		.length = get32(payload + 12),
		.key = get32(payload + 16),
		.address = get64(payload + 20),
	};
	return FAULT_NONE;
}
