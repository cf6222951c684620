#include "base/mem/dispose.h"

#include "base/compiler.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#ifndef __has_feature
#define __has_feature(name) 0 /* gcc lacks it. */
#endif

static _Atomic(void *) disposed; /* Each block begins with the address of the next. */
static _Atomic(struct disposal *) disposals;

OUT_OF_LINE void dispose(void *block)
{
#if defined __SANITIZE_ADDRESS__ || __has_feature(address_sanitizer)
	free(block); /* Or it could not see a use in the meantime. */
#else
	if (!block)
		return;
	void *next = atomic_load_explicit(&disposed, memory_order_relaxed);
	do
		memcpy(block, &next, sizeof next);
	while (!atomic_compare_exchange_weak_explicit(&disposed, &next, block, memory_order_release,
	                                              memory_order_relaxed));
#endif
}

void dispose_by(struct disposal *disposal)
{
	disposal->next = atomic_load_explicit(&disposals, memory_order_relaxed);
	while (!atomic_compare_exchange_weak_explicit(&disposals, &disposal->next, disposal,
	                                              memory_order_release, memory_order_relaxed))
		;
}

void dispose_flush(void)
{
	struct disposal *disposal = atomic_load_explicit(&disposals, memory_order_relaxed);
	if (disposal)
		disposal = atomic_exchange_explicit(&disposals, NULL, memory_order_acquire);
	for (struct disposal *next; disposal; disposal = next) {
		next = disposal->next;
		disposal->finish(disposal);
	}
	if (!atomic_load_explicit(&disposed, memory_order_relaxed))
		return;
	for (void *block = atomic_exchange_explicit(&disposed, NULL, memory_order_acquire), *next; block;
	     block = next) {
		memcpy(&next, block, sizeof next);
		free(block);
	}
}
