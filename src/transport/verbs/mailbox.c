#include "transport/verbs/mailbox.h"

#include "base/log.h"
#include "base/os/clock.h"
#include "transport/verbs/path.h"

#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
	LONGEST_MESSAGE = 320, /* Old versions allowed more data. A longer one could stop the queue pair. */
	MOST_HANDLES = 4096,
	BATCH = 16,
	RETRY_HANDLE_NS = 2000000000, /* On RoCE, each try for a dead host blocks for a second. */
};

struct letter {
	struct ibv_grh header;
	uint8_t bytes[LONGEST_MESSAGE];
};

struct handle {
	struct route route;
	struct ibv_ah *ah; /* NULL if it could not be made. */
	uint64_t retry_ns;
};

static int post_receive(struct mailbox *mailbox, uint64_t number)
{
	struct ibv_sge piece = {(uintptr_t)&mailbox->letters[number], sizeof(struct letter),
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
	    !(mailbox->letters = calloc(2 * (size_t)depth, sizeof(struct letter))))
		return false;
	mailbox->mr = ibv_reg_mr(mailbox->pd, mailbox->letters, 2 * (size_t)depth * sizeof(struct letter),
	                         IBV_ACCESS_LOCAL_WRITE);
	struct ibv_qp_init_attr shape = {
		.send_cq = mailbox->departures,
		.recv_cq = mailbox->arrivals,
		.cap = {.max_send_wr = depth, .max_recv_wr = depth, .max_send_sge = 1, .max_recv_sge = 1},
		.qp_type = IBV_QPT_UD,
		.sq_sig_all = true,
	};
	return mailbox->mr && (mailbox->qp = ibv_create_qp(mailbox->pd, &shape));
}

static int start(struct mailbox *mailbox)
{
	int error = path_open_datagrams(mailbox->port, mailbox->qp);
	if (!error)
		error = ibv_req_notify_cq(mailbox->arrivals, false);
	for (uint32_t i = 0; !error && i < mailbox->depth; i++)
		error = post_receive(mailbox, i);
	errno = error;
	return error ? port_refused(mailbox->port, "start ucm's queue pair") : 0;
}

/* One failed transfer stops the queue pair. It keeps its number, and what is lost is sent again. */
static void restart(struct mailbox *mailbox, const struct ibv_wc *failure)
{
	log_debug("%s: ucm's queue pair: %s", port_name(mailbox->port), ibv_wc_status_str(failure->status));
	if (ibv_modify_qp(mailbox->qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_RESET}, IBV_QP_STATE) != 0)
		return;
	struct ibv_wc stale[BATCH];
	while (ibv_poll_cq(mailbox->arrivals, BATCH, stale) > 0 ||
	       ibv_poll_cq(mailbox->departures, BATCH, stale) > 0)
		continue;
	mailbox->sending = 0;
	start(mailbox);
}

int mailbox_open(struct mailbox *mailbox, const struct port *port)
{
	uint32_t most = (uint32_t)MIN(port->device.max_qp_wr, port->device.max_cqe);
	*mailbox = (struct mailbox){.port = port, .depth = MIN(port->tuning.ucm.depth, most)};
	if (!create_queues(mailbox))
		return port_refused(port, "make ucm's queue pair");
	fcntl(mailbox->channel->fd, F_SETFL, O_NONBLOCK);
	return start(mailbox);
}

static int compare_routes(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct route));
}

static void destroy_handle(void *handle)
{
	struct ibv_ah *ah = ((struct handle *)handle)->ah;
	if (ah)
		ibv_destroy_ah(ah);
	free(handle);
}

static void destroy_handles(struct mailbox *mailbox)
{
	tdestroy(mailbox->handles, destroy_handle);
	mailbox->handles = NULL;
	mailbox->handle_count = 0;
	mailbox->stale_handles = false;
}

void mailbox_close(struct mailbox *mailbox)
{
	if (mailbox->qp)
		ibv_destroy_qp(mailbox->qp);
	destroy_handles(mailbox);
	if (mailbox->mr)
		ibv_dereg_mr(mailbox->mr);
	free(mailbox->letters);
	if (mailbox->departures)
		ibv_destroy_cq(mailbox->departures);
	if (mailbox->arrivals)
		ibv_destroy_cq(mailbox->arrivals);
	if (mailbox->channel)
		ibv_destroy_comp_channel(mailbox->channel);
	if (mailbox->pd)
		ibv_dealloc_pd(mailbox->pd);
}

bool mailbox_is_sent(struct mailbox *mailbox)
{
	struct ibv_wc done;
	while (mailbox->sending && ibv_poll_cq(mailbox->departures, 1, &done) == 1) {
		mailbox->sending--;
		if (done.status != IBV_WC_SUCCESS)
			restart(mailbox, &done);
	}
	return mailbox->sending == 0;
}

static struct handle *add_handle(struct mailbox *mailbox, const struct route *route)
{
	struct handle *handle = malloc(sizeof *handle);
	if (!handle)
		return NULL;
	*handle = (struct handle){.route = *route};
	if (!tsearch(handle, &mailbox->handles, compare_routes)) {
		free(handle);
		return NULL;
	}
	mailbox->handle_count++;
	return handle;
}

static struct ibv_ah *handle_for(struct mailbox *mailbox, const struct route *route)
{
	struct handle **found = tfind(route, &mailbox->handles, compare_routes);
	struct handle *handle = found ? *found : add_handle(mailbox, route);
	if (!handle)
		return NULL;
	if (!handle->ah && now_ns() >= handle->retry_ns) {
		struct ibv_ah_attr address = path_address(mailbox->port, route);
		handle->ah = ibv_create_ah(mailbox->pd, &address);
		if (!handle->ah)
			log_debug("%s: no path to a ucm peer: %s", port_name(mailbox->port), strerror(errno));
		handle->retry_ns = now_ns() + RETRY_HANDLE_NS;
	}
	return handle->ah;
}

void mailbox_send(struct mailbox *mailbox, const struct ucm_peer *to, const struct cm_message *message)
{
	if (mailbox_is_sent(mailbox) && (mailbox->stale_handles || mailbox->handle_count >= MOST_HANDLES))
		destroy_handles(mailbox);
	struct ibv_ah *ah = handle_for(mailbox, &to->route);
	if (!ah || mailbox->sending == mailbox->depth)
		return;
	uint8_t *bytes = mailbox->letters[mailbox->depth + mailbox->next_letter].bytes;
	struct ibv_sge piece = {(uintptr_t)bytes, (uint32_t)cm_encode(message, bytes), mailbox->mr->lkey};
	struct ibv_send_wr *refused,
		request = {
			.sg_list = &piece,
			.num_sge = 1,
			.opcode = IBV_WR_SEND,
			.wr.ud = {.ah = ah, .remote_qpn = to->qpn, .remote_qkey = DATAGRAM_QKEY},
		};
	if (ibv_post_send(mailbox->qp, &request, &refused) != 0)
		return;
	mailbox->next_letter = (mailbox->next_letter + 1) % mailbox->depth;
	mailbox->sending++;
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
	while (ibv_poll_cq(mailbox->arrivals, 1, &done) == 1) {
		if (done.status != IBV_WC_SUCCESS) {
			restart(mailbox, &done);
			return false;
		}
		bool valid = done.byte_len >= sizeof(struct ibv_grh) &&
		             cm_decode(message, mailbox->letters[done.wr_id].bytes,
		                       done.byte_len - sizeof(struct ibv_grh));
		post_receive(mailbox, done.wr_id);
		if (valid && message->source_qpn == done.src_qp)
			return true;
	}
	return false;
}
