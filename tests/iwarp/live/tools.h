/* The network that a test makes for itself, and what the library prints. */
#pragma once

#include "suite.h"

/* Runs a shell command, which must succeed. */
void shell(const char *format, ...) PRINTF_LIKE;

/* A namespace of the test's own, whose loopback carries packets of Ethernet's size, one at a time. */
void make_network(void);

/* Drops the packets that match the nftables expression as they arrive, until heal(). */
void drop_packets(const char *match);
void heal(void); /* Fails if none was dropped. */

/* Collects stderr. The second call ends that, and wants exactly one line, with this text in it. */
void hear_complaints(void);
void expect_complaint(const char *text);

/* The same for so many lines, of which each has one of the texts. */
void expect_complaints(const char *const *texts, size_t count);
