/* An mpxyd of a test's own. Its adapter is dapple-tcp, or the one that MCM_FABRIC names. */
#pragma once

#include "harness/suite.h"

/* Two slots, and the smallest segments. */
#define TINY_RINGS "proxy_tx_depth 2\nbuffer_segment_size 4096\n"

/* Four segments each way. */
#define TINY_POOL "buffer_pool_mb 1\nbuffer_segment_size 262144\n"

struct daemon {
	pid_t pid;
	char folder[32], socket[64];
};

char *fabric_name(void);

/* `settings` are lines of mpxyd.conf. Adapters that are opened next, and peers, use this daemon. */
void daemon_start(struct daemon *daemon, const char *settings);
void daemon_restart(struct daemon *daemon);
void daemon_use(const struct daemon *daemon);

/* Each returns once the signal has had its effect. SIGTERM must end it with status 0. */
void daemon_signal(struct daemon *daemon, int signal);

/* Checks that it holds nothing, ends it if it is running, and removes its files. */
void daemon_finish(struct daemon *daemon);

uint64_t daemon_counter(const struct daemon *daemon, const char *name);
void expect_nothing_held(const struct daemon *daemon);

/* As the kernel sees it. */
struct footprint {
	size_t descriptors, threads, shared_mappings, anonymous_kib, pinned_kib;
};
struct footprint daemon_footprint(const struct daemon *daemon);

/* Opens `a` on the first daemon and `b` on the second, and joins them. */
void pair_connect_across(const struct daemon *first, struct side *a, const struct daemon *second,
                         struct side *b);

/* A new pair can connect and exchange data. */
void expect_service(void);

/* Takes completions, with cookies from 0, until `posted` have come. Returns how many succeeded. */
unsigned expect_each_once(DAT_EVD_HANDLE evd, unsigned posted);
