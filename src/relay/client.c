/* Admitting clients, hearing them, and letting them go. */
#include "base/mem/share.h"
#include "base/os/fd.h"
#include "base/os/futex.h"
#include "relay/state.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static void look_at_channel(struct area *area, uint32_t channel)
{
	struct client *client = container_of(area, struct client, area);
	if (client->dropped)
		return;
	_Atomic uint32_t *wish = &area_control(area, channel)->halves[CLIENT].opening;
	uint32_t opening = atomic_load_explicit(wish, memory_order_acquire)
	                           ? atomic_exchange_explicit(wish, OPENING_NONE, memory_order_acquire)
	                           : OPENING_NONE;
	if (opening > OPENING_LISTEN) {
		client_expel(client, "an unknown request");
		return;
	}
	struct proxy *proxy = opening ? proxy_create(client, channel) : client->proxies[channel];
	if (!proxy)
		return;
	if (opening == OPENING_CONNECT)
		proxy_connect(proxy);
	else if (opening == OPENING_LISTEN)
		listener_start(proxy);
	proxy_schedule(proxy);
}

/* Descriptors stay in the socket: taking them out would close them, for as long as their sender likes. */
static int take_wakeup(const struct client *client)
{
	struct msghdr next = {0};
	if (recvmsg(client->socket.fd, &next, MSG_PEEK | MSG_DONTWAIT) < 0)
		return errno == EAGAIN ? 0 : EPIPE;
	return next.msg_flags & MSG_CTRUNC ? EPROTO : area_take_wakeup(&client->area);
}

static void socket_ready(struct watch *watch, uint32_t events)
{
	(void)events;
	struct client *client = container_of(watch, struct client, socket);
	int error = take_wakeup(client);
	if (error == EPROTO)
		client_expel(client, "a packet of another form or version");
	else if (error)
		client_drop(client);
	else
		area_attend(&client->area, look_at_channel);
	relay_work(client->relay);
}

static int welcome(struct client *client)
{
	struct relay *relay = client->relay;
	size_t size = area_bytes(&client->area.geometry);
	client->proxies = calloc(client->area.geometry.channels, sizeof(struct proxy *));
	int memory = client->proxies && segments_init(&client->segments, &client->area.geometry)
	                     ? share_create(size)
	                     : -1;
	if (memory < 0)
		return errno;
	client->area.header = share_map(memory, size);
	int error = client->area.header ? watch_add(&relay->loop, &client->socket, EPOLLIN) : errno;
	if (!error && share_send(client->socket.fd, &relay->welcome, sizeof relay->welcome, memory) < 0)
		error = errno;
	fd_close(memory);
	return error;
}

static void turn_away(struct relay *relay, int socket, enum refusal refusal)
{
	struct welcome answer = {.version = MCM_VERSION, .refusal = refusal};
	share_send(socket, &answer, sizeof answer, -1);
	relay->turned_away++;
}

static struct user *find_user(const struct relay *relay, uid_t id)
{
	list_for_each (node, &relay->users)
		if (container_of(node, struct user, node)->id == id)
			return container_of(node, struct user, node);
	return NULL;
}

static enum refusal make_client(struct relay *relay, int socket, struct ucred credentials,
                                struct client **made)
{
	struct user *user = find_user(relay, credentials.uid);
	if (atomic_load_explicit(&relay->client_count, memory_order_relaxed) >= relay->config.max_clients)
		return REFUSAL_TOO_MANY_CLIENTS;
	if (user && user->clients >= relay->config.max_clients_per_user)
		return REFUSAL_TOO_MANY_OF_USER;
	struct client *client = malloc(sizeof *client);
	if (client && !user && (user = malloc(sizeof *user))) {
		*user = (struct user){.id = credentials.uid};
		list_append(&relay->users, &user->node);
	}
	if (!client || !user) {
		free(client);
		return REFUSAL_NO_RESOURCES;
	}
	*client = (struct client){
		.relay = relay,
		.socket = {.fd = socket, .ready = socket_ready},
		.credentials = credentials,
		.user = user,
		.area = {.side = RELAY, .socket = socket, .geometry = relay->config.geometry},
	};
	list_init(&client->callers);
	list_init(&client->starving);
	list_append(&relay->clients, &client->node);
	atomic_fetch_add_explicit(&relay->client_count, 1, memory_order_relaxed);
	user->clients++;
	*made = client;
	return REFUSAL_NONE;
}

void client_admit(struct relay *relay, int socket)
{
	static const char *const causes[] = {
		[REFUSAL_TOO_MANY_CLIENTS] = "max_clients is reached",
		[REFUSAL_NO_RESOURCES] = "out of memory",
		[REFUSAL_TOO_MANY_OF_USER] = "its user has max_clients_per_user",
	};
	struct ucred credentials = {0};
	getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &(socklen_t){sizeof credentials});
	struct client *client;
	enum refusal refusal = make_client(relay, socket, credentials, &client);
	if (refusal) {
		log_if(relay, LOG_REFUSALS, "refusing process %d: %s", credentials.pid, causes[refusal]);
		turn_away(relay, socket, refusal);
		relay->config.hang_up(socket);
		return;
	}
	int error = welcome(client);
	if (!error) {
		relay->admitted++;
		log_if(relay, LOG_CLIENTS, "process %d of user %u has come", credentials.pid,
		       credentials.uid);
		return;
	}
	if (error != EPIPE) {
		log_error("refusing process %d: %s", credentials.pid, strerror(error));
		turn_away(relay, socket, REFUSAL_NO_RESOURCES);
	}
	client_drop(client);
}

bool client_may_open_more(const struct client *client)
{
	const int64_t *held = client->user->counters;
	uint32_t most = client->relay->config.max_connections_per_user;
	if (held[COUNT_CONNECTIONS] + held[COUNT_LISTENERS] < most)
		return true;
	log_if(client->relay, LOG_REFUSALS,
	       "refusing process %d one more: its user has max_connections_per_user (%u)",
	       client->credentials.pid, most);
	return false;
}

static void depart_if_finished(struct client *client)
{
	if (!client->dropped || client->proxy_count)
		return;
	list_remove(&client->node);
	list_append(&client->relay->departed, &client->node);
}

void client_drop(struct client *client)
{
	if (client->dropped)
		return;
	client->dropped = true;
	watch_remove(&client->relay->loop, &client->socket);
	client->relay->config.hang_up(client->socket.fd);
	client->socket.fd = client->area.socket = -1;
	for (uint32_t channel = 0, left = client->proxy_count; left; channel++) {
		if (client->proxies[channel]) {
			proxy_schedule(client->proxies[channel]);
			left--;
		}
	}
	depart_if_finished(client);
}

void client_expel(struct client *client, const char *offence)
{
	if (client->dropped)
		return;
	log_error("dropping process %d of user %u for %s", client->credentials.pid, client->credentials.uid,
	          offence);
	client->relay->expelled++;
	client_drop(client);
}

void client_note_proxy_freed(struct client *client)
{
	client->proxy_count--;
	depart_if_finished(client);
}

void client_free(struct client *client)
{
	struct relay *relay = client->relay;
	if (client->area.header)
		munmap(client->area.header, area_bytes(&client->area.geometry));
	log_if(relay, LOG_CLIENTS, "process %d has left", client->credentials.pid);
	if (relay->config.log_counters)
		describe_client(client, stderr);
	list_remove(&client->node);
	if (--client->user->clients == 0) {
		list_remove(&client->user->node);
		free(client->user);
	}
	segments_destroy(&client->segments);
	free(client->proxies);
	free(client);
	if (atomic_fetch_sub_explicit(&relay->client_count, 1, memory_order_relaxed) == 1)
		futex_wake(&relay->client_count);
}
