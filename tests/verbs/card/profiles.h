/* Families of RDMA cards. README.md names the source of each habit. */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

enum fabric { INFINIBAND, ROCE, IWARP };

enum habit {
	READS_FIRST_SEGMENT = 1 << 0, /* Of a write or read, if the list is not NULL, however short it is. */
	PLACES_AT_POLL = 1 << 1,      /* ibv_poll_cq() copies a small message to the posted address. */
	DIRECT_VERBS = 1 << 2,        /* mlx5dv_create_qp() works, and can turn that off. */
	COUNTS_BLOCKS = 1 << 3,       /* The send queue's limit is in blocks of 64 bytes. */
	LOWERS_INLINE = 1 << 4,       /* Too large an inline size is lowered, and not refused. */
	LEAVES_ERRNO = 1 << 5,        /* A refused queue pair does not set it. */
	FLUSHES_SUCCESSES = 1 << 6, /* A failure is reported for the oldest request that was not reported. */
	CHECKS_EMPTY_WRITES = 1 << 7, /* They need a valid key. */
	NEEDS_GRH = 1 << 8,
	FEIGNS_WINDOWS = 1 << 9,    /* The kernel announces memory windows that the driver does not have. */
	REFUSES_IN_ERROR = 1 << 10, /* A queue pair that has failed takes no posts. */
	OLD_KERNEL = 1 << 11,       /* Before Linux 5.12, fork() takes registered pages from the parent. */
	GARBLES = 1 << 12,          /* One byte of each very long transfer. */
};

struct profile {
	const char *name;
	enum fabric fabric;
	unsigned habits;
	uint32_t max_inline, max_message;
	struct ibv_device_attr device;
};

/* NULL if there is none of that name. */
const struct profile *profile_named(const char *name);

/* The card has one port, which is cabled to itself. */
enum { CARD_LID = 0x2a, ROCE_IPV4_INDEX = 3 };
static const uint16_t card_pkeys[] = {0xffff, 0x0012, 0x0034, 0x8034};

/* False past the last. */
bool profile_gid(const struct profile *profile, uint32_t index, struct ibv_gid_entry *entry);
