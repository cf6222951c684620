/*
 * An adapter's connections, as `dapple status` shows them. A snapshot is put together from copies of the
 * core's own structs, read without a lock and trusted in nothing, so it costs the data path no instruction.
 * The command takes one from outside the process where it may, and the service thread does where it may not.
 */
#pragma once

#include "core/transport.h"

enum { KEPT_ENDINGS = 16, MOST_ROWS = 1 << 16 };

/* Whoever reads another process's structs has to have been compiled with the same. */
struct build {
	char version[16];
	uint64_t layout;
};

struct build this_build(void);

struct other_end {
	union address address;
	int32_t process;    /* On this host, or 0. */
	uint64_t qualifier; /* The listener's, whichever side that is. */
	char transport[TRANSPORT_NAME_SIZE];
	uint8_t passive; /* It called us. */
};

enum own_call { OWN_NONE, OWN_DISCONNECT, OWN_FREE };

/* The first of these that says something is the reason. */
struct why {
	uint8_t own_call;                       /* enum own_call */
	uint8_t request_status, receive_status; /* DAT_DTO_COMPLETION_STATUS */
	uint8_t overdrawn;
	uint8_t cause; /* enum cause */
};

struct past_connection {
	int64_t end_time; /* Seconds since 1970, or 0 in a place not yet used. */
	struct other_end peer;
	uint8_t state; /* DAT_EP_STATE, just before. */
	struct why why;
};

struct history {
	struct past_connection ring[KEPT_ENDINGS];
	uint64_t count;
};

enum row_kind { ROW_LISTENER, ROW_CALLER, ROW_CONNECTION, ROW_DATAGRAM_ENDPOINT, ROW_DATAGRAM_PEER };

struct row {
	uint8_t kind; /* enum row_kind. A listener has only a qualifier, and a caller only its `peer`. */
	uint8_t state, starving, shares_receives;
	struct other_end peer;
	uint64_t bytes_sent, bytes_received;
	uint32_t requests, request_depth, receives, receive_depth;
};

/* One block with no pointers. Its texts may lack their ends, and its numbers may be anything. */
struct snapshot {
	struct build build;
	char name[DAT_NAME_MAX_LENGTH];
	union address address;
	struct history history;
	uint8_t partial; /* There were too many rows, or the lists kept changing. */
	uint32_t idle_endpoints;
	uint32_t row_count;
	struct row rows[];
};

static inline size_t snapshot_size(uint32_t row_count)
{
	return sizeof(struct snapshot) + row_count * sizeof(struct row);
}

/* A process's memory. Only whole, aligned words are asked for. */
struct view {
	bool (*read)(const struct view *view, void *to, const void *from, size_t size);
};

struct monitor;

/* For free(), and a dispose_flush(). NULL if memory is short or the adapter cannot be read. */
struct snapshot *snapshot_take(const struct view *view, const struct monitor *at);
