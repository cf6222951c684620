/* A thread that does random things on its links, and between those sleeps until an event needs an answer. */
#include "player.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>

enum { ACTIONS_IN_A_ROUND = 400, LENGTH = 4096 };

static _Atomic struct desk *desk_of(unsigned worker)
{
	return &board->desks[player.life % PLAYERS * WORKERS + worker];
}

static void close_desk(struct worker *worker)
{
	SET(*desk_of(worker->index), (struct desk){0});
	MUST(dat_psp_free(worker->psp));
}

static void open_desk(struct worker *worker)
{
	DAT_CONN_QUAL qualifier;
	MUST(dat_psp_create_any(player.ia, &qualifier, worker->cr_evd, DAT_PSP_CONSUMER_FLAG, &worker->psp));
	SET(*desk_of(worker->index), ((struct desk){player.life, ++worker->listens, (uint16_t)qualifier}));
}

static void ring_bell(void *worker, DAT_EVD_HANDLE evd)
{
	(void)evd;
	CHECK(eventfd_write(((struct worker *)worker)->bell, 1) == 0);
}

void worker_open(struct worker *worker)
{
	worker->bell = eventfd(0, EFD_CLOEXEC);
	worker->descriptor = -1;
	worker->waking = dice(WAKINGS);
	if (worker->waking == BY_DESCRIPTOR) {
		DAT_FD fd;
		CHECK_OK(dat_cno_fd_create(player.ia, &fd, &worker->cno));
		worker->descriptor = fcntl(fd, F_DUPFD_CLOEXEC, 0); /* It has to outlast an abrupt close. */
	} else {
		CHECK_OK(dat_cno_create(player.ia, DAT_OS_WAIT_PROXY_AGENT_NULL, &worker->cno));
	}
	DAT_IA_HANDLE ia = player.ia;
	DAT_CNO_HANDLE cno = worker->cno;
	CHECK_OK(dat_evd_create(ia, LENGTH, cno, DAT_EVD_CR_FLAG | DAT_EVD_SOFTWARE_FLAG, &worker->cr_evd));
	CHECK_OK(dat_evd_create(ia, 1, cno, DAT_EVD_CONNECTION_FLAG, &worker->connect_evd));
	CHECK_OK(dat_evd_create(ia, 1, cno, DAT_EVD_DTO_FLAG | DAT_EVD_RMR_BIND_FLAG, &worker->request_evd));
	worker->recv_evd = worker->request_evd;
	if (!one_in(3))
		CHECK_OK(dat_evd_create(ia, 1, cno, DAT_EVD_DTO_FLAG, &worker->recv_evd));
	for (struct link *link = worker->links; link < worker->links + LINKS; link++)
		*link = (struct link){.worker = worker, .guard = PTHREAD_MUTEX_INITIALIZER};
	open_desk(worker);
}

void worker_release(struct worker *worker)
{
	for (struct link *link = worker->links; link < worker->links + LINKS; link++)
		link_release(link);
	free(worker->mailbox.memory.bytes);
	close(worker->bell);
	if (worker->descriptor >= 0)
		close(worker->descriptor);
}

void worker_order(const struct worker *worker, enum order order)
{
	post_software_event(worker->cr_evd, order);
}

struct link *link_of(struct worker *worker, DAT_EP_HANDLE ep)
{
	for (struct link *link = worker->links; link < worker->links + LINKS; link++) {
		if (link->ep == ep && link->now.record) {
			link_note(link);
			return link;
		}
	}
	fail_test("an event names an endpoint that has been freed or reset");
}

/* Events */

static void answer_held_request(struct worker *worker)
{
	DAT_CR_HANDLE cr = worker->unanswered;
	worker->unanswered = NULL;
	if (cr)
		answer_request(worker, cr);
}

static void on_event(struct worker *worker, const DAT_EVENT *event)
{
	if (event->event_number == DAT_SOFTWARE_EVENT) {
		worker->order = (enum order)(uintptr_t)event->event_data.software_event_data.pointer;
	} else if (event->event_number == (DAT_EVENT_NUMBER)DAT_IB_UD_CONNECTION_REQUEST_EVENT) {
		mailbox_answer(worker, event->event_data.cr_arrival_event_data.cr_handle);
	} else if (event->evd_handle == worker->cr_evd) {
		CHECK_EQ(event->event_number, DAT_CONNECTION_REQUEST_EVENT);
		answer_held_request(worker);
		worker->unanswered = event->event_data.cr_arrival_event_data.cr_handle;
		if (!one_in(4))
			answer_held_request(worker);
	} else if (mailbox_takes(worker, event)) {
		return;
	} else if (event->evd_handle == worker->connect_evd) {
		on_connection_event(worker, event);
	} else {
		on_completion(worker, event);
	}
}

void take_events(struct worker *worker, DAT_EVD_HANDLE evd)
{
	for (;;) {
		DAT_EVENT event;
		DAT_RETURN dequeued = dat_evd_dequeue(evd, &event);
		if (DAT_GET_TYPE(dequeued) == DAT_QUEUE_EMPTY)
			return;
		MUST(dequeued);
		on_event(worker, &event);
	}
}

void take_last_events(struct worker *worker)
{
	take_events(worker, worker->connect_evd);
	take_events(worker, worker->request_evd);
	take_events(worker, worker->recv_evd);
}

/* Only from the EVD that the CNO names, so that a lost trigger shows. Returns whether it named one. */
static bool take_triggered(struct worker *worker, DAT_TIMEOUT timeout)
{
	DAT_EVD_HANDLE evd;
	DAT_RETURN triggered =
		timeout ? dat_cno_wait(worker->cno, timeout, &evd) : dat_cno_trigger(worker->cno, &evd);
	if (DAT_GET_TYPE(triggered) == DAT_QUEUE_EMPTY)
		return false;
	MUST(triggered);
	take_events(worker, evd);
	return true;
}

static void sleep_until_event(struct worker *worker, DAT_TIMEOUT timeout)
{
	if (worker->waking == BY_CNO_WAIT) {
		take_triggered(worker, timeout);
		return;
	}
	if (worker->waking == BY_AGENT) {
		MUST(dat_cno_modify_agent(worker->cno, (DAT_OS_WAIT_PROXY_AGENT){worker, ring_bell}));
		if (take_triggered(worker, 0))
			return;
	}
	struct pollfd sources[] = {{worker->bell, POLLIN, 0}, {worker->descriptor, POLLIN, 0}};
	struct timespec limit = {timeout / 1000000, timeout % 1000000 * 1000L};
	CHECK(ppoll(sources, COUNT_OF(sources), &limit, NULL) >= 0 || errno == EINTR);
	if (sources[0].revents)
		CHECK(eventfd_read(worker->bell, &(eventfd_t){0}) == 0);
	take_triggered(worker, 0);
}

/* Actions */

static DAT_EVD_HANDLE any_evd(const struct worker *worker)
{
	DAT_EVD_HANDLE evds[] = {worker->cr_evd, worker->connect_evd, worker->request_evd, worker->recv_evd};
	return evds[dice(COUNT_OF(evds))];
}

static void dequeue(struct link *link)
{
	take_events(link->worker, any_evd(link->worker));
}

static void wait_briefly(struct link *link)
{
	struct worker *worker = link->worker;
	DAT_TIMEOUT timeout = 1 + dice(1U << dice(11));
	if (one_in(2)) {
		sleep_until_event(worker, timeout);
		return;
	}
	DAT_EVD_HANDLE evd = any_evd(worker);
	DAT_EVENT event;
	DAT_RETURN waited = dat_evd_wait(evd, timeout, 1, &event, &(DAT_COUNT){0});
	if (DAT_GET_TYPE(waited) == DAT_TIMEOUT_EXPIRED || DAT_GET_TYPE(waited) == DAT_INTERRUPTED_CALL)
		return;
	MUST(waited);
	on_event(worker, &event);
	take_events(worker, evd); /* What came during the wait has not triggered the CNO. */
}

static void post_burst(struct link *link)
{
	for (uint32_t count = 1 + dice(DEPTH); count && traffic_request(link); count--)
		;
}

static void return_shared_receives(struct worker *worker)
{
	post_shared_receives(worker->shared_receives_held);
	worker->shared_receives_held = 0;
}

static void post_some_receives(struct link *link)
{
	return_shared_receives(link->worker);
	for (uint32_t count = 1 + dice(DEPTH); count && traffic_receive(link); count--)
		;
}

static void answer(struct link *link)
{
	answer_held_request(link->worker);
}

static void listen_elsewhere(struct link *link)
{
	close_desk(link->worker);
	open_desk(link->worker);
}

static void use_mailbox(struct link *link)
{
	mailbox_act(link->worker);
}

static void meddle(struct link *link)
{
	link_meddle(&player.workers[(link->worker->index + 1) % WORKERS].links[dice(LINKS)]);
}

static void rearrange(struct link *link)
{
	struct worker *worker = link->worker;
	DAT_EVD_HANDLE evd = any_evd(worker);
	MUST(dat_evd_resize(evd, evd == worker->cr_evd ? LENGTH : LENGTH / 8));
	MUST(dat_evd_disable(evd));
	MUST(dat_evd_modify_cno(evd, NULL));
	MUST(dat_evd_modify_cno(evd, worker->cno));
	MUST(dat_evd_enable(evd));
	take_events(worker, evd);
	if (player.srq) {
		MUST(dat_srq_resize(player.srq, (DAT_COUNT)(SHARED_RECEIVES + dice(100))));
		MUST(dat_srq_set_lw(player.srq, (DAT_COUNT)dice(SHARED_RECEIVES)));
	}
}

static void post_one(struct link *link)
{
	if (!traffic_request(link) && one_in(4))
		wait_briefly(link);
}

static const struct action {
	void (*run)(struct link *link);
	unsigned weight; /* They add up to 1000. */
	bool destructive;
} actions[] = {
	{post_one, 200, false}, {post_burst, 150, false},   {post_some_receives, 170, false},
	{dequeue, 180, false},  {use_mailbox, 60, false},   {wait_briefly, 90, false},
	{link_tidy, 40, false}, {link_call, 25, false},     {answer, 30, false},
	{meddle, 30, true},     {rearrange, 4, false},      {listen_elsewhere, 2, true},
	{link_part, 6, true},   {link_cut, 4, true},        {link_free, 4, true},
	{link_revoke, 2, true}, {traffic_blunder, 3, true},
};

/* Half of the time it ends nothing, so that some connections last until their rings wrap. */
static void act(struct worker *worker)
{
	bool gentle = one_in(2);
	for (unsigned i = 0; i < ACTIONS_IN_A_ROUND; i++) {
		const struct action *action = actions;
		for (uint32_t roll = dice(1000); roll >= action->weight; action++)
			roll -= action->weight;
		struct link *link = &worker->links[dice(LINKS)];
		link_note(link);
		if (!gentle || !action->destructive)
			action->run(link);
	}
}

/* Does all that others may be waiting for. */
static void oblige(struct worker *worker)
{
	answer_held_request(worker);
	for (struct link *link = worker->links; link < worker->links + LINKS; link++)
		link_tidy(link);
	for (struct link *link = worker->links; link < worker->links + LINKS; link++) {
		traffic_confirm(link);
		while (traffic_receive(link))
			;
	}
	for (unsigned slot = 0; slot < DEPTH; slot++)
		mailbox_receive(&worker->mailbox, slot);
	return_shared_receives(worker);
}

/* If so, the latest note says what. */
static bool is_owed(const struct worker *worker)
{
	for (const struct link *link = worker->links; link < worker->links + LINKS; link++) {
		link_note(link);
		if (link_is_owed(link))
			return true;
	}
	return mailbox_is_owed(&worker->mailbox);
}

/* Nothing is on a timer here, so what is lost or stuck stays so. */
static void settle(struct worker *worker)
{
	uint64_t deadline = now_us() + options.patience_us;
	for (oblige(worker); is_owed(worker); oblige(worker)) {
		sleep_until_event(worker, options.patience_us);
		if (now_us() >= deadline)
			fail_test(is_owed(worker) ? "an event that is owed has not come"
			                          : "a wake-up was lost");
	}
}

static void leave(struct worker *worker)
{
	close_desk(worker);
	take_events(worker, worker->cr_evd);
	for (struct link *link = worker->links; link < worker->links + LINKS; link++)
		link_free(link);
	mailbox_free(worker);
	return_shared_receives(worker);
	DAT_EVD_HANDLE evds[] = {worker->cr_evd, worker->connect_evd, worker->request_evd, worker->recv_evd};
	for (size_t i = 0; i < COUNT_OF(evds) - (worker->recv_evd == worker->request_evd); i++) {
		expect_empty(evds[i]);
		CHECK_OK(dat_evd_free(evds[i]));
	}
	CHECK_OK(dat_cno_free(worker->cno));
}

void *worker_run(void *argument)
{
	struct worker *worker = argument;
	seed_dice((uint64_t)player.life * (WORKERS + 1) + worker->index);
	while (worker->order != LEAVE) {
		enum order order = worker->order;
		worker->order = REACT;
		if (order == REACT) {
			oblige(worker);
			sleep_until_event(worker, DAT_TIMEOUT_INFINITE);
			continue;
		}
		(order == ACT ? act : settle)(worker);
		sem_post(&player.obeyed);
	}
	leave(worker);
	return NULL;
}
