/* The doctor's checks, in the order that it runs them. */
#pragma once

#include "cli/doctor/findings.h"

/* The environment's variables, RDMA ports, resource limits and direct copies. */
void check_host(struct findings *findings);

/* The addresses at which peers can find this host, and its firewall. */
void check_network(struct findings *findings);

/* Returns whether there is one. */
bool check_key(struct findings *findings);

/*
 * dat.conf, every adapter, and mpxyd. `chosen` is the adapter that has to work, or NULL. Returns those to try
 * a transfer on, as an array of names.
 */
json_t *check_adapters(struct findings *findings, const char *chosen, bool has_key);

/* Which libdat2 the program would load. */
void check_program(struct findings *findings, const char *name);

/* `dapple` would hide a lack of it, by using TCP. */
void check_shared_memory(struct findings *findings);

void check_transfer(struct findings *findings, const char *ia_name);

/* Tries what differs between devices, which takes up to a minute or two. */
void check_thoroughly(struct findings *findings, const char *ia_name);

/* In place of all the above: one rank's part in checking several hosts. Only rank 0 gets findings. */
struct venue;
void check_cluster(struct findings *findings, struct venue *venue, const char *ia_name);
