#include "transport/iwarp/protocol/terminate.h"

#include "transport/iwarp/protocol/segment.h"

enum { HAS_LENGTH = 0x80, HAS_DDP_HEADER = 0x40, HAS_READ_REQUEST = 0x20, SIW_FLAGS = 0x07 };
enum { LAYER_RDMAP, LAYER_DDP, LAYER_MPA };

void terminate_encode(struct terminate *terminate, enum fault fault, const uint8_t *culprit)
{
	*terminate = (struct terminate){.size = TERMINATE_MIN_BYTES};
	put16(terminate->bytes, (uint16_t)fault);
	unsigned layer = (unsigned)fault >> 12;
	if (!culprit || layer == LAYER_MPA || fault == FAULT_LOCAL || !fpdu_has_header(culprit))
		return;

	size_t quoted = fpdu_header_size(culprit);
	terminate->bytes[2] = HAS_LENGTH | HAS_DDP_HEADER;
	struct segment segment;
	if (layer == LAYER_RDMAP && segment_decode(culprit, &segment) == FAULT_NONE &&
	    segment.opcode == OPCODE_READ_REQUEST && segment.length >= READ_REQUEST_BYTES) {
		terminate->bytes[2] |= HAS_READ_REQUEST;
		quoted += READ_REQUEST_BYTES;
	}
	memcpy(terminate->bytes + TERMINATE_MIN_BYTES, culprit, quoted);
	terminate->size = (uint8_t)(TERMINATE_MIN_BYTES + quoted);
}

enum fault terminate_decode(const uint8_t payload[TERMINATE_MIN_BYTES])
{
	/* Linux 6.1's siw has its bit fields backwards on little-endian hosts. Its flags give that away. */
	unsigned class = payload[0];
	if (payload[2] & SIW_FLAGS)
		class = (class << 4 | class >> 4) & 0xFF;
	return (enum fault)(class << 8 | payload[1]);
}
