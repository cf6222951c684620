/* Whole numbers as settings give them. */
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
