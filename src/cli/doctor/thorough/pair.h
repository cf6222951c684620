/* Two ends of a connection, each with its own open adapter. What fails here ends the trial's process. */
#pragma once

#include <dat2/udat.h>

#include <dat2/dat_ib_extensions.h>
#include <stdbool.h>
#include <stdint.h>

enum {
	MEMORY_BYTES = (1 << 20) + 8192, /* Both ends' fit under the usual ulimit -l of 8 MiB. */
	USUAL_DEPTH = 64,
	EXIT_NOT_OFFERED = 77,
};

struct memory {
	uint8_t *bytes;
	DAT_LMR_HANDLE lmr;
	DAT_LMR_CONTEXT local_key;
	DAT_RMR_CONTEXT remote_key;
};

struct end {
	DAT_IA_HANDLE ia;
	DAT_IA_ATTR limits;
	DAT_PROVIDER_ATTR provider;
	DAT_PZ_HANDLE pz;
	DAT_EVD_HANDLE calls, connections, requests, receives;
	DAT_SRQ_HANDLE srq; /* For the next endpoint, or NULL. */
	DAT_EP_HANDLE ep;
	struct memory memory;
};

struct pair {
	struct end a, b; /* `a` calls, and `b` listens. */
	DAT_CONN_QUAL qualifier;
};

/* Says what is being tried, for the message if that fails. */
__attribute__((format(printf, 1, 2))) void trying(const char *pattern, ...);
__attribute__((format(printf, 1, 2))) _Noreturn void fail(const char *pattern, ...);

/* The trial's last line, after which it ends. */
__attribute__((format(printf, 2, 3))) _Noreturn void conclude(int status, const char *pattern, ...);

#define MUST(call) must(call, #call)
void must(DAT_RETURN status, const char *call);

/* One end alone: all but its endpoint, and that. */
void open_end(struct end *end, const char *ia_name);
void create_endpoint(struct end *end, DAT_COUNT depth, DAT_COUNT segments);

void pair_open(struct pair *pair, const char *ia_name);
bool pair_offers(const struct pair *pair, const char *attribute);

/* With new endpoints. The old ones are left as they are. */
void pair_connect(struct pair *pair, DAT_COUNT depth, DAT_COUNT segments);

/* Takes the event that ends the end's connection. */
void await_end(const struct end *end);

/* Registers the end's memory once more. */
struct memory register_memory(const struct end *end, DAT_VA_TYPE type, DAT_MEM_PRIV_FLAGS rights);

DAT_LMR_TRIPLET local(const struct memory *memory, size_t offset, size_t size);
DAT_RMR_TRIPLET remote(const struct memory *memory, size_t offset, size_t size);

static inline DAT_DTO_COOKIE cookie(uint64_t value)
{
	return (DAT_DTO_COOKIE){.as_64 = value};
}

DAT_EVENT next_event(DAT_EVD_HANDLE evd);
DAT_DTO_COMPLETION_EVENT_DATA next_completion(DAT_EVD_HANDLE evd);
DAT_EVENT await_success(DAT_EVD_HANDLE evd, uint64_t expected_cookie, size_t size);

/* Bytes that depend on the seed and on their place. */
void fill(uint8_t *bytes, size_t size, size_t seed);
void check_filled(const uint8_t *bytes, size_t size, size_t seed);
