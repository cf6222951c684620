/* MPA's checksum. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Of the bytes before the CRC field, in that field's byte order. */
uint32_t fpdu_crc(const uint8_t *fpdu, size_t length);
