/*
 * The way in for `dapple status` where the kernel keeps it from reading a process's memory: an abstract
 * SOCK_SEQPACKET socket. To a caller of the same user, or root, the service thread sends one packet with a
 * snapshot's size as a uint64_t, and the snapshot in a memfd. It reads nothing.
 */
#pragma once

struct ia;

/* Then come the process ID, a dash and a number. */
#define DOOR_PREFIX "dapple-status-"

/* Opens one if it is needed and can be had. With the IA's lock, once the service thread runs. */
void door_offer(struct ia *ia);
