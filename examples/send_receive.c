/*
 * Send and receive. The server answers each of one client's words in capitals.
 *
 *     send_receive
 *     send_receive HOST WORD...
 */
#include "common.h"

#include <ctype.h>
#include <err.h>
#include <stdio.h>
#include <string.h>

/* While one buffer is being sent, a receive is waiting in the other. */
static char buffers[2][MESSAGE_BYTES];
static DAT_LMR_CONTEXT key;

/* The cookie comes back in the completion. */
static void post_receive(DAT_EP_HANDLE ep, char *buffer)
{
	DAT_LMR_TRIPLET room = segment(buffer, MESSAGE_BYTES, key);
	CHECK(dat_ep_post_recv(ep, 1, &room, (DAT_DTO_COOKIE){.as_ptr = buffer},
	                       DAT_COMPLETION_DEFAULT_FLAG));
}

static void post_send(DAT_EP_HANDLE ep, char *buffer, size_t length)
{
	DAT_LMR_TRIPLET data = segment(buffer, length, key);
	CHECK(dat_ep_post_send(ep, 1, &data, (DAT_DTO_COOKIE){.as_ptr = buffer},
	                       DAT_COMPLETION_DEFAULT_FLAG));
}

static void serve(const struct adapter *adapter, DAT_EP_HANDLE ep)
{
	post_receive(ep, buffers[0]);
	post_receive(ep, buffers[1]);
	accept_one(adapter, ep, NULL, 0);

	/* When the client leaves, whatever is posted comes back as flushed. */
	DAT_DTO_COMPLETION_EVENT_DATA done;
	while ((done = await_completion(adapter)).status == DAT_DTO_SUCCESS) {
		char *buffer = done.user_cookie.as_ptr;
		if (done.operation == DAT_DTO_RECEIVE) {
			for (size_t i = 0; i < done.transfered_length; i++)
				buffer[i] = (char)toupper((unsigned char)buffer[i]);
			post_send(ep, buffer, done.transfered_length);
		} else {
			post_receive(ep, buffer);
		}
	}
	await_event(adapter->connections, DAT_CONNECTION_EVENT_DISCONNECTED);
}

static void ask(const struct adapter *adapter, DAT_EP_HANDLE ep, const char *word)
{
	char *question = buffers[0], *answer = buffers[1];
	size_t length = strlen(word);
	if (length >= MESSAGE_BYTES)
		errx(1, "a word must be shorter than %d bytes", MESSAGE_BYTES);
	memcpy(question, word, length + 1);

	post_receive(ep, answer); /* First, so that the answer finds it. */
	post_send(ep, question, length);
	for (int pending = 2; pending > 0; pending--) { /* They may complete in either order. */
		DAT_DTO_COMPLETION_EVENT_DATA done = await_success(adapter);
		if (done.operation == DAT_DTO_RECEIVE)
			printf("%.*s\n", (int)done.transfered_length, answer);
	}
}

int main(int count, char **arguments)
{
	struct adapter adapter = adapter_open();
	key = register_memory(&adapter, buffers, sizeof buffers,
	                      DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_LOCAL_WRITE_FLAG, NULL);
	DAT_EP_HANDLE ep = endpoint_create(&adapter);
	if (count < 2) {
		serve(&adapter, ep);
	} else {
		connect_to(&adapter, ep, arguments[1]);
		for (int i = 2; i < count; i++)
			ask(&adapter, ep, arguments[i]);
		disconnect(&adapter, ep);
	}
	CHECK(dat_ia_close(adapter.ia, DAT_CLOSE_ABRUPT_FLAG));
}
