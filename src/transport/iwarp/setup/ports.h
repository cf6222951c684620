/* Which TCP ports a qualifier may have. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The range of DAPPLE_PORTS. With a count of 0 there is none, and each qualifier has its usual port. */
struct ports {
	uint32_t first, count;
	unsigned choices; /* For each qualifier. A listener takes the first free one, and a caller tries all.
	                   */
};

/* `may_choose` says that a caller can tell whether it has found the listener that it wants. */
struct ports ports_read(bool may_choose);

uint16_t port_of_qualifier(uint64_t qualifier);
uint16_t ports_choice(const struct ports *ports, uint16_t usual_port, unsigned choice);

/* One that was free a moment ago, and that a firewall is likely to let in; or 0. */
uint16_t ports_suggest(const struct ports *ports);
