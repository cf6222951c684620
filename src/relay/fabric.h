/* The adapter under a relay, and its events. */
#pragma once

#include "base/list.h"

#include <dat2/udat.h>

/* A device's completion queues are short, so it takes several to serve all connections. */
struct completion_queue {
	DAT_EVD_HANDLE evd;
	DAT_COUNT room;
	struct list node;
};

struct fabric {
	DAT_IA_HANDLE ia;
	DAT_IA_ATTR attributes;
	DAT_CNO_HANDLE cno; /* Of every EVD. */
	DAT_FD events;      /* The CNO's: readable while there are any. */
	DAT_EVD_HANDLE async_evd, request_evd, connection_evd;
	struct list queues;
};

struct region {
	DAT_LMR_HANDLE lmr;
	DAT_LMR_CONTEXT local_key;
	DAT_RMR_CONTEXT remote_key;
};

DAT_RETURN fabric_open(struct fabric *fabric, const char *adapter);

/* Frees whatever is left in the adapter. */
void fabric_close(struct fabric *fabric);

/* Finds a queue with room for so many completions. The caller takes that room, and gives it back. */
DAT_RETURN fabric_find_queue(struct fabric *fabric, DAT_COUNT completions, struct completion_queue **found);

DAT_RETURN fabric_register(const struct fabric *fabric, DAT_PZ_HANDLE zone, void *start, size_t length,
                           DAT_MEM_PRIV_FLAGS rights, struct region *region);

/* Harmless for a zeroed one, and leaves it so. */
void region_free(struct region *region);

/* Handles up to `most` events, and never waits. */
void fabric_drain(struct fabric *fabric, uint32_t most, void (*handle)(struct fabric *, const DAT_EVENT *));

const char *status_name(DAT_RETURN status);
