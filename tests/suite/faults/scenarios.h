/*
 * Lives of two adapters, from open to close, in which any call may fail. Every DAT call must then return an
 * error or succeed, every attempt and post must have its one event, and nothing may leak.
 */
#pragma once

#include "harness/suite.h"
#include "wrappers.h"

/* Returns whether it came to its end. */
typedef bool scenario(struct side *a, struct side *b);

scenario use_a_connection, use_datagrams;
scenario use_the_rarer_calls; /* Dapple's own memory, windows, and an endpoint that the provider makes. */

/* Fails the first call, then the second, and so on until a run has none to fail and comes to its end. */
void fail_each_call(scenario *run, bool persistent, void (*after_each)(void));
