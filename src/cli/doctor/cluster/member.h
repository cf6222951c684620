/* What each rank does, the leader included. */
#pragma once

#include "cli/doctor/cluster/venue.h"

#include <sys/types.h>

struct member {
	const char *ia_name;
	uint32_t patience_ms;
	pid_t listener; /* 0 if there is none. */

	/*
	 * What the leader learns of it: `version`, `host`, `host_id`, `findings` of its own, `transport`,
	 * `key`, `key_file`, `ports`, `confined`, `networks` and `listener`. Each is missing if it does not
	 * apply.
	 */
	json_t *card;
};

struct member member_start(const char *ia_name, uint32_t timeout_s);
void member_finish(struct member *member);

/* An order has listeners to `call`, and may say to `measure`; the answer has `results`. Any other gets the
 * card. */
json_t *member_obey(const struct member *member, const json_t *order);

/* The whole part of a rank other than 0. */
void member_follow(const struct member *member, struct venue *venue);
