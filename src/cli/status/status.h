/* The parts of `dapple status`. What they gather is JSON, as docs/command.md describes it. */
#pragma once

#include "core/snapshot.h"

#include <jansson.h>
#include <sys/types.h>

/* Each of these adds what describe_snapshot() gives to an array, and returns an errno. */

/*
 * From outside. ENOENT if the process has no provider of Dapple's, and EPROTO if it has another build's.
 * EACCES if we may not look at it at all, and EPERM if it has a provider but we may not read its memory.
 */
int read_from_memory(pid_t process, json_t *adapters);

/* Through its doors (core/door.h), of those that list_doors() found. ENOENT if it has none. */
int read_from_doors(pid_t process, const json_t *doors, json_t *adapters);
json_t *list_doors(void);

/* Believes nothing in it but that `row_count` rows are there. */
json_t *describe_snapshot(const struct snapshot *snapshot);

/* mpxyd's counters, or why they cannot be had. NULL if no daemon runs. */
json_t *read_daemon(void);

void print_status(const json_t *processes, const json_t *daemon);

enum { ANSWER_TIMEOUT_S = 5 };

/* Connects a new Unix socket, on which no call blocks for longer than that. Gives it, or -1 and errno. */
int call_socket(int type, const char *name, size_t length, struct ucred *owner);
