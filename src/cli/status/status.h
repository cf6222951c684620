/* The parts of `dapple status`. What they gather is JSON, as docs/command.md describes it. */
#pragma once

#include "core/status/format.h"

#include <jansson.h>
#include <sys/types.h>

/*
 * Adds the process's adapters to an array. Returns ENOENT if it has no table, EPROTO for a table of another
 * version, EACCES if we may not look at the process at all, and EPERM if it has a table that we may not read.
 */
int read_adapters(pid_t process, json_t *adapters);

/* The same for one table, which it sorts. It believes nothing in that but `used`. */
void describe_table(struct status_table *table, json_t *adapters);

/* mpxyd's counters, or why they cannot be had. NULL if no daemon runs. */
json_t *read_daemon(void);

void print_status(const json_t *processes, const json_t *daemon);
