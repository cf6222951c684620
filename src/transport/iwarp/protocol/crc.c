#include "transport/iwarp/protocol/crc.h"

#include "base/compiler.h"
#include "base/vector_state.h"

#include <endian.h>
#include <isa-l/crc.h>

/* ISA-L's routine for AVX-512 returns with zmm0 to zmm17 full. */
OUT_OF_LINE uint32_t fpdu_crc(const uint8_t *fpdu, size_t length)
{
	uint32_t found = vector_state_in_use();
	uint32_t crc = crc32_iscsi((uint8_t *)fpdu, (int)length, UINT32_MAX);
	vector_state_restore(found);
	return htole32(~crc);
}
