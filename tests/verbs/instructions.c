/*
 * How many instructions Dapple adds to a post and a successful poll. A parent steps through both, made with
 * DAT and with bare verbs on the same device, and takes the difference.
 */
#include "harness/suite.h"

#include <glob.h>
#include <infiniband/verbs.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

enum {
	BUDGET = 150,
	SIZE = 8,
	LONG_SIZE = 1000,
	WARM_UP = 8,
	EMPTY_POLLS = 3000,
	SAMPLES = 3,
	DEVICE_US = 2000
};

enum span {
	NOTHING,
	SEND_POST,
	SEND_POLL,
	WRITE_POST,
	WRITE_POLL,
	LONG_POST,
	LONG_POLL,
	RECEIVE_POST,
	RECEIVE_POLL,
	SPANS
};

static bool counting;

/* The parent counts from one of these to the next. */
__attribute__((noinline)) static void mark(void)
{
	if (counting)
		(void)raise(SIGSTOP);
}

#define COUNT(...) (mark(), (void)(__VA_ARGS__), mark())

static void let_device_work(void)
{
	if (counting)
		sleep_us(DEVICE_US);
}

/* What a program would write with each. */

static struct {
	struct side a, b;
	DAT_VADDR address;
	DAT_LMR_CONTEXT key;
	DAT_VADDR remote_address;
	DAT_RMR_CONTEXT remote_key;
} dat;

static struct {
	struct ibv_cq *cq[2];
	struct ibv_qp *qp[2];
	uint64_t address;
	uint32_t key, remote_key;
} bare;

static uint64_t cookie;

__attribute__((noinline)) static void dat_send(void)
{
	DAT_LMR_TRIPLET segment = {
		.virtual_address = dat.address, .segment_length = SIZE, .lmr_context = dat.key};
	CHECK(dat_ep_post_send(dat.a.ep, 1, &segment, (DAT_DTO_COOKIE){.as_64 = cookie}, 0) == DAT_SUCCESS);
}

__attribute__((noinline)) static void dat_write(uint32_t size)
{
	DAT_LMR_TRIPLET segment = {
		.virtual_address = dat.address, .segment_length = size, .lmr_context = dat.key};
	DAT_RMR_TRIPLET target = {dat.remote_address, size, dat.remote_key};
	CHECK(dat_ep_post_rdma_write(dat.a.ep, 1, &segment, (DAT_DTO_COOKIE){.as_64 = cookie}, &target, 0) ==
	      DAT_SUCCESS);
}

__attribute__((noinline)) static void dat_receive(void)
{
	DAT_LMR_TRIPLET segment = {dat.remote_address, SIZE, dat.remote_key};
	CHECK(dat_ep_post_recv(dat.b.ep, 1, &segment, (DAT_DTO_COOKIE){.as_64 = cookie}, 0) == DAT_SUCCESS);
}

__attribute__((noinline)) static void dat_poll(DAT_EVD_HANDLE evd)
{
	DAT_EVENT event;
	while (dat_evd_dequeue(evd, &event) != DAT_SUCCESS)
		continue;
	const DAT_DTO_COMPLETION_EVENT_DATA *done = &event.event_data.dto_completion_event_data;
	CHECK(done->status == DAT_DTO_SUCCESS && done->user_cookie.as_64 == cookie);
}

__attribute__((noinline)) static void bare_send(void)
{
	struct ibv_sge piece = {bare.address, SIZE, bare.key};
	struct ibv_send_wr *refused, request = {.wr_id = cookie,
	                                        .sg_list = &piece,
	                                        .num_sge = 1,
	                                        .opcode = IBV_WR_SEND,
	                                        .send_flags = IBV_SEND_SIGNALED | IBV_SEND_INLINE};
	CHECK(ibv_post_send(bare.qp[0], &request, &refused) == 0);
}

__attribute__((noinline)) static void bare_write(uint32_t size, unsigned flags)
{
	struct ibv_sge piece = {bare.address, size, bare.key};
	struct ibv_send_wr *refused, request = {.wr_id = cookie,
	                                        .sg_list = &piece,
	                                        .num_sge = 1,
	                                        .opcode = IBV_WR_RDMA_WRITE,
	                                        .send_flags = flags,
	                                        .wr.rdma = {bare.address, bare.remote_key}};
	CHECK(ibv_post_send(bare.qp[0], &request, &refused) == 0);
}

#define dat_short_write() dat_write(SIZE)
#define dat_long_write() dat_write(LONG_SIZE)
#define bare_short_write() bare_write(SIZE, IBV_SEND_SIGNALED | IBV_SEND_INLINE)
#define bare_long_write() bare_write(LONG_SIZE, IBV_SEND_SIGNALED)

__attribute__((noinline)) static void bare_receive(void)
{
	struct ibv_sge piece = {bare.address, SIZE, bare.key};
	struct ibv_recv_wr *refused, request = {.wr_id = cookie, .sg_list = &piece, .num_sge = 1};
	CHECK(ibv_post_recv(bare.qp[1], &request, &refused) == 0);
}

__attribute__((noinline)) static void bare_poll(struct ibv_cq *cq)
{
	struct ibv_wc done;
	while (ibv_poll_cq(cq, 1, &done) != 1)
		continue;
	CHECK(done.status == IBV_WC_SUCCESS && done.wr_id == cookie);
}

/* The parent knows the spans by this order. */
#define ROUND(api, requests, receives)                                                                       \
	(COUNT(0), COUNT(api##_receive()), COUNT(api##_send()), let_device_work(),                           \
	 COUNT(api##_poll(requests)), COUNT(api##_poll(receives)), COUNT(api##_short_write()),               \
	 let_device_work(), COUNT(api##_poll(requests)), COUNT(api##_long_write()), let_device_work(),       \
	 COUNT(api##_poll(requests)))
static const enum span order[SPANS] = {NOTHING,    RECEIVE_POST, SEND_POST, SEND_POLL, RECEIVE_POLL,
                                       WRITE_POST, WRITE_POLL,   LONG_POST, LONG_POLL};

static void connect_bare(struct ibv_qp *qp, uint32_t peer, union ibv_gid gid)
{
	struct ibv_qp_attr attributes = {
		.qp_state = IBV_QPS_INIT,
		.port_num = 1,
		.qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = peer,
		.ah_attr = {.is_global = true, .port_num = 1, .grh = {.dgid = gid, .hop_limit = 1}},
	};
	CHECK(ibv_modify_qp(qp, &attributes,
	                    IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS) == 0);
	attributes.qp_state = IBV_QPS_RTR;
	CHECK(ibv_modify_qp(qp, &attributes,
	                    IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
	                            IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER) == 0);
	attributes.qp_state = IBV_QPS_RTS;
	CHECK(ibv_modify_qp(qp, &attributes,
	                    IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
	                            IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC) == 0);
}

static void open_bare(const char *name)
{
	struct ibv_device **device = ibv_get_device_list(NULL);
	while (device && *device && strcmp(ibv_get_device_name(*device), name) != 0)
		device++;
	struct ibv_context *context = device && *device ? ibv_open_device(*device) : NULL;
	struct ibv_pd *pd = context ? ibv_alloc_pd(context) : NULL;
	static char memory[LONG_SIZE];
	struct ibv_mr *mr =
		pd ? ibv_reg_mr(pd, memory, LONG_SIZE, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE)
		   : NULL;
	union ibv_gid gid;
	CHECK(mr && ibv_query_gid(context, 1, 0, &gid) == 0);
	bare.address = (uintptr_t)memory;
	bare.key = mr->lkey;
	bare.remote_key = mr->rkey;
	for (int i = 0; i < 2; i++) {
		bare.cq[i] = ibv_create_cq(context, QUEUE_DEPTH, NULL, NULL, 0);
		struct ibv_qp_init_attr shape = {.send_cq = bare.cq[i],
		                                 .recv_cq = bare.cq[i],
		                                 .cap = {QUEUE_DEPTH, QUEUE_DEPTH, SEGMENTS, SEGMENTS, 64},
		                                 .qp_type = IBV_QPT_RC};
		CHECK((bare.qp[i] = ibv_create_qp(pd, &shape)));
	}
	for (int i = 0; i < 2; i++)
		connect_bare(bare.qp[i], bare.qp[!i]->qp_num, gid);
}

static void be_counted(void)
{
	pair_connect(&dat.a, &dat.b);
	DAT_LMR_TRIPLET local = local_span(&dat.a.memory, 0, SIZE);
	DAT_RMR_TRIPLET remote = remote_span(&dat.b.memory, 0, SIZE);
	dat.address = local.virtual_address;
	dat.key = local.lmr_context;
	dat.remote_address = remote.virtual_address;
	dat.remote_key = remote.rmr_context;
	open_bare(named_attribute(&dat.a, "DAT_IB_DEVICE_NAME"));
	CHECK(ptrace(PTRACE_TRACEME, 0, 0, 0) == 0);
	sleep_us(options.moment_us); /* Until the service threads have nothing left to do. */
	(void)raise(SIGSTOP);
	DAT_EVENT event;
	for (int i = 0; i < EMPTY_POLLS; i++) /* A thread has to earn the cheap lock. */
		CHECK(dat_evd_dequeue(dat.a.recv_evd, &event) && dat_evd_dequeue(dat.b.recv_evd, &event));
	for (int i = 0; i < WARM_UP + SAMPLES; i++, cookie++) {
		counting = i >= WARM_UP;
		ROUND(dat, dat.a.request_evd, dat.b.recv_evd);
		if (counting)
			ROUND(bare, bare.cq[0], bare.cq[1]);
	}
	_exit(EXIT_SUCCESS);
}

static int next_stop(pid_t child)
{
	int status;
	CHECK(waitpid(child, &status, 0) == child && WIFSTOPPED(status));
	return WSTOPSIG(status);
}

/* Stepping stops at each repeat of a string instruction. That is still one instruction. */
static int count_span(pid_t child)
{
	CHECK_EQ(next_stop(child), SIGSTOP);
	int steps = 0;
	void *previous = NULL;
	for (;;) {
		CHECK(ptrace(PTRACE_SINGLESTEP, child, 0, 0) == 0);
		if (next_stop(child) != SIGTRAP)
			break;
		siginfo_t trap;
		CHECK(ptrace(PTRACE_GETSIGINFO, child, 0, &trap) == 0);
		steps += trap.si_addr != previous;
		previous = trap.si_addr;
	}
	CHECK(ptrace(PTRACE_CONT, child, 0, 0) == 0);
	return steps;
}

/* Stepping is so slow that they would take the program for idle, and do its polling. */
static void stop_service_threads(pid_t child)
{
	CHECK_EQ(next_stop(child), SIGSTOP);
	char pattern[32];
	glob_t threads;
	(void)snprintf(pattern, sizeof pattern, "/proc/%d/task/*", child);
	CHECK(glob(pattern, 0, NULL, &threads) == 0);
	for (size_t i = 0; i < threads.gl_pathc; i++) {
		pid_t thread = (pid_t)strtol(basename(threads.gl_pathv[i]), NULL, 10);
		CHECK(thread == child || (ptrace(PTRACE_SEIZE, thread, 0, 0) == 0 &&
		                          ptrace(PTRACE_INTERRUPT, thread, 0, 0) == 0));
	}
	globfree(&threads);
	CHECK(ptrace(PTRACE_CONT, child, 0, 0) == 0);
}

TEST(post_and_poll_add_little_to_bare_verbs)
{
	pid_t child = fork();
	CHECK(child >= 0);
	if (child == 0)
		be_counted();
	stop_service_threads(child);

	int least[2][SPANS]; /* With DAT, and bare. A poll may have had to try twice. */
	memset(least, 0x7f, sizeof least);
	for (int i = 0; i < SAMPLES * 2 * SPANS; i++) {
		int steps = count_span(child), *best = &least[i / SPANS % 2][order[i % SPANS]];
		*best = MIN(*best, steps);
	}
	while (waitpid(-1, NULL, __WALL) != child)
		continue;

	static const char *const names[SPANS] = {[SEND_POST] = "send",
	                                         [WRITE_POST] = "write",
	                                         [LONG_POST] = "write that is not inline",
	                                         [RECEIVE_POST] = "receive"};
	int most = 0;
	for (int post = SEND_POST; post < SPANS; post += 2) {
		int added[2];
		for (int i = 0; i < 2; i++)
			added[i] = least[0][post + i] - least[0][NOTHING] -
			           (least[1][post + i] - least[1][NOTHING]);
		report("%s: Dapple adds %d instructions to the post's %d and %d to the poll's %d, %d in all",
		       names[post], added[0], least[1][post] - least[1][NOTHING], added[1],
		       least[1][post + 1] - least[1][NOTHING], added[0] + added[1]);
		most = MAX(most, added[0] + added[1]);
	}
	CHECK(most < BUDGET);
}
