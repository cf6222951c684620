/*
 * rdma_connect() on a thread of its own. siw makes its TCP connection inside that call, which takes minutes
 * if the host is silent. All of this needs the IA's lock.
 */
#pragma once

#include "base/loop/loop.h"

#include <rdma/rdma_cma.h>

/* Zeroed, it is stopped. */
struct dialler {
	/* Only if the call fails. Otherwise the id gets an event. */
	void (*failed)(struct dialler *dialler, int error);

	struct loop *loop; /* NULL unless there is a thread to join. */
	pthread_t thread;
	struct rdma_cm_id *id;
	struct rdma_conn_param parameters;
	int error;
	struct timer report;
};

/* Gives 0 or an errno. Set `failed` first, and keep the private data until the dialler is stopped. */
int dialler_start(struct dialler *dialler, struct loop *loop, struct rdma_cm_id *id,
                  struct rdma_conn_param parameters);

/* Once the id has had its event, when the call is over or about to be. */
void dialler_finish(struct dialler *dialler);

/* At any time. The request may have left or not. */
void dialler_interrupt(struct dialler *dialler);
