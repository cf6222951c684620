#include "peer.h"

#include "options.h"
#include "process.h"
#include "transfer.h"

#include <fcntl.h>
#include <glob.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* Both processes run the same program, so a step's distance from peer_serve() is the same in both. */
struct order {
	uintptr_t step;
	uint64_t argument;
	struct side other;
};

void peer_serve(void)
{
	struct side self;
	side_open(&self, true);
	for (;;) {
		CHECK_EQ(send(CONTROL_FD, &self, sizeof(self), 0), sizeof(self));
		struct order order;
		if (recv(CONTROL_FD, &order, sizeof(order), 0) != sizeof(order))
			break;
		((step_function *)((uintptr_t)peer_serve + order.step))(&self, &order.other, order.argument);
	}
	side_close(&self);
}

void peer_start(struct peer *peer, const struct side *partner)
{
	int ends[2];
	CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0);
	*peer = (struct peer){process_start("--peer", NULL, ends[1]), ends[0], .partner = partner};
	close(ends[1]);
	peer_await(peer);
}

void peer_finish(struct peer *peer)
{
	shutdown(peer->control, SHUT_WR);
	int peer_status = process_reap(peer->pid, options.patience_us);
	CHECK_EQ(peer_status, 0);
	close(peer->control);
}

void peer_begin(struct peer *peer, step_function *step, uint64_t argument)
{
	struct order order = {(uintptr_t)step - (uintptr_t)peer_serve, argument, *peer->partner};
	CHECK_EQ(send(peer->control, &order, sizeof(order), MSG_NOSIGNAL), sizeof(order));
}

void peer_await(struct peer *peer)
{
	if (recv(peer->control, &peer->side, sizeof(peer->side), 0) != sizeof(peer->side))
		fail_test("the peer has failed");
}

void peer_do(struct peer *peer, step_function *step, uint64_t argument)
{
	peer_begin(peer, step, argument);
	peer_await(peer);
}

/* Such a lock lies near the start of a file, and holds its thread's negated number. */
static bool holds_shared_lock(pid_t process)
{
	glob_t files;
	CHECK(glob("/dev/shm/*", GLOB_NOCHECK, NULL, &files) == 0);
	bool holds = false;
	for (size_t i = 0; i < files.gl_pathc; i++) {
		int32_t words[32] = {0};
		int fd = open(files.gl_pathv[i], O_RDONLY | O_NONBLOCK);
		ssize_t size = read(fd, words, sizeof words);
		for (ssize_t j = 0; j < size / (ssize_t)sizeof *words; j++)
			holds |= words[j] < -1 && syscall(SYS_tgkill, process, -(long)words[j], 0) == 0;
		close(fd);
	}
	globfree(&files);
	return holds;
}

bool peer_stop_anywhere(const struct peer *peer)
{
	int status;
	CHECK(kill(peer->pid, SIGSTOP) == 0);
	CHECK(waitpid(peer->pid, &status, WUNTRACED) == peer->pid && WIFSTOPPED(status));
	return traits.shares_locks && holds_shared_lock(peer->pid);
}

void peer_stop(const struct peer *peer)
{
	while (peer_stop_anywhere(peer)) {
		peer_resume(peer);
		sched_yield();
	}
}

void peer_resume(const struct peer *peer)
{
	CHECK(kill(peer->pid, SIGCONT) == 0);
}

void peer_kill(struct peer *peer)
{
	CHECK(kill(peer->pid, SIGKILL) == 0);
	int status = process_reap(peer->pid, options.patience_us);
	CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL); /* It had not failed before. */
	close(peer->control);
}

STEP(listens)
{
	start_listening(self);
}

STEP(connects)
{
	start_connecting(self, other);
}

STEP(accepts)
{
	accept_next(self);
}

STEP(sees_event)
{
	expect_connection_event(self, (DAT_EVENT_NUMBER)argument);
}

STEP(sees_end)
{
	expect_end(self);
}

void peer_join(struct side *side, struct peer *peer)
{
	if (options.seed % 2) {
		peer_do(peer, listens, 0);
		start_connecting(side, &peer->side);
		peer_do(peer, accepts, 0);
	} else {
		start_listening(side);
		peer_do(peer, connects, 0);
		accept_next(side);
	}
	expect_established(side);
	peer_do(peer, sees_event, DAT_CONNECTION_EVENT_ESTABLISHED);
}

void peer_connect(struct side *side, struct peer *peer)
{
	side_open(side, false);
	peer_start(peer, side);
	peer_join(side, peer);
}

void peer_part(struct side *side, struct peer *peer)
{
	CHECK_OK(dat_ep_disconnect(side->ep, DAT_CLOSE_ABRUPT_FLAG));
	expect_disconnected(side);
	peer_do(peer, sees_event, DAT_CONNECTION_EVENT_DISCONNECTED);
}

static STEP(resets)
{
	CHECK_OK(dat_ep_reset(self->ep));
}

void peer_rejoin(struct side *side, struct peer *peer)
{
	CHECK_OK(dat_ep_reset(side->ep));
	peer_do(peer, resets, 0);
	peer_join(side, peer);
}

void peer_close(struct side *side, struct peer *peer)
{
	if (side->ep && ep_state(side) == DAT_EP_STATE_CONNECTED)
		peer_part(side, peer);
	peer_finish(peer);
	side_close(side);
}

static STEP(expects_echo)
{
	fill(self->memory.bytes, argument, 0);
	post_recv(self, 0, argument, 1);
}

static STEP(echoes)
{
	expect_received(self, 1, argument);
	check_filled(self->memory.bytes, argument, 1);
	fill(self->memory.bytes, argument, 2);
	post_send(self, 0, argument, 2);
	expect_done(self, 2, argument);
}

void peer_echo(const struct side *side, struct peer *peer, size_t size)
{
	peer_do(peer, expects_echo, size);
	fill(side->memory.bytes, size, 1);
	post_send(side, 0, size, 1);
	expect_done(side, 1, size);
	post_recv(side, 0, size, 2);
	peer_begin(peer, echoes, size);
	expect_received(side, 2, size);
	check_filled(side->memory.bytes, size, 2);
	peer_await(peer);
}
