/* The two ends of a trial call. Each is a process of its own, so a crash or a hang harms no report. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* How far a call has come. */
enum stage { STAGE_UNTRIED, STAGE_CALLED, STAGE_CONNECTED, STAGE_SMALL_WORKS, STAGE_WORKS };

/* Gives all that a caller needs, with a `port` and perhaps a `chosen_port`; or else a `cause`. The caller
 * kills and reaps the process. */
json_t *probe_listen(const char *ia_name, pid_t *process);

/*
 * Calls all of those at once. Each result has a `stage`, and as far as it came `path`, `address`, `rtt_us`
 * and `mib_per_s`, or a `cause`. Unless it measures, `chosen_blocked` says that the `chosen_port` did not
 * connect. No one step takes longer than the patience.
 */
json_t *probe_call(const char *ia_name, const json_t *listeners, bool measuring, uint32_t patience_ms);
