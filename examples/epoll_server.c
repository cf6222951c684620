/*
 * DAT in an event loop. One thread serves many of send_receive's clients, until SIGINT or SIGTERM.
 *
 *     epoll_server
 *     send_receive HOST WORD...
 */
#include "common.h"

#include <ctype.h>
#include <err.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>

enum { MAX_CLIENTS = 64, BUFFERS = 2 };

static struct client {
	DAT_EP_HANDLE ep;
	/*
	 * One for each posted buffer, and one for the connection's end. They come through two EVDs, in no
	 * fixed order, so the place is free only when all have come.
	 */
	int awaited;
	char buffers[BUFFERS][MESSAGE_BYTES];
} clients[MAX_CLIENTS];

static struct adapter adapter;
static DAT_LMR_CONTEXT key;
static unsigned accepted;

/* dat_ep_post_send or dat_ep_post_recv */
typedef DAT_RETURN post_call(DAT_EP_HANDLE, DAT_COUNT, DAT_LMR_TRIPLET *, DAT_DTO_COOKIE,
                             DAT_COMPLETION_FLAGS);

/* Once the connection has ended, a post still succeeds, and comes back as flushed. */
static void post(post_call *call, struct client *client, char *buffer, size_t length)
{
	DAT_LMR_TRIPLET memory = segment(buffer, length, key);
	CHECK(call(client->ep, 1, &memory, (DAT_DTO_COOKIE){.as_ptr = buffer}, DAT_COMPLETION_DEFAULT_FLAG));
	client->awaited++;
}

static struct client *client_of(DAT_EP_HANDLE ep)
{
	DAT_CONTEXT context;
	CHECK(dat_get_consumer_context(ep, &context));
	return context.as_ptr;
}

static void count_event(struct client *client)
{
	if (--client->awaited == 0)
		CHECK(dat_ep_free(client->ep));
}

static void admit(DAT_CR_HANDLE request)
{
	struct client *client = clients;
	while (client < clients + MAX_CLIENTS && client->awaited)
		client++;
	if (client == clients + MAX_CLIENTS) {
		CHECK(dat_cr_reject(request, 0, NULL));
		return;
	}
	client->ep = endpoint_create(&adapter);
	client->awaited = 1;
	CHECK(dat_set_consumer_context(client->ep, (DAT_CONTEXT){.as_ptr = client}));
	for (int i = 0; i < BUFFERS; i++)
		post(dat_ep_post_recv, client, client->buffers[i], MESSAGE_BYTES);
	CHECK(dat_cr_accept(request, client->ep, 0, NULL));
}

static void complete(const DAT_DTO_COMPLETION_EVENT_DATA *done)
{
	struct client *client = client_of(done->ep_handle);
	char *buffer = done->user_cookie.as_ptr;
	if (done->status == DAT_DTO_SUCCESS && done->operation == DAT_DTO_RECEIVE) {
		for (size_t i = 0; i < done->transfered_length; i++)
			buffer[i] = (char)toupper((unsigned char)buffer[i]);
		post(dat_ep_post_send, client, buffer, done->transfered_length);
	} else if (done->status == DAT_DTO_SUCCESS) {
		post(dat_ep_post_recv, client, buffer, MESSAGE_BYTES);
	}
	count_event(client);
}

static void handle(const DAT_EVENT *event)
{
	const DAT_EVENT_DATA *data = &event->event_data;
	switch (event->event_number) {
	case DAT_CONNECTION_REQUEST_EVENT:
		admit(data->cr_arrival_event_data.cr_handle);
		break;
	case DAT_CONNECTION_EVENT_ESTABLISHED:
		accepted++;
		break;
	case DAT_DTO_COMPLETION_EVENT:
		complete(&data->dto_completion_event_data);
		break;
	default: /* The client has left or died, or gave up before the accept. */
		count_event(client_of(data->connect_event_data.ep_handle));
	}
}

static int catch_signals(void)
{
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, SIGINT);
	sigaddset(&set, SIGTERM);
	sigprocmask(SIG_BLOCK, &set, NULL);
	return signalfd(-1, &set, 0);
}

static void watch(int epoll, int fd)
{
	if (epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN, .data.fd = fd}) != 0)
		err(1, "epoll_ctl");
}

int main(void)
{
	adapter = adapter_open();
	key = register_memory(&adapter, clients, sizeof clients,
	                      DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_LOCAL_WRITE_FLAG, NULL);

	/* The descriptor is readable for as long as one of the CNO's EVDs has an event. */
	DAT_CNO_HANDLE cno;
	DAT_FD events;
	CHECK(dat_cno_fd_create(adapter.ia, &events, &cno));
	CHECK(dat_evd_modify_cno(adapter.callers, cno));
	CHECK(dat_evd_modify_cno(adapter.connections, cno));
	CHECK(dat_evd_modify_cno(adapter.transfers, cno));

	int epoll = epoll_create1(0), signals = catch_signals();
	watch(epoll, events);
	watch(epoll, signals);
	start_listening(&adapter);

	for (struct epoll_event ready = {.data.fd = -1}; ready.data.fd != signals;) {
		if (epoll_wait(epoll, &ready, 1, -1) < 0 && errno != EINTR)
			err(1, "epoll_wait");
		DAT_EVD_HANDLE evd;
		DAT_EVENT event;
		/* Only so many, or busy clients would keep the other descriptors waiting. */
		for (int i = 0; i < MAX_CLIENTS && dat_cno_trigger(cno, &evd) == DAT_SUCCESS; i++)
			if (dat_evd_dequeue(evd, &event) == DAT_SUCCESS)
				handle(&event);
	}
	printf("served %u clients\n", accepted);
	CHECK(dat_ia_close(adapter.ia, DAT_CLOSE_ABRUPT_FLAG));
}
