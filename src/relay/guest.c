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
	struct guest *guest = container_of(area, struct guest, area);
	if (guest->dropped)
		return;
	_Atomic uint32_t *wish = &area_control(area, channel)->halves[CLIENT].opening;
	uint32_t opening = *wish ? atomic_exchange(wish, OPENING_NONE) : OPENING_NONE;
	if (opening > OPENING_LISTEN) {
		guest_expel(guest, "an unknown request");
		return;
	}
	struct link *link = opening ? link_create(guest, channel) : guest->links[channel];
	if (!link)
		return;
	if (opening == OPENING_CONNECT)
		link_connect(link);
	else if (opening == OPENING_LISTEN)
		listener_start(link);
	link_schedule(link);
}

/* Descriptors stay in the socket: taking them out would close them, for as long as their sender likes. */
static int take_knock(const struct guest *guest)
{
	struct msghdr next = {0};
	if (recvmsg(guest->socket.fd, &next, MSG_PEEK | MSG_DONTWAIT) < 0)
		return errno == EAGAIN ? 0 : EPIPE;
	return next.msg_flags & MSG_CTRUNC ? EPROTO : area_take_knock(&guest->area);
}

static void socket_ready(struct watch *watch, uint32_t events)
{
	(void)events;
	struct guest *guest = container_of(watch, struct guest, socket);
	int error = take_knock(guest);
	if (error == EPROTO)
		guest_expel(guest, "a packet of another form or version");
	else if (error)
		guest_drop(guest);
	else
		area_attend(&guest->area, look_at_channel);
	relay_work(guest->relay);
}

static int welcome(struct guest *guest)
{
	struct relay *relay = guest->relay;
	size_t size = area_bytes(&guest->area.geometry);
	guest->links = calloc(guest->area.geometry.channels, sizeof(struct link *));
	int memory = guest->links && segments_init(&guest->segments, &guest->area.geometry)
	                     ? share_create(size)
	                     : -1;
	if (memory < 0)
		return errno;
	guest->area.board = share_map(memory, size);
	int error = guest->area.board ? watch_add(&relay->loop, &guest->socket, EPOLLIN) : errno;
	if (!error && share_send(guest->socket.fd, &relay->welcome, sizeof relay->welcome, memory) < 0)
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

static enum refusal make_guest(struct relay *relay, int socket, struct ucred credentials, struct guest **made)
{
	struct user *user = find_user(relay, credentials.uid);
	if (relay->guest_count >= relay->config.max_clients)
		return REFUSAL_TOO_MANY_CLIENTS;
	if (user && user->guests >= relay->config.max_clients_per_user)
		return REFUSAL_TOO_MANY_OF_USER;
	struct guest *guest = malloc(sizeof *guest);
	if (guest && !user && (user = malloc(sizeof *user))) {
		*user = (struct user){.id = credentials.uid};
		list_append(&relay->users, &user->node);
	}
	if (!guest || !user) {
		free(guest);
		return REFUSAL_NO_RESOURCES;
	}
	*guest = (struct guest){
		.relay = relay,
		.socket = {.fd = socket, .ready = socket_ready},
		.credentials = credentials,
		.user = user,
		.area = {.side = RELAY, .socket = socket, .geometry = relay->config.geometry},
	};
	list_init(&guest->callers);
	list_init(&guest->starving);
	list_append(&relay->guests, &guest->node);
	relay->guest_count++;
	user->guests++;
	*made = guest;
	return REFUSAL_NONE;
}

void guest_admit(struct relay *relay, int socket)
{
	static const char *const causes[] = {
		[REFUSAL_TOO_MANY_CLIENTS] = "max_clients is reached",
		[REFUSAL_NO_RESOURCES] = "out of memory",
		[REFUSAL_TOO_MANY_OF_USER] = "its user has max_clients_per_user",
	};
	struct ucred credentials = {0};
	getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &(socklen_t){sizeof credentials});
	struct guest *guest;
	enum refusal refusal = make_guest(relay, socket, credentials, &guest);
	if (refusal) {
		log_if(relay, LOG_REFUSALS, "refusing process %d: %s", credentials.pid, causes[refusal]);
		turn_away(relay, socket, refusal);
		relay->config.hang_up(socket);
		return;
	}
	int error = welcome(guest);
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
	guest_drop(guest);
}

bool guest_may_open_more(const struct guest *guest)
{
	const int64_t *held = guest->user->counters;
	uint32_t most = guest->relay->config.max_connections_per_user;
	if (held[COUNT_CONNECTIONS] + held[COUNT_LISTENERS] < most)
		return true;
	log_if(guest->relay, LOG_REFUSALS,
	       "refusing process %d one more: its user has max_connections_per_user (%u)",
	       guest->credentials.pid, most);
	return false;
}

static void depart_if_finished(struct guest *guest)
{
	if (!guest->dropped || guest->link_count)
		return;
	list_remove(&guest->node);
	list_append(&guest->relay->departed, &guest->node);
}

void guest_drop(struct guest *guest)
{
	if (guest->dropped)
		return;
	guest->dropped = true;
	watch_remove(&guest->relay->loop, &guest->socket);
	guest->relay->config.hang_up(guest->socket.fd);
	guest->socket.fd = guest->area.socket = -1;
	for (uint32_t channel = 0, left = guest->link_count; left; channel++) {
		if (guest->links[channel]) {
			link_schedule(guest->links[channel]);
			left--;
		}
	}
	depart_if_finished(guest);
}

void guest_expel(struct guest *guest, const char *offence)
{
	if (guest->dropped)
		return;
	log_error("dropping process %d of user %u for %s", guest->credentials.pid, guest->credentials.uid,
	          offence);
	guest->relay->expelled++;
	guest_drop(guest);
}

void guest_note_link_freed(struct guest *guest)
{
	guest->link_count--;
	depart_if_finished(guest);
}

void guest_free(struct guest *guest)
{
	struct relay *relay = guest->relay;
	if (guest->area.board)
		munmap(guest->area.board, area_bytes(&guest->area.geometry));
	log_if(relay, LOG_CLIENTS, "process %d has left", guest->credentials.pid);
	if (relay->config.log_counters)
		describe_guest(guest, stderr);
	list_remove(&guest->node);
	if (--guest->user->guests == 0) {
		list_remove(&guest->user->node);
		free(guest->user);
	}
	segments_destroy(&guest->segments);
	free(guest->links);
	free(guest);
	if (--relay->guest_count == 0)
		futex_wake(&relay->guest_count);
}
