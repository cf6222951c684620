/*
 * Where doctors meet. Rank 0 leads: it gives orders, and each of the others answers its own before it gets
 * the next. Both are JSON objects, whose members may be missing or anything.
 */
#pragma once

#include "cli/doctor/findings.h"

#include <stdint.h>

struct venue {
	uint32_t rank, ranks;
	uint32_t timeout_s; /* For a rank to come, or to answer. */
	const char *folder; /* NULL if two meet by hand. */

	/* The leader's. hear() puts an answer in place of each `true` in an array by rank, until the timeout.
	 */
	void (*tell)(uint32_t rank, json_t *order);
	void (*hear)(json_t *answers);
	void (*dismiss)(uint32_t rank, bool present);

	/* The others'. await() gives NULL once dismissed, and ends the program if the leader is lost. */
	json_t *(*await)(void);
	void (*answer)(const json_t *answer);
};

/* A process can have one venue. What fails on this host ends the program. */
struct venue *venue_in_folder(const char *folder, uint32_t rank, uint32_t ranks, uint32_t timeout_s);

/* Waits for a caller, who leads. */
struct venue *venue_listen(uint16_t port, uint32_t timeout_s);

/* NULL after a finding that says why there is no meeting. */
struct venue *venue_call(const char *host, uint16_t port, uint32_t timeout_s, struct findings *findings);
