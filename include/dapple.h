/* What Dapple adds to DAT. Link with -ldat2. */
#ifndef DAPPLE_H
#define DAPPLE_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * Zeroed memory that starts on a page, or NULL and errno. Register it like any other. A peer over shared
 * memory then maps it, so its writes, reads and atomics need no system call and no help from this process.
 * A forked child does not inherit it.
 */
void *dapple_mem_alloc(size_t size);

/* Takes what dapple_mem_alloc() returned, or NULL. Free its LMRs first. */
void dapple_mem_free(void *memory);

/* The constant's name, such as "DAT_CONNECTION_EVENT_BROKEN", for an event's event_number. Never NULL. */
const char *dapple_event_name(unsigned event_number);

/* The same for the status of a completion, such as "DAT_DTO_ERR_FLUSHED". */
const char *dapple_dto_status_name(unsigned status);

#ifdef __cplusplus
}
#endif

#endif
