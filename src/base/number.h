/* Numbers as settings give them. */
#pragma once

#include <ctype.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <strings.h>

/* Decimal even after a leading zero, or hexadecimal after 0x. */
static inline int number_base(const char *text)
{
	return strncasecmp(text, "0x", 2) == 0 ? 16 : 10;
}

/* False for a sign, a blank, a unit, or a number out of range. */
static inline bool number_parse(const char *text, int base, uint32_t least, uint32_t most, uint32_t *number)
{
	char *end;
	unsigned long long value = strtoull(text, &end, base);
	*number = (uint32_t)value;
	return isdigit((unsigned char)*text) && !*end && value >= least && value <= most;
}

/* They may have a fraction. False for a unit, or a time out of range. */
static inline bool seconds_parse(const char *text, double least, double most, uint64_t *nanoseconds)
{
	char *end;
	double seconds = strtod(text, &end);
	bool valid = !*end && seconds >= least && seconds <= most;
	*nanoseconds = valid ? (uint64_t)(seconds * 1e9) : 0;
	return valid;
}
