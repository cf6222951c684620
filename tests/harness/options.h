/* What a run was asked to do, and what its transport promises. */
#pragma once

#include <dat2/udat.h>
#include <stdbool.h>
#include <stdint.h>

#ifdef __SANITIZE_THREAD__
#define THREAD_SANITIZED true
#else
#define THREAD_SANITIZED false
#endif

#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
#define SANITIZED true
#else
#define SANITIZED false
#endif

/* tests/README.md describes the variable behind each. */
extern struct options {
	char *adapter, *second_adapter;
	const char *second_namespace;
	uint64_t seed, scale_percent;
	uint64_t duration_us;    /* Of a test that can go on for ever; 0 to count its rounds instead. */
	DAT_TIMEOUT patience_us; /* How long anything that must happen may take. */
	DAT_TIMEOUT moment_us;   /* Long enough for a thing that must not happen to show itself. */
	bool refuse_process_vm;
	bool lock_rules;
} options;

/* What dat_ia_query cannot tell. */
extern struct traits {
	const char *adapters; /* A shell pattern. */
	bool software;        /* The library moves the bytes, and promises what docs call card behaviour. */
	bool shared_memory;   /* Needs no network, and no descriptor per connection. */
	bool proxied;         /* A daemon passes the bytes on. */
	bool libfabric;       /* That library has descriptors, files and memory of its own. */
	bool posts_linger;    /* Even small ones may wait in the sender, for its provider's flow control. */
	bool shares_locks;    /* libfabric would wait for a peer that is stopped with one, so none is. */
	bool sends_wait;      /* A send that finds no receive waits for one. */
	bool death_is_broken; /* A killed peer gives BROKEN, never DISCONNECTED. */
	bool probes;          /* Nothing tells of a death: the peer's device has to be asked. */
	bool keeps_device;    /* librdmacm never closes a device that it has opened. */
	bool roomy_answers;   /* An accept or a reject takes more private data than is reported. */
	bool iwarp;           /* A device of that kind. */
	bool siw;             /* Linux's Soft-iWARP, which has limits of its own. */
	unsigned death_ms;    /* How soon, if that is promised. */
} traits;

void read_options(char *adapter);

/* The count for a full run, scaled. Never 0. */
unsigned rounds(unsigned full);

/* Seeded; each thread has the same sequence. */
uint32_t random_below(uint32_t bound);

/* Spins for a random time of up to some 100 us, mostly far less, to move a race about. */
void jitter(void);

/* Gives the library a setting. It applies to adapters opened, and peers started, afterwards. */
void configure(const char *variable, uint64_t value);
