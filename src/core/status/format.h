/*
 * What a program publishes for `dapple status`: a table of records, with no pointers in it.
 *
 * A provider that has an adapter open holds a memfd, named STATUS_FILE and the table's address in hex. The
 * table is that file. Only where `ulimit -f` keeps the file empty is it ordinary memory, at that address.
 *
 * Nobody locks it, so that it can be read while the program is stopped anywhere. A reader may therefore find
 * a record half written. It trusts no number, and no text to have an end.
 */
#pragma once

#include "base/address.h"
#include "base/identity.h"

#include <dat2/udat.h>

#include <dat2/dat_ib_extensions.h>
#include <stdatomic.h>
#include <stdint.h>

#define STATUS_FILE "dapple-status@"

enum {
	STATUS_VERSION = 2, /* Rises with any change to this file. */
	STATUS_RECORDS = 1 << 16,
	STATUS_ENDINGS = 16, /* Kept for each adapter. */
};

enum record_kind {
	RECORD_FREE,
	RECORD_ADAPTER,  /* Has a name, an address and an identity. */
	RECORD_LISTENER, /* Has a qualifier. */
	RECORD_SRQ,      /* Has receives. */
	RECORD_REQUEST,  /* A connection request that awaits the program's answer. */
	RECORD_ENDPOINT,
	RECORD_DATAGRAM_ENDPOINT,
	RECORD_DATAGRAM_PEER,
	RECORD_ENDING, /* An endpoint, just before its connection or attempt ended. */
};

enum ending_reason {
	REASON_DISCONNECTED, /* These two are the program's own doing. */
	REASON_FREED,
	REASON_REQUEST_FAILED,
	REASON_RECEIVE_FAILED,
	REASON_WATERMARK,
	REASON_PEER_DISCONNECTED,
	REASON_REJECTED,
	REASON_NO_LISTENER,
	REASON_BROKEN, /* From here on, a transport may know more. */
	REASON_TRANSFER_REFUSED,
	REASON_REFUSED,
	REASON_UNREACHABLE,
	REASON_TIMED_OUT,
};

/* How full a queue is. */
struct queue_level {
	uint32_t count, lent, depth;
};

/* Bytes of RDMA writes and atomics, and of reads. */
struct accesses {
	uint64_t written, read;
};

struct status_record {
	_Atomic uint8_t kind;  /* enum record_kind. Set last. */
	uint8_t state;         /* DAT_EP_STATE */
	uint8_t passive;       /* The peer called. */
	uint8_t starving;      /* A message waits for a receive. */
	uint8_t on_device;     /* Of an SRQ: the receives that it can give are those that count as lent. */
	uint8_t reason;        /* enum ending_reason */
	uint8_t counts_peer;   /* `by_peer` is kept. */
	uint64_t serial;       /* Rises with each new record, from 1. */
	uint64_t adapter;      /* The same in all records of one adapter, its own included. */
	union address address; /* The peer's, or an adapter's own. */
	int32_t socket;        /* The descriptor of the TCP socket that carries its data, or -1. */
	uint64_t qualifier;    /* The listener's, whichever side that is. */
	uint64_t twin;         /* Unless 0, the record of the other end has the same. */
	uint64_t srq;          /* The serial of the one that it takes its receives from, or 0. */
	char transport[8];
	struct identity identity; /* The peer's, or an adapter's own. */
	union {
		char name[DAT_NAME_MAX_LENGTH];
		struct { /* The data path writes these in place. */
			struct accesses by_peer;
			struct queue_level requests, receives;
			uint64_t counters[DCNT_EP_ALL_COUNTERS];
			struct accesses mapped; /* To the twin's memory. Its process cannot count those. */
		};
		struct {
			int64_t end_time; /* Seconds since 1970. */
			char end_text[280];
		};
	};
};

struct status_table {
	uint32_t version;  /* First in every version. 0 while the table is being made. */
	uint32_t used;     /* No later record has ever been. */
	uint32_t left_out; /* Endpoints and SRQs that found the table full. */
	_Alignas(64) struct status_record records[STATUS_RECORDS];
};

_Static_assert(sizeof(struct status_record) == 448, "whole cache lines, so that threads share none");
