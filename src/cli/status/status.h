/* The parts of `dapple status`. What they gather is JSON, as docs/command.md describes it. */
#pragma once

#include "core/status/format.h"

#include <jansson.h>
#include <sys/types.h>

/* A process that is being read, and what has been learnt of all so far. */
struct subject {
	pid_t pid;
	json_t *networks; /* For describe_socket(). */
	json_t *ends;     /* Each end of a connection that has a twin, for count_mapped(). */
	json_int_t rank;  /* Found out by the reading, or -1. */
};

/*
 * Adds the process's adapters to an array. Returns ENOENT if it has no table, EPROTO for a table of another
 * version, EACCES if we may not look at the process at all, and EPERM if it has a table that we may not read.
 */
int read_adapters(struct subject *subject, json_t *adapters);

/* The same for one table, which it sorts. It believes nothing in that but `used`. */
void describe_table(struct subject *subject, struct status_table *table, json_t *adapters);

/* Once all are read: adds to each end what its twin has written and read through a mapping. */
void count_mapped(const json_t *ends);

/* What the kernel knows of the subject's TCP socket, or null. */
json_t *describe_socket(struct subject *subject, int descriptor);

/* mpxyd's counters, or why they cannot be had. NULL if no daemon runs. */
json_t *read_daemon(void);

/*
 * The whole report, of one process or with 0 of all. NULL and a `cause` if that one uses no Dapple. Otherwise
 * `complete` says whether all that do could be read.
 */
json_t *gather_status(pid_t process, bool *complete, const char **cause);

/* 0 unless the whole text is one. */
pid_t parse_pid(const char *text);

/* Calls `visit` for each connection of a report. */
typedef void visitor(const json_t *process, const json_t *adapter, json_t *connection, void *argument);
void visit_connections(const json_t *report, visitor *visit, void *argument);

void print_status(const json_t *report);
void print_metrics(const json_t *report);
