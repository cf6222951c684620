#include "transport/verbs/cm/mailbox.h"

#include "base/log.h"
#include "base/mem/dispose.h"
#include "base/os/clock.h"
#include "transport/verbs/port/path.h"
#include "transport/verbs/qp/memory.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
	LONGEST_MESSAGE = 320, /* Old versions allowed more data. A longer one could stop the queue pair. */
	MOST_HANDLES = 4096,   /* Anybody can ask for an answer, and a card has only so many. */
	BATCH = 16,
	RETRY_HANDLE_NS = 2000000000, /* On RoCE, each try for a dead host blocks for a second. */
};

struct buffer {
	struct ibv_grh header;
	uint8_t bytes[LONGEST_MESSAGE];
};

struct handle {
	struct route route;
	struct ibv_ah *ah; /* NULL if it could not be made. */
	uint64_t retry_ns;
	struct table_entry by_route;
	struct list node;
	struct mailbox *mailbox;

	/* While it is being made, which is while messages wait for it. */
	struct list waiting;
	struct slow_call making;
	struct ibv_ah_attr address;
	struct ibv_ah *made;

	struct job end;
};

struct waiting_message {
	struct list node;
	uint32_t qpn;
	struct cm_message message;
};

static int post_receive(struct mailbox *mailbox, uint64_t number)
{
	struct ibv_sge piece = {(uintptr_t)&mailbox->buffers[number], sizeof(struct buffer),
	                        mailbox->mr->lkey};
	struct ibv_recv_wr request = {.wr_id = number, .sg_list = &piece, .num_sge = 1}, *refused;
	return ibv_post_recv(mailbox->qp, &request, &refused);
}

static bool create_queues(struct mailbox *mailbox)
{
	struct ibv_context *context = mailbox->port->context;
	uint32_t depth = mailbox->depth;
	if (!(mailbox->pd = ibv_alloc_pd(context)) ||
	    !(mailbox->channel = ibv_create_comp_channel(context)) ||
	    !(mailbox->arrivals = ibv_create_cq(context, (int)depth, NULL, mailbox->channel, 0)) ||
	    !(mailbox->departures = ibv_create_cq(context, (int)depth, NULL, NULL, 0)) ||
	    !(mailbox->mr = pages_register(mailbox->pd, 2 * (size_t)depth * sizeof(struct buffer))))
		return false;
	mailbox->buffers = mailbox->mr->addr;
	struct ibv_qp_init_attr shape = {
		.send_cq = mailbox->departures,
		.recv_cq = mailbox->arrivals,
		.cap = {.max_send_wr = depth, .max_recv_wr = depth, .max_send_sge = 1, .max_recv_sge = 1},
		.qp_type = IBV_QPT_UD,
		.sq_sig_all = true,
	};
	return (mailbox->qp = ibv_create_qp(mailbox->pd, &shape));
}

static int start(struct mailbox *mailbox)
{
	int error = path_prepare(mailbox->port, mailbox->qp);
	if (!error)
		error = ibv_req_notify_cq(mailbox->arrivals, false);
	for (uint32_t i = 0; !error && i < mailbox->depth; i++)
		error = post_receive(mailbox, i);
	errno = error;
	return error ? port_refused(mailbox->port, "start ucm's queue pair") : 0;
}

/* It keeps its number, and what is lost is sent again. */
static void restart(struct job *job)
{
	struct mailbox *mailbox = container_of(job, struct mailbox, restart);
	if (ibv_modify_qp(mailbox->qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_RESET}, IBV_QP_STATE) != 0)
		return;
	struct ibv_wc stale[BATCH];
	while (ibv_poll_cq(mailbox->arrivals, BATCH, stale) > 0 ||
	       ibv_poll_cq(mailbox->departures, BATCH, stale) > 0)
		continue;
	mailbox->sending = 0;
	mailbox->failed = start(mailbox) != 0;
}

/* One failed transfer stops the queue pair. */
static void fail(struct mailbox *mailbox, const struct ibv_wc *failure)
{
	log_debug("%s: ucm's queue pair: %s", port_name(mailbox->port), ibv_wc_status_str(failure->status));
	mailbox->failed = true;
	loop_defer(mailbox->port->loop, &mailbox->restart, restart);
}

int mailbox_open(struct mailbox *mailbox, const struct port *port, struct helpers *helpers, uint32_t depth)
{
	uint32_t most =
		(uint32_t)MIN(family_deepest_send_queue(&port->family, &port->device), port->device.max_cqe);
	*mailbox = (struct mailbox){.port = port, .helpers = helpers, .depth = MIN(depth, most)};
	list_init(&mailbox->handles);
	if (!create_queues(mailbox))
		return port_refused(port, "make ucm's queue pair");
	return start(mailbox);
}

static void destroy_handle(struct job *job)
{
	struct handle *handle = container_of(job, struct handle, end);
	if (handle->ah)
		without_lock (handle->mailbox->port->loop)
			ibv_destroy_ah(handle->ah);
	dispose(handle);
}

static void forget_handles(struct mailbox *mailbox)
{
	list_for_each (node, &mailbox->handles) {
		struct handle *handle = container_of(node, struct handle, node);
		list_remove(node);
		table_remove(&mailbox->by_route, &handle->by_route);
		loop_defer(mailbox->port->loop, &handle->end, destroy_handle);
	}
	mailbox->stale_handles = false;
}

static void destroy_queues(const struct mailbox *mailbox)
{
	pages_free(mailbox->mr);
	if (mailbox->departures)
		ibv_destroy_cq(mailbox->departures);
	if (mailbox->arrivals)
		ibv_destroy_cq(mailbox->arrivals);
	if (mailbox->channel)
		ibv_destroy_comp_channel(mailbox->channel);
	if (mailbox->pd)
		ibv_dealloc_pd(mailbox->pd);
}

void mailbox_close(struct mailbox *mailbox)
{
	if (!mailbox->port)
		return;
	struct loop *loop = mailbox->port->loop;
	loop_run_deferred(loop);
	if (mailbox->qp)
		without_lock (loop)
			ibv_destroy_qp(mailbox->qp);
	forget_handles(mailbox);
	loop_run_deferred(loop);
	without_lock (loop)
		destroy_queues(mailbox);
}

bool mailbox_is_sent(struct mailbox *mailbox)
{
	struct ibv_wc done;
	while (mailbox->sending && !mailbox->failed && ibv_poll_cq(mailbox->departures, 1, &done) == 1) {
		mailbox->sending--;
		if (done.status != IBV_WC_SUCCESS)
			fail(mailbox, &done);
	}
	return mailbox->sending == 0 && mailbox->waiting == 0;
}

static void post(struct mailbox *mailbox, struct ibv_ah *ah, uint32_t qpn, const struct cm_message *message)
{
	if (mailbox->failed || mailbox->sending == mailbox->depth)
		return;
	uint8_t *bytes = mailbox->buffers[mailbox->depth + mailbox->next_buffer].bytes;
	struct ibv_sge piece = {(uintptr_t)bytes, (uint32_t)cm_encode(message, bytes), mailbox->mr->lkey};
	struct ibv_send_wr *refused,
		request = {
			.sg_list = &piece,
			.num_sge = 1,
			.opcode = IBV_WR_SEND,
			.wr.ud = {.ah = ah, .remote_qpn = qpn, .remote_qkey = DATAGRAM_QKEY},
		};
	if (ibv_post_send(mailbox->qp, &request, &refused) != 0)
		return;
	mailbox->next_buffer = (mailbox->next_buffer + 1) % mailbox->depth;
	mailbox->sending++;
}

static int make_handle(struct slow_call *call)
{
	struct handle *handle = container_of(call, struct handle, making);
	handle->made = ibv_create_ah(handle->mailbox->pd, &handle->address);
	return handle->made ? 0 : errno;
}

static void send_waiting(struct slow_call *call, int error)
{
	struct handle *handle = container_of(call, struct handle, making);
	struct mailbox *mailbox = handle->mailbox;
	handle->ah = handle->made;
	handle->retry_ns = now_ns() + RETRY_HANDLE_NS;
	if (!handle->ah)
		log_debug("%s: no path to a ucm peer: %s", port_name(mailbox->port), strerror(error));
	list_for_each (node, &handle->waiting) {
		struct waiting_message *waiting = container_of(node, struct waiting_message, node);
		if (handle->ah)
			post(mailbox, handle->ah, waiting->qpn, &waiting->message);
		mailbox->waiting--;
		list_remove(node);
		dispose(waiting);
	}
}

static struct handle *handle_for(struct mailbox *mailbox, const struct route *route)
{
	uint64_t key = route_hash(route);
	for (struct table_entry *entry = table_find(&mailbox->by_route, key); entry;
	     entry = table_find_next(entry))
		if (memcmp(&container_of(entry, struct handle, by_route)->route, route, sizeof *route) == 0)
			return container_of(entry, struct handle, by_route);
	struct handle *handle = malloc(sizeof *handle);
	if (!handle)
		return NULL;
	*handle = (struct handle){
		.route = *route, .mailbox = mailbox, .making = {.call = make_handle, .done = send_waiting}};
	if (!table_insert(&mailbox->by_route, &handle->by_route, key)) {
		dispose(handle);
		return NULL;
	}
	list_init(&handle->waiting);
	list_append(&mailbox->handles, &handle->node);
	return handle;
}

/* Messages to dead hosts may fill the mailbox's depth, and then each further port still gets one place. */
static void await_handle(struct handle *handle, uint32_t qpn, const struct cm_message *message)
{
	struct mailbox *mailbox = handle->mailbox;
	bool first = list_empty(&handle->waiting);
	if (now_ns() < handle->retry_ns || mailbox->waiting >= mailbox->depth + (first ? MOST_HANDLES : 0))
		return;
	struct waiting_message *waiting = malloc(sizeof *waiting);
	if (!waiting)
		return;
	*waiting = (struct waiting_message){.qpn = qpn, .message = *message};
	list_append(&handle->waiting, &waiting->node);
	mailbox->waiting++;
	if (first) {
		handle->address = path_address(mailbox->port, &handle->route);
		helpers_submit(mailbox->helpers, &handle->making);
	}
}

void mailbox_send(struct mailbox *mailbox, const struct ucm_peer *to, const struct cm_message *message)
{
	if (mailbox_is_sent(mailbox) && (mailbox->stale_handles || mailbox->by_route.count >= MOST_HANDLES))
		forget_handles(mailbox);
	struct handle *handle = handle_for(mailbox, &to->route);
	if (handle && handle->ah)
		post(mailbox, handle->ah, to->qpn, message);
	else if (handle)
		await_handle(handle, to->qpn, message);
}

bool mailbox_rearm(struct mailbox *mailbox)
{
	struct ibv_cq *cq;
	void *unused;
	if (ibv_get_cq_event(mailbox->channel, &cq, &unused) != 0)
		return errno == EAGAIN;
	ibv_ack_cq_events(cq, 1);
	return ibv_req_notify_cq(cq, false) == 0;
}

bool mailbox_receive(struct mailbox *mailbox, struct cm_message *message)
{
	struct ibv_wc done;
	while (!mailbox->failed && ibv_poll_cq(mailbox->arrivals, 1, &done) == 1) {
		if (done.status != IBV_WC_SUCCESS) {
			fail(mailbox, &done);
			return false;
		}
		bool valid = done.byte_len >= sizeof(struct ibv_grh) &&
		             cm_decode(message, mailbox->buffers[done.wr_id].bytes,
		                       done.byte_len - sizeof(struct ibv_grh));
		post_receive(mailbox, done.wr_id);
		if (valid && message->source_qpn == done.src_qp)
			return true;
	}
	return false;
}
