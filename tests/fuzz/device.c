#include "device.h"

#include "fuzz.h"

#include <arpa/inet.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#undef ibv_query_port
#undef ibv_reg_mr

enum { DEPTH = 64, CQ_ENTRIES = 4 * DEPTH, MOST_READS = 16, MOST_NOTICES = 16, LARGEST_QPN = 0xffffff };

struct channel {
	struct ibv_comp_channel public;
	unsigned count;
	struct ibv_cq *notices[MOST_NOTICES];
};

struct cq {
	struct ibv_cq public;
	bool armed;
	unsigned taken, added;
	struct ibv_wc entries[CQ_ENTRIES];
};

struct qp {
	struct ibv_qp public;
	bool signals_all, peer_is_lost;
	unsigned taken, added;
	struct receive {
		uint64_t id;
		struct ibv_sge piece;
	} receives[DEPTH];
};

static struct {
	bool ethernet;
	void (*sent)(const uint8_t *bytes, size_t size);
	uint32_t numbers, keys;
	unsigned objects;
	struct qp *first, *latest;
} mock;

void device_reset(bool ethernet, void (*sent)(const uint8_t *bytes, size_t size))
{
	memset(&mock, 0, sizeof mock);
	mock.ethernet = ethernet;
	mock.sent = sent;
}

static void *create(size_t size)
{
	void *object = calloc(1, size);
	REQUIRE(object);
	mock.objects++;
	return object;
}

static int destroy(void *object)
{
	mock.objects--;
	free(object);
	return 0;
}

/* Completions. */

static void complete(struct ibv_cq *queue, struct ibv_wc entry)
{
	struct cq *cq = (struct cq *)queue;
	REQUIRE(cq->added - cq->taken < CQ_ENTRIES);
	cq->entries[cq->added++ % CQ_ENTRIES] = entry;
	if (!cq->armed)
		return;
	cq->armed = false;
	struct channel *channel = (struct channel *)queue->channel;
	REQUIRE(channel->count < MOST_NOTICES);
	channel->notices[channel->count++] = queue;
	eventfd_write(channel->public.fd, 1);
}

static int poll_cq(struct ibv_cq *queue, int most, struct ibv_wc *entries)
{
	struct cq *cq = (struct cq *)queue;
	int count = 0;
	while (count < most && cq->taken != cq->added)
		entries[count++] = cq->entries[cq->taken++ % CQ_ENTRIES];
	return count;
}

static int arm_cq(struct ibv_cq *queue, int solicited_only)
{
	(void)solicited_only;
	((struct cq *)queue)->armed = true;
	return 0;
}

static struct ibv_cq *take_notice(struct channel *channel, unsigned index)
{
	struct ibv_cq *queue = channel->notices[index];
	channel->notices[index] = channel->notices[--channel->count];
	eventfd_read(channel->public.fd, &(eventfd_t){0});
	return queue;
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context)
{
	errno = EAGAIN;
	if (!((struct channel *)channel)->count)
		return -1;
	*cq = take_notice((struct channel *)channel, 0);
	*cq_context = (*cq)->cq_context;
	return 0;
}

void ibv_ack_cq_events(struct ibv_cq *cq, unsigned nevents)
{
	(void)cq, (void)nevents;
}

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
	struct ibv_comp_channel *channel = create(sizeof(struct channel));
	*channel =
		(struct ibv_comp_channel){.context = context, .fd = eventfd(0, EFD_SEMAPHORE | EFD_NONBLOCK)};
	return channel;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
	close(channel->fd);
	return destroy(channel);
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
                             struct ibv_comp_channel *channel, int comp_vector)
{
	(void)comp_vector;
	struct ibv_cq *cq = create(sizeof(struct cq));
	*cq = (struct ibv_cq){.context = context, .channel = channel, .cq_context = cq_context, .cqe = cqe};
	return cq;
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
	struct channel *channel = (struct channel *)cq->channel;
	for (unsigned i = channel ? channel->count : 0; i--;)
		if (channel->notices[i] == cq)
			take_notice(channel, i);
	return destroy(cq);
}

/* Queue pairs. */

static void complete_receive(struct qp *qp, struct ibv_wc entry)
{
	entry.wr_id = qp->receives[qp->taken++ % DEPTH].id;
	entry.opcode = IBV_WC_RECV;
	entry.qp_num = qp->public.qp_num;
	complete(qp->public.recv_cq, entry);
}

static void fail(struct qp *qp)
{
	qp->public.state = IBV_QPS_ERR;
	while (qp->taken != qp->added)
		complete_receive(qp, (struct ibv_wc){.status = IBV_WC_WR_FLUSH_ERR});
}

static bool can_receive(const struct qp *qp)
{
	return qp && qp->public.state == IBV_QPS_RTS && qp->taken != qp->added;
}

void device_deliver(const void *bytes, size_t size, uint32_t source_qpn)
{
	struct qp *qp = mock.first;
	if (!can_receive(qp))
		return;
	const struct ibv_sge *piece = &qp->receives[qp->taken % DEPTH].piece;
	uint32_t length = (uint32_t)(sizeof(struct ibv_grh) + size);
	if (length > piece->length) {
		complete_receive(qp, (struct ibv_wc){.status = IBV_WC_LOC_LEN_ERR});
		fail(qp);
		return;
	}
	memcpy((uint8_t *)(uintptr_t)piece->addr + sizeof(struct ibv_grh), bytes, size);
	complete_receive(qp, (struct ibv_wc){.byte_len = length, .src_qp = source_qpn});
}

void device_deliver_data(void)
{
	if (can_receive(mock.latest) && mock.latest->public.qp_type == IBV_QPT_RC)
		complete_receive(mock.latest, (struct ibv_wc){0});
}

void device_lose_peer(void)
{
	if (mock.latest && mock.latest->public.qp_type == IBV_QPT_RC)
		mock.latest->peer_is_lost = true;
}

static int post_receive(struct ibv_qp *pair, struct ibv_recv_wr *request, struct ibv_recv_wr **refused)
{
	struct qp *qp = (struct qp *)pair;
	for (; (*refused = request); request = request->next) {
		if (qp->added - qp->taken == DEPTH)
			return ENOMEM;
		qp->receives[qp->added++ % DEPTH] = (struct receive){
			request->wr_id, request->num_sge ? *request->sg_list : (struct ibv_sge){0}};
	}
	if (pair->state == IBV_QPS_ERR)
		fail(qp);
	return 0;
}

static int post_send(struct ibv_qp *pair, struct ibv_send_wr *request, struct ibv_send_wr **refused)
{
	struct qp *qp = (struct qp *)pair;
	for (; (*refused = request); request = request->next) {
		if (pair->state < IBV_QPS_RTS)
			return EINVAL;
		if (pair->qp_type == IBV_QPT_UD) /* A sanitizer sees if the handle is gone. */
			REQUIRE(request->wr.ud.ah->context == pair->context);
		if (qp == mock.first && mock.sent && pair->state == IBV_QPS_RTS)
			mock.sent((uint8_t *)(uintptr_t)request->sg_list->addr, request->sg_list->length);
		enum ibv_wc_status status = pair->state == IBV_QPS_ERR ? IBV_WC_WR_FLUSH_ERR
		                            : qp->peer_is_lost         ? IBV_WC_RETRY_EXC_ERR
		                                                       : IBV_WC_SUCCESS;
		if (status || qp->signals_all || request->send_flags & IBV_SEND_SIGNALED)
			complete(pair->send_cq,
			         (struct ibv_wc){request->wr_id, status, .qp_num = pair->qp_num});
		if (status)
			fail(qp);
	}
	return 0;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
	struct qp *qp = mock.latest = create(sizeof *qp);
	qp->signals_all = qp_init_attr->sq_sig_all;
	qp->public = (struct ibv_qp){.context = pd->context,
	                             .qp_context = qp_init_attr->qp_context,
	                             .pd = pd,
	                             .send_cq = qp_init_attr->send_cq,
	                             .recv_cq = qp_init_attr->recv_cq,
	                             .qp_num = FIRST_QPN + mock.numbers,
	                             .qp_type = qp_init_attr->qp_type};
	if (!mock.numbers++)
		mock.first = qp;
	return &qp->public;
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
	if (mock.first == (struct qp *)qp)
		mock.first = NULL;
	if (mock.latest == (struct qp *)qp)
		mock.latest = NULL;
	return destroy(qp);
}

static int gid_count(void)
{
	return mock.ethernet ? 2 : 1;
}

static void check_address(const struct ibv_ah_attr *address)
{
	REQUIRE(address->port_num == 1 && (address->is_global || !mock.ethernet));
	REQUIRE(!address->is_global || address->grh.sgid_index < gid_count());
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
	if (attr_mask & IBV_QP_AV) {
		check_address(&attr->ah_attr);
		REQUIRE(attr->dest_qp_num <= LARGEST_QPN && attr->path_mtu >= IBV_MTU_256 &&
		        attr->path_mtu <= IBV_MTU_2048);
	}
	REQUIRE(attr->max_rd_atomic <= MOST_READS && attr->max_dest_rd_atomic <= MOST_READS);
	if (!(attr_mask & IBV_QP_STATE))
		return 0;
	qp->state = attr->qp_state;
	if (qp->state == IBV_QPS_ERR)
		fail((struct qp *)qp);
	else if (qp->state == IBV_QPS_RESET)
		((struct qp *)qp)->taken = ((struct qp *)qp)->added;
	return 0;
}

/* The objects that only have to exist. */

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	check_address(attr);
	struct ibv_ah *ah = create(sizeof *ah);
	ah->context = pd->context;
	return ah;
}

int ibv_destroy_ah(struct ibv_ah *ah)
{
	return destroy(ah);
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	struct ibv_pd *pd = create(sizeof *pd);
	pd->context = context;
	return pd;
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
	return destroy(pd);
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova, unsigned access)
{
	(void)iova, (void)access;
	struct ibv_mr *mr = create(sizeof *mr);
	mock.keys++;
	*mr = (struct ibv_mr){pd->context, pd, addr, length, .lkey = mock.keys, .rkey = mock.keys};
	return mr;
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	return ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, (unsigned)access);
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
	return destroy(mr);
}

struct ibv_device **ibv_get_device_list(int *num_devices)
{
	static struct ibv_device only = {.transport_type = IBV_TRANSPORT_IB, .name = "mock0"},
				 *list[] = {&only, NULL};
	if (num_devices)
		*num_devices = 1;
	return list;
}

void ibv_free_device_list(struct ibv_device **list)
{
	(void)list;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	struct ibv_context *context = create(sizeof *context);
	*context = (struct ibv_context){
		.device = device,
		.ops = {.poll_cq = poll_cq,
	                .req_notify_cq = arm_cq,
	                .post_send = post_send,
	                .post_recv = post_receive},
		.async_fd = eventfd(0, 0),
	};
	return context;
}

int ibv_close_device(struct ibv_context *context)
{
	REQUIRE(mock.objects == 1);
	close(context->async_fd);
	return destroy(context);
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
	(void)context;
	enum { MANY = 1000 };
	*device_attr = (struct ibv_device_attr){.max_qp = MANY,
	                                        .max_cq = MANY,
	                                        .max_mr = MANY,
	                                        .max_pd = MANY,
	                                        .max_qp_wr = DEPTH,
	                                        .max_cqe = CQ_ENTRIES,
	                                        .max_sge = 4,
	                                        .max_qp_rd_atom = MOST_READS,
	                                        .max_qp_init_rd_atom = MOST_READS,
	                                        .atomic_cap = IBV_ATOMIC_HCA};
	return 0;
}

/* The header's own ibv_query_port() has cleared a whole struct ibv_port_attr. */
int ibv_query_port(struct ibv_context *context, uint8_t port_num, struct _compat_ibv_port_attr *port_attr)
{
	(void)context, (void)port_num;
	*(struct ibv_port_attr *)port_attr = (struct ibv_port_attr){
		.state = IBV_PORT_ACTIVE,
		.active_mtu = IBV_MTU_2048,
		.gid_tbl_len = gid_count(),
		.max_msg_sz = INT32_MAX,
		.lid = mock.ethernet ? 0 : DEVICE_LID,
		.link_layer = mock.ethernet ? IBV_LINK_LAYER_ETHERNET : IBV_LINK_LAYER_INFINIBAND};
	return 0;
}

int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port_num, uint32_t gid_index,
                      struct ibv_gid_entry *entry, uint32_t flags, size_t entry_size)
{
	(void)context, (void)port_num, (void)flags, (void)entry_size;
	*entry = (struct ibv_gid_entry){.gid_type = mock.ethernet ? IBV_GID_TYPE_ROCE_V2 : IBV_GID_TYPE_IB};
	inet_pton(AF_INET6, gid_index ? "::ffff:127.0.0.1" : "fe80::1", &entry->gid);
	return 0;
}
