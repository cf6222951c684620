/*
 * Memory that a peer lends to one connection after another. Their threads are ordered through that peer,
 * which ThreadSanitizer cannot see, so these two tell it. `lender` is any address that stands for the peer.
 */
#pragma once

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#define lent_memory_enter(lender) __tsan_acquire((void *)(lender))
#define lent_memory_leave(lender) __tsan_release((void *)(lender))
#else
#define lent_memory_enter(lender) ((void)(lender))
#define lent_memory_leave(lender) ((void)(lender))
#endif
