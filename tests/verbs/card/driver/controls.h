/* What a test can ask of the simulated card, beyond its verbs. */
#pragma once

#include "card/profiles.h"

const struct profile *card_profile(void);

/* Of all completion queues in this process's newest context. */
uint32_t card_cq_entries(void);

/* The entry of the partition table that this process last gave a queue pair. */
uint16_t card_last_pkey(void);

/* While on, the polls of all other threads find nothing. */
void card_poll_only_here(bool on);

/* While on, the search for a dead host's link address does not time out. This counts those that wait. */
void card_prolong_searches(bool on);
unsigned card_searches(void);
