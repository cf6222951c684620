#include "transport/verbs/dialler.h"

#include "base/list.h"
#include "base/os/thread.h"

#include <errno.h>

static void *dial(void *argument)
{
	struct dialler *dialler = argument;
	if (rdma_connect(dialler->id, &dialler->parameters) != 0) {
		dialler->error = errno;
		timer_start(dialler->loop, &dialler->report, 0);
	}
	return NULL;
}

static void report_failure(struct timer *timer)
{
	struct dialler *dialler = container_of(timer, struct dialler, report);
	dialler_finish(dialler);
	dialler->failed(dialler, dialler->error);
}

int dialler_start(struct dialler *dialler, struct loop *loop, struct rdma_cm_id *id,
                  struct rdma_conn_param parameters)
{
	dialler->loop = loop;
	dialler->id = id;
	dialler->parameters = parameters;
	dialler->report.due = report_failure;
	int error = thread_start(&dialler->thread, "dapple-dial", dial, dialler);
	if (error)
		dialler->loop = NULL;
	return error;
}

void dialler_finish(struct dialler *dialler)
{
	if (!dialler->loop)
		return;
	pthread_join(dialler->thread, NULL);
	timer_stop(dialler->loop, &dialler->report);
	dialler->loop = NULL;
}

/* The thread's one cancellation point is the write() that carries the command, and it holds nothing there. */
void dialler_interrupt(struct dialler *dialler)
{
	if (dialler->loop)
		pthread_cancel(dialler->thread);
	dialler_finish(dialler);
}
