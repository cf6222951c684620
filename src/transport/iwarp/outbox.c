#include "transport/iwarp/outbox.h"

#include "base/mem/copy.h"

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

static void append_with_markers(struct outbox *outbox, size_t fpdu, const uint8_t *from, size_t length)
{
	while (length) {
		mark_if_due(outbox, fpdu);
		size_t part = MIN(length, MARKER_SPACING - since_marker(outbox));
		memcpy(outbox->bytes + outbox->end, from, part);
		outbox->end += part;
		from += part;
		length -= part;
	}
}

static inline void append(struct outbox *outbox, size_t fpdu, const void *from, size_t length)
{
	if (outbox->markers) {
		append_with_markers(outbox, fpdu, from, length);
	} else {
		copy_bytes(outbox->bytes + outbox->end, from, length);
		outbox->end += length;
	}
}

static bool can_borrow(const struct outbox *outbox, size_t length)
{
	return length >= MIN_LOAN_BYTES && outbox_borrows(outbox) && outbox->loan_count < OUTBOX_LOANS;
}

void outbox_lend(struct outbox *outbox, const struct segment *segment, const struct iovec *pieces, int count)
{
	size_t start = outbox->end;
	mark_if_due(outbox, start);
	size_t fpdu = outbox->end;
	uint8_t header[UNTAGGED_HEADER_BYTES];
	append(outbox, fpdu, header, segment_encode(segment, header));

	for (int i = 0; i < count; i++) {
		if (can_borrow(outbox, pieces[i].iov_len)) {
			outbox->loans[outbox->loan_count++] = (struct loan){outbox->end, pieces[i]};
			outbox->end += pieces[i].iov_len;
		} else {
			append(outbox, fpdu, pieces[i].iov_base, pieces[i].iov_len);
		}
	}

	static const uint8_t padding[3];
	append(outbox, fpdu, padding, -segment->length % 4);
	mark_if_due(outbox, fpdu);
	uint32_t crc = outbox->crc ? fpdu_crc(outbox->bytes + start, outbox->end - start) : 0;
	memcpy(outbox->bytes + outbox->end, &crc, CRC_BYTES);
	outbox->end += CRC_BYTES;
}

void outbox_put(struct outbox *outbox, const struct segment *segment, const void *payload)
{
	outbox_lend(outbox, segment, &(struct iovec){(void *)payload, segment->length}, payload ? 1 : 0);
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
