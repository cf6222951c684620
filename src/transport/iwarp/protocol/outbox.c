#include "transport/iwarp/protocol/outbox.h"

#include "base/mem/guarded.h"

#include <sys/param.h>

enum {
	MARKER_BYTES = 4,
	MARKER_SPACING = 512,
	MIN_FPDU_BYTES = 136,
	MIN_LOAN_BYTES = 4096, /* Below this a copy costs less than two more pieces in the system call. */
};

uint32_t outbox_payload_within(const struct outbox *outbox, uint32_t tcp_segment)
{
	uint32_t fpdu = MAX(tcp_segment & ~3U, MIN_FPDU_BYTES);
	if (outbox->markers)
		fpdu -= MARKER_BYTES * howmany(fpdu, MARKER_SPACING);
	return MIN(fpdu - UNTAGGED_HEADER_BYTES - CRC_BYTES, MAX_PAYLOAD);
}

static size_t since_marker(const struct outbox *outbox)
{
	return (outbox->position + outbox->end) % MARKER_SPACING;
}

/* `fpdu` is where the current FPDU's length field is. */
static void mark_if_due(struct outbox *outbox, size_t fpdu)
{
	if (outbox->markers && since_marker(outbox) == 0) {
		put32(outbox->bytes + outbox->end, (uint32_t)(outbox->end - fpdu));
		outbox->end += MARKER_BYTES;
	}
}

static inline bool append_part(struct outbox *outbox, const void *from, size_t length, bool of_program)
{
	uint8_t *to = outbox->bytes + outbox->end;
	outbox->end += length;
	if (of_program)
		return copy_from_program(to, from, length);
	copy_bytes(to, from, length);
	return true;
}

static bool append_with_markers(struct outbox *outbox, size_t fpdu, const uint8_t *from, size_t length,
                                bool of_program)
{
	for (size_t part; length; from += part, length -= part) {
		mark_if_due(outbox, fpdu);
		part = MIN(length, MARKER_SPACING - since_marker(outbox));
		if (!append_part(outbox, from, part, of_program))
			return false;
	}
	return true;
}

static inline bool append(struct outbox *outbox, size_t fpdu, const void *from, size_t length,
                          bool of_program)
{
	return outbox->markers ? append_with_markers(outbox, fpdu, from, length, of_program)
	                       : append_part(outbox, from, length, of_program);
}

/*
 * Once a frame is begun, there is no way to fail it. So where copies are guarded, only the cipher borrows,
 * which reads the memory once and right after the probe.
 */
static bool can_borrow(const struct outbox *outbox, struct iovec piece)
{
	return piece.iov_len >= MIN_LOAN_BYTES && outbox_borrows(outbox) &&
	       outbox->loan_count < OUTBOX_LOANS &&
	       (!copies_are_guarded ||
	        (outbox->sealed && memory_probe(piece.iov_base, piece.iov_len, false)));
}

static inline bool frame(struct outbox *outbox, const struct segment *segment, const struct iovec *pieces,
                         int count, bool of_program)
{
	size_t start = outbox->end;
	mark_if_due(outbox, start);
	size_t fpdu = outbox->end;
	uint8_t header[UNTAGGED_HEADER_BYTES];
	append(outbox, fpdu, header, segment_encode(segment, header), false);

	for (int i = 0; i < count; i++) {
		if (can_borrow(outbox, pieces[i])) {
			outbox->loans[outbox->loan_count++] = (struct loan){outbox->end, pieces[i]};
			outbox->end += pieces[i].iov_len;
		} else if (!append(outbox, fpdu, pieces[i].iov_base, pieces[i].iov_len, of_program)) {
			outbox->end = start;
			return false;
		}
	}

	static const uint8_t padding[3];
	append(outbox, fpdu, padding, -segment->length % 4, false);
	mark_if_due(outbox, fpdu);
	uint32_t crc = outbox->crc ? fpdu_crc(outbox->bytes + start, outbox->end - start) : 0;
	memcpy(outbox->bytes + outbox->end, &crc, CRC_BYTES);
	outbox->end += CRC_BYTES;
	return true;
}

bool outbox_lend(struct outbox *outbox, const struct segment *segment, const struct iovec *pieces, int count)
{
	return frame(outbox, segment, pieces, count, true);
}

void outbox_put(struct outbox *outbox, const struct segment *segment, const void *payload)
{
	frame(outbox, segment, &(struct iovec){(void *)payload, segment->length}, payload ? 1 : 0, false);
}

size_t outbox_pieces(const struct outbox *outbox, struct iovec pieces[OUTBOX_PIECES])
{
	size_t count = 0, at = outbox->start;
	for (const struct loan *loan = outbox->loans; loan < outbox->loans + outbox->loan_count; loan++) {
		pieces[count++] = (struct iovec){outbox->bytes + at, loan->at - at};
		pieces[count++] = loan->memory;
		at = loan->at + loan->memory.iov_len;
	}
	pieces[count++] = (struct iovec){outbox->bytes + at, outbox->end - at};
	return count;
}

void outbox_sent(struct outbox *outbox, size_t length)
{
	outbox->start += length;
	if (outbox->start == outbox->end) {
		outbox_drop(outbox);
		return;
	}
	for (const struct loan *loan = outbox->loans; loan < outbox->loans + outbox->loan_count; loan++) {
		size_t from = MAX(loan->at, outbox->start), to = loan->at + loan->memory.iov_len;
		if (from < to)
			memcpy(outbox->bytes + from, (uint8_t *)loan->memory.iov_base + (from - loan->at),
			       to - from);
	}
	outbox->loan_count = 0;
}

void outbox_drop(struct outbox *outbox)
{
	outbox->position += outbox->end;
	outbox->start = outbox->end = 0;
	outbox->loan_count = 0;
}
