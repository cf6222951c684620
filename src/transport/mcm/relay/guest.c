/* Admitting clients, hearing them, and letting them go. */
#include "base/fd.h"
#include "base/futex.h"
#include "base/share.h"
#include "transport/mcm/relay/state.h"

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

static void socket_ready(struct watch *watch, uint32_t events)
{
	(void)events;
	struct guest *guest = container_of(watch, struct guest, socket);
	int error = area_take_knock(&guest->area);
	if (error == EPROTO)
		guest_expel(guest, "a packet of another size or version");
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
	int memory = guest->links ? share_create(size) : -1;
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

void guest_admit(struct relay *relay, int socket)
{
	struct ucred credentials = {0};
	getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &(socklen_t){sizeof credentials});
	bool full = relay->guest_count >= relay->config.max_clients;
	struct guest *guest = full ? NULL : malloc(sizeof *guest);
	if (!guest) {
		log_if(relay, LOG_REFUSALS, "refusing process %d: %s", credentials.pid,
		       full ? "max_clients is reached" : "out of memory");
		turn_away(relay, socket, full ? REFUSAL_TOO_MANY_CLIENTS : REFUSAL_NO_RESOURCES);
		fd_close(socket);
		return;
	}
	*guest = (struct guest){
		.relay = relay,
		.socket = {.fd = socket, .ready = socket_ready},
		.credentials = credentials,
		.area = {.side = RELAY, .socket = socket, .geometry = relay->config.geometry},
	};
	list_init(&guest->starving);
	list_append(&relay->guests, &guest->node);
	relay->guest_count++;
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

DAT_RETURN guest_register(struct guest *guest)
{
	static const DAT_MEM_PRIV_FLAGS rights[2] = {
		[CLIENT] = DAT_MEM_PRIV_REMOTE_READ_FLAG | DAT_MEM_PRIV_REMOTE_WRITE_FLAG,
	};
	const struct fabric *fabric = &guest->relay->fabric;
	size_t size = (size_t)guest->area.geometry.segments * guest->area.geometry.segment_bytes;
	DAT_RETURN status = guest->zone ? DAT_SUCCESS : dat_pz_create(fabric->ia, &guest->zone);
	for (enum party side = CLIENT; side <= RELAY && status == DAT_SUCCESS; side++) {
		if (guest->pools[side].lmr)
			continue;
		status = fabric_register(fabric, guest->zone, area_segment(&guest->area, side, 0), size,
		                         rights[side], &guest->pools[side]);
		count(guest, COUNT_REGIONS, status == DAT_SUCCESS);
	}
	return status;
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
	watch_close(&guest->relay->loop, &guest->socket);
	guest->area.socket = -1;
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
	for (enum party side = CLIENT; side <= RELAY; side++) {
		count(guest, COUNT_REGIONS, guest->pools[side].lmr ? -1 : 0);
		region_free(&guest->pools[side]);
	}
	if (guest->zone)
		dat_pz_free(guest->zone);
	if (guest->area.board)
		munmap(guest->area.board, area_bytes(&guest->area.geometry));
	log_if(relay, LOG_CLIENTS, "process %d has left", guest->credentials.pid);
	if (relay->config.log_counters)
		describe_guest(guest, stderr);
	list_remove(&guest->node);
	free(guest->links);
	free(guest);
	if (--relay->guest_count == 0)
		futex_wake(&relay->guest_count);
}
