/*
 * Copies to and from the program's memory. A fault in one of the program's own calls is the program's, as in
 * memcpy(). Elsewhere nobody asked for the copy, so it is guarded: the kernel tries the memory, and bad
 * memory fails the copy and not the process.
 */
#pragma once

#include "base/compiler.h"
#include "base/mem/copy.h"

#include <stdbool.h>

enum { PROBED_BYTES = 4096 }; /* The smallest page. */

/* Of the calling thread. In this model, the first use cannot allocate. */
extern _Thread_local __attribute__((tls_model("initial-exec"))) bool copies_are_guarded;

/* Until this is called, guarded copies make no call that a sandbox might kill the process for. */
void guarded_use_process_vm(void);

/* Whether all of this memory is there, and may be read or written. It changes no byte. */
bool memory_probe(const void *start, size_t length, bool write);

bool guarded_store(void *to, const void *from, size_t length, bool last);
bool guarded_load(void *to, const void *from, size_t length);

/* `last` says that the transfer ends here: see copy_tail_last(). */
static inline ALWAYS_INLINE bool copy_to_program(void *to, const void *from, size_t length, bool last)
{
	if (unlikely(copies_are_guarded))
		return guarded_store(to, from, length, last);
	if (last)
		copy_tail_last(to, from, length);
	else
		copy_bytes(to, from, length);
	return true;
}

static inline bool copy_from_program(void *to, const void *from, size_t length)
{
	if (unlikely(copies_are_guarded))
		return guarded_load(to, from, length);
	copy_bytes(to, from, length);
	return true;
}
