#include "fuzz.h"

#include <string.h>
#include <sys/param.h>

static const uint8_t *next;
static size_t left;

void input_start(const uint8_t *bytes, size_t size)
{
	next = bytes;
	left = size;
}

size_t input_left(void)
{
	return left;
}

void take_bytes(void *to, size_t size)
{
	size_t part = MIN(size, left);
	memset(mempcpy(to, next, part), 0, size - part);
	next += part;
	left -= part;
}

unsigned take_below(unsigned bound)
{
	if (!left)
		return 0;
	left--;
	return *next++ % bound;
}

bool take_one_in(unsigned times)
{
	return take_below(times) == times - 1;
}

uint32_t take_length(uint32_t most)
{
	static const int nudges[] = {0, 1, -1, 8, -8, 9, -32, -31};
	enum { PLAIN = 128, LEAST_POWER = 64 };
	unsigned code = take_below(256);
	if (code < PLAIN)
		return MIN(code, most);
	code -= PLAIN;
	int length = (LEAST_POWER << code / COUNT_OF(nudges) % 12) + nudges[code % COUNT_OF(nudges)];
	return MIN((uint32_t)length, most);
}

bool take_damage(void *bytes, size_t size)
{
	if (!size || !take_one_in(8))
		return false;
	enum { ADD, REPLACE, ZEROS, ONES, KINDS, WIDTHS = 4, AGAIN = 128 };
	for (unsigned how = AGAIN; how >= AGAIN;) {
		how = take_below(256);
		size_t at = take_below(256);
		at = (size > 256 ? at + 256 * take_below(256) : at) % size;
		size_t width = (size_t)1 << how / KINDS % WIDTHS;
		at -= at % width; /* Where a field of that width would lie. */
		width = MIN(width, size - at);
		uint8_t *place = (uint8_t *)bytes + at;
		if (how % KINDS == ADD)
			*place = (uint8_t)(*place + take_below(256));
		else if (how % KINDS == REPLACE)
			take_bytes(place, width);
		else
			memset(place, how % KINDS == ONES ? UINT8_MAX : 0, width);
	}
	return true;
}

size_t take_size(size_t usual, size_t most)
{
	return take_one_in(32) ? take_length((uint32_t)most) : usual;
}
