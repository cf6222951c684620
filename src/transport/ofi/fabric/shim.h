/*
 * libfabric has to run under Dapple's locks, but does not keep the rules about them: it frees when it likes,
 * which can call back into DAT (see base/mem/dispose.h), and it has cancellation points. So within a call of
 * Dapple's, and only there, its own calls of libc are served by shims that do keep them.
 */
#pragma once

#include "base/loop/loop.h"

#include <sys/types.h>

/* What the shims know of one endpoint. It is guarded as that is, and ready when zeroed. */
struct shim {
	struct loop *loop;
	struct timer sweep; /* Wakes the service thread, which frees what was put off. */
	uint32_t unswept;
	bool shares_locks; /* With other processes. */
	ino_t *accepted;   /* The sockets that it has been given, by descriptor. */
	size_t capacity;
};

/* Once libfabric has loaded its providers. */
void shims_install(void);

/* NULL while there is no service thread to wake. */
void shim_set_loop(struct shim *shim, struct loop *loop);

/* Closes what the endpoint has left open: tcp forgets a caller that has yet to speak. */
void shim_destroy(struct shim *shim);

struct shim_scope {
	struct shim *outer;
	int cancelling;
};

struct shim_scope shim_enter(struct shim *shim);
void shim_leave(const struct shim_scope *scope);
