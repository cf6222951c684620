#include "base/loop/acceptor.h"

#include "base/list.h"
#include "base/log.h"
#include "base/os/fd.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

enum { ACCEPTS_PER_TURN = 16, PAUSE_MS = 50 };

static void resume(struct timer *timer)
{
	struct acceptor *acceptor = container_of(timer, struct acceptor, resume);
	watch_change(acceptor->loop, &acceptor->watch, EPOLLIN);
}

/* Nothing announces that a descriptor or memory is back, and the socket stays readable meanwhile. */
static void back_off(struct acceptor *acceptor, int error)
{
	if (error == EMFILE && acceptor->make_room && acceptor->make_room(acceptor))
		return;
	if (!acceptor->complained)
		log_error("connections to qualifier %" PRIu64 " must wait: %s%s", acceptor->qualifier,
		          strerror(error),
		          error == EMFILE ? "; each needs a descriptor, so raise ulimit -n" : "");
	acceptor->complained = true;
	watch_change(acceptor->loop, &acceptor->watch, 0);
	timer_start(acceptor->loop, &acceptor->resume, now_ns() + PAUSE_MS * NS_PER_MS);
}

static void take_callers(struct watch *watch, uint32_t events)
{
	(void)events;
	struct acceptor *acceptor = container_of(watch, struct acceptor, watch);
	for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
		union address peer = {.v6 = {0}};
		int fd = fd_own(accept4(watch->fd, &peer.any, &(socklen_t){sizeof peer},
		                        SOCK_NONBLOCK | SOCK_CLOEXEC));
		if (fd < 0) {
			/* With no descriptor left, accept4() fails even if nobody more is waiting. */
			if (i == 0 && errno != EAGAIN && errno != ECONNABORTED)
				back_off(acceptor, errno);
			return;
		}
		address_unmap(&peer);
		*address_port(&peer) = 0;
		acceptor->accepted(acceptor, fd, &peer);
	}
}

int acceptor_start(struct acceptor *acceptor, int socket)
{
	acceptor->watch = (struct watch){.fd = socket, .ready = take_callers};
	acceptor->resume.due = resume;
	int error = socket < 0 ? errno : watch_add(acceptor->loop, &acceptor->watch, EPOLLIN);
	if (error)
		fd_close(socket);
	return error;
}

void acceptor_stop(struct acceptor *acceptor)
{
	timer_stop(acceptor->loop, &acceptor->resume);
	watch_close(acceptor->loop, &acceptor->watch);
}
