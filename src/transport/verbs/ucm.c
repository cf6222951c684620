/* ucm: joins the protocol of ucm_machine.h to its mailbox, the clock and links. All under the IA's lock. */
#include "transport/verbs/directory.h"
#include "transport/verbs/handshake.h"
#include "transport/verbs/host.h"
#include "transport/verbs/mailbox.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <search.h>
#include <stdlib.h>
#include <sys/random.h>

enum {
	TURN = 32, /* Messages or deadlines handled before others get the lock. */
	PARTING_ROUNDS = 10,
	PARTING_ROUND_MS = 20,
};

struct ucm {
	struct verbs verbs;
	struct ucm_machine machine;
	struct mailbox mailbox;
	struct sockaddr_in6 *address; /* The adapter's. */
	struct cm_address self;
	struct watch mail;
	struct timer more_mail, deadline;
	uint64_t deadline_ns; /* For which that timer is set. */
	void *listeners;      /* A tree of their ports. */
};

struct ucm_listener {
	struct listener listener;
	uint16_t port;
	struct listing listing;
};

struct ucm_link {
	struct link link;
	struct ucm_session *session;
	struct cm_message request; /* Ours or the peer's. */
	struct lookup lookup;
};

static struct ucm *ucm_of(struct transport *transport)
{
	return container_of(transport, struct ucm, verbs.transport);
}

static struct ucm_link *ucm_link_of(struct conn *conn)
{
	return container_of(conn, struct ucm_link, link.conn);
}

static void transmit(struct ucm_machine *machine, const struct ucm_peer *to, const struct cm_message *message)
{
	mailbox_send(&container_of(machine, struct ucm, machine)->mailbox, to, message);
}

/* After anything that may have given the machine an earlier deadline. To wake too early does no harm. */
static void follow_deadline(struct ucm *ucm)
{
	if (ucm_deadline(&ucm->machine) >= ucm->deadline_ns)
		return;
	ucm->deadline_ns = ucm_deadline(&ucm->machine);
	timer_start(ucm->verbs.transport.loop, &ucm->deadline, ucm->deadline_ns);
}

static void leave(struct link *link)
{
	struct ucm *ucm = ucm_of(link->conn.transport);
	struct ucm_link *self = ucm_link_of(&link->conn);
	lookup_stop(&self->lookup);
	if (self->session)
		ucm_leave(&ucm->machine, self->session, now_ns());
	self->session = NULL;
	follow_deadline(ucm);
}

static void retire(struct link *link)
{
	leave(link);
	link_destroy(link);
}

static bool saw_data(struct link *link)
{
	struct ucm *ucm = ucm_of(link->conn.transport);
	ucm_saw_data(&ucm->machine, ucm_link_of(&link->conn)->session, now_ns());
	follow_deadline(ucm);
	return true;
}

static void establish(struct ucm_link *self, const struct private_data *reply)
{
	link_establish(&self->link, reply);
	if (self->link.datagrams)
		leave(&self->link);
}

static void take_reply(struct ucm *ucm, struct ucm_link *self, const struct cm_message *reply)
{
	if (handshake_complete(&self->link, reply) != 0) {
		link_end(&self->link, CAUSE_UNREACHABLE, NULL);
		return;
	}
	ucm_confirm(&ucm->machine, self->session, now_ns());
	struct private_data data = handshake_data(reply);
	establish(self, &data);
}

static int compare_ports(const void *a, const void *b)
{
	return *(const uint16_t *)a - *(const uint16_t *)b;
}

static void take_request(struct ucm *ucm, const struct ucm_peer *from, const struct cm_message *message)
{
	uint16_t **port = tfind(&message->destination_port, &ucm->listeners, compare_ports);
	if (!port) {
		ucm_turn_away(&ucm->machine, from, message, &ucm->self);
		return;
	}
	struct ucm_link *self = link_create(&ucm->verbs, sizeof *self);
	if (!self)
		return; /* It will come again. */
	struct cm_address own = ucm->self;
	own.gid = route_source(&ucm->verbs.port.addresses, &from->route)->address;
	self->request = *message;
	self->session = ucm_admit(&ucm->machine, self, from, message, &own);
	if (!self->session) {
		link_destroy(&self->link);
		return;
	}
	struct conn_request request = {
		.address.v6 = route_peer_address(&from->route, from->qpn),
		.datagrams = message->source.qp_type == CM_QP_UD,
		.private_data = handshake_data(message),
	};
	conn_requested(&self->link.conn, &container_of(*port, struct ucm_listener, port)->listener, &request);
}

/* `message` is what led to the outcome, if it was a message. */
static void act(struct ucm *ucm, struct ucm_outcome outcome, const struct cm_message *message)
{
	struct ucm_link *self = outcome.owner;
	struct private_data data;
	switch (outcome.event) {
	case UCM_NOTHING:
	case UCM_REQUESTED:
		break;
	case UCM_REPLIED:
		take_reply(ucm, self, message);
		break;
	case UCM_ESTABLISHED:
		establish(self, NULL);
		break;
	case UCM_SILENT: /* A stopped process answers no ping, but its device still answers ours. */
		link_probe(&self->link);
		break;
	case UCM_CAME_AND_WENT:
		establish(self, NULL);
		if (!self->link.datagrams)
			link_end(&self->link, CAUSE_DISCONNECTED, NULL);
		break;
	case UCM_DISCONNECTED:
		link_end(&self->link, CAUSE_DISCONNECTED, NULL);
		break;
	case UCM_REJECTED:
		data = handshake_data(message);
		link_end(&self->link, CAUSE_REJECTED, &data);
		break;
	case UCM_REFUSED:
		link_end(&self->link, CAUSE_REFUSED, NULL);
		break;
	case UCM_NO_LISTENER:
		link_end(&self->link, CAUSE_NO_LISTENER, NULL);
		break;
	case UCM_UNANSWERED:
		link_end(&self->link, CAUSE_UNREACHABLE, NULL);
		break;
	}
}

/* Returns whether it left some. */
static bool read_mail(struct ucm *ucm)
{
	struct cm_message message;
	for (int i = 0; i < TURN; i++) {
		if (!mailbox_receive(&ucm->mailbox, &message))
			return false;
		struct ucm_peer from = {.qpn = message.source_qpn};
		/* Only a request needs a route: answers to the rest are a courtesy. */
		if (!route_to_sender(&from.route, &ucm->verbs.port.addresses, &message) &&
		    message.op == CM_REQ)
			continue;
		struct ucm_outcome outcome = ucm_receive(&ucm->machine, &from, &message, now_ns());
		if (outcome.event == UCM_REQUESTED)
			take_request(ucm, &from, &message);
		else
			act(ucm, outcome, &message);
	}
	return true;
}

static void continue_reading(struct timer *timer)
{
	struct ucm *ucm = container_of(timer, struct ucm, more_mail);
	if (read_mail(ucm))
		timer_start(ucm->verbs.transport.loop, timer, 0);
	follow_deadline(ucm);
}

static void mail_ready(struct watch *watch, uint32_t events)
{
	(void)events;
	struct ucm *ucm = container_of(watch, struct ucm, mail);
	if (!mailbox_rearm(&ucm->mailbox))
		watch_remove(ucm->verbs.transport.loop, watch);
	continue_reading(&ucm->more_mail);
}

static void deadline_due(struct timer *timer)
{
	struct ucm *ucm = container_of(timer, struct ucm, deadline);
	uint64_t now = now_ns();
	for (int i = 0; i < TURN && ucm_deadline(&ucm->machine) <= now; i++)
		act(ucm, ucm_expire(&ucm->machine, now), &(struct cm_message){0});
	ucm->deadline_ns = NEVER;
	follow_deadline(ucm);
}

static int send_request(struct ucm *ucm, struct ucm_link *self, const struct sockaddr_in6 *address)
{
	struct ucm_peer to;
	if (!route_to_ucm_address(&to.route, &to.qpn, &ucm->verbs.port.addresses, address))
		return EHOSTUNREACH;
	self->session = ucm_connect(&ucm->machine, self, &to, self->request.destination_port, &self->request,
	                            now_ns());
	follow_deadline(ucm);
	return self->session ? 0 : ENOMEM;
}

static void looked_up(struct lookup *lookup, const struct sockaddr_in6 *address, enum cause cause)
{
	struct ucm_link *self = container_of(lookup, struct ucm_link, lookup);
	if (!address || send_request(ucm_of(self->link.conn.transport), self, address) != 0)
		link_end(&self->link, cause, NULL);
}

static int start(struct ucm *ucm, struct ucm_link *self, const struct conn_request *request)
{
	int error = handshake_request(&self->link, request, &self->request);
	if (error)
		return error;
	self->request.destination_port = (uint16_t)request->qualifier;
	if (request->address.any.sa_family == AF_INET6)
		return send_request(ucm, self, &request->address.v6);
	self->lookup.done = looked_up;
	return lookup_start(&self->lookup, &ucm->verbs.transport,
	                    host_service(request->address.v4.sin_addr, request->qualifier));
}

static int connect_link(struct transport *transport, const struct conn_request *request,
                        const DAT_EP_ATTR *attributes, struct conn **conn)
{
	(void)attributes;
	if ((uint16_t)request->qualifier == 0)
		return EADDRNOTAVAIL;
	struct ucm_link *self = link_create(verbs_of(transport), sizeof *self);
	if (!self)
		return ENOMEM;
	*conn = &self->link.conn;
	int error = start(ucm_of(transport), self, request);
	return error ? link_discard(&self->link, error) : 0;
}

static void accept_link(struct conn *conn, const struct private_data *data, const DAT_EP_ATTR *attributes)
{
	(void)attributes;
	struct ucm *ucm = ucm_of(conn->transport);
	struct ucm_link *self = ucm_link_of(conn);
	struct cm_message reply;
	if (handshake_reply(&self->link, &self->request, data, &reply) != 0) {
		conn_ended(conn, CAUSE_BROKEN, NULL);
		return;
	}
	ucm_accept(&ucm->machine, self->session, &reply, now_ns());
	follow_deadline(ucm);
}

static void reject_link(struct conn *conn, const struct private_data *data)
{
	ucm_reject(&ucm_of(conn->transport)->machine, ucm_link_of(conn)->session, data->bytes, data->size);
}

static void open_listing(struct ucm *ucm, struct ucm_listener *listener)
{
	listing_open(&listener->listing, ucm->verbs.transport.loop,
	             host_service(addresses_ipv4(&ucm->verbs.port.addresses), listener->port), ucm->address);
}

static int start_listening(struct transport *transport, uint64_t qualifier, struct listener **made)
{
	struct ucm *ucm = ucm_of(transport);
	uint16_t port = (uint16_t)qualifier;
	if (port == 0)
		return EINVAL;
	if (tfind(&port, &ucm->listeners, compare_ports))
		return EADDRINUSE;
	struct ucm_listener *listener = malloc(sizeof *listener);
	if (!listener)
		return ENOMEM;
	listener->port = port;
	if (!tsearch(&listener->port, &ucm->listeners, compare_ports)) {
		free(listener);
		return ENOMEM;
	}
	open_listing(ucm, listener);
	*made = &listener->listener;
	return 0;
}

static void stop_listening(struct listener *base)
{
	struct ucm_listener *listener = container_of(base, struct ucm_listener, listener);
	tdelete(&listener->port, &ucm_of(base->transport)->listeners, compare_ports);
	listing_close(&listener->listing, base->transport->loop);
	free(listener);
}

/*
 * Nobody will be left to resend a lost DREQ, so those still unanswered are repeated for a moment. The service
 * thread has ended and the adapter's handle is invalid, so nobody waits for the lock meanwhile.
 */
static void part(struct ucm *ucm)
{
	struct pollfd mail = {.fd = ucm->mail.fd, .events = POLLIN};
	for (int round = 0; round < PARTING_ROUNDS; round++) {
		uint64_t end_ns = now_ns() + PARTING_ROUND_MS * NS_PER_MS;
		do {
			if (!mailbox_rearm(&ucm->mailbox))
				return;
			while (read_mail(ucm) && now_ns() < end_ns)
				continue;
			if (ucm->machine.closing == 0)
				return;
		} while (now_ns() < end_ns && poll(&mail, 1, PARTING_ROUND_MS) != 0);
		ucm_hurry(&ucm->machine);
	}
}

static void close_adapter(struct transport *transport)
{
	struct ucm *ucm = ucm_of(transport);
	verbs_retire_links(&ucm->verbs);
	if (ucm->machine.closing)
		part(ucm);
	for (uint64_t end_ns = now_ns() + PARTING_ROUND_MS * NS_PER_MS;
	     !mailbox_is_sent(&ucm->mailbox) && now_ns() < end_ns;)
		sched_yield(); /* The last answer may not have left the device yet. */
	timer_stop(transport->loop, &ucm->more_mail);
	timer_stop(transport->loop, &ucm->deadline);
	watch_remove(transport->loop, &ucm->mail);
	ucm_destroy(&ucm->machine);
	mailbox_close(&ucm->mailbox);
	verbs_close(&ucm->verbs);
}

static void publish_address(struct ucm *ucm)
{
	*ucm->address = route_ucm_address(&ucm->verbs.port.addresses, ucm->machine.qpn);
	ucm->self =
		(struct cm_address){.lid = ntohs(ucm->address->sin6_port), .gid = ucm->address->sin6_addr};
}

static void move_listing(const void *node, VISIT visit, void *ucm)
{
	struct ucm_listener *listener = container_of(*(uint16_t *const *)node, struct ucm_listener, port);
	if (visit != postorder && visit != leaf)
		return;
	listing_close(&listener->listing, listener->listener.transport->loop);
	open_listing(ucm, listener);
}

static void readdressed(struct verbs *verbs)
{
	struct ucm *ucm = ucm_of(&verbs->transport);
	struct in6_addr before = ucm->self.gid;
	ucm->mailbox.stale_handles = true;
	publish_address(ucm);
	if (!IN6_ARE_ADDR_EQUAL(&before, &ucm->self.gid))
		twalk_r(ucm->listeners, move_listing, ucm);
}

static int open_mailbox(struct ucm *ucm)
{
	const struct port *port = &ucm->verbs.port;
	int error = mailbox_open(&ucm->mailbox, port);
	if (error)
		return error;
	ucm->machine.qpn = ucm->mailbox.qp->qp_num;
	ucm->machine.timing = port->tuning.ucm.timing;
	publish_address(ucm);
	ucm->mail.fd = ucm->mailbox.channel->fd;
	return watch_add(ucm->verbs.transport.loop, &ucm->mail, EPOLLIN);
}

static int open_adapter(struct transport *transport, const char *parameters, struct adapter *adapter)
{
	static const struct manager_ops manager = {
		.leave = leave, .retire = retire, .saw_data = saw_data, .readdressed = readdressed};
	struct ucm *ucm = ucm_of(transport);
	uint32_t seed;
	if (getrandom(&seed, sizeof seed, 0) != sizeof seed)
		return errno;
	verbs_init(&ucm->verbs, &manager);
	ucm->address = &adapter->address.v6;
	ucm->machine.send = transmit;
	ucm_init(&ucm->machine, seed);
	ucm->mail = (struct watch){.fd = -1, .ready = mail_ready};
	ucm->more_mail.due = continue_reading;
	ucm->deadline.due = deadline_due;
	ucm->deadline_ns = NEVER;
	adapter->ip_addresses = false;
	adapter->max_private_data = CM_MAX_DATA;
	int error = port_open_named(&ucm->verbs.port, parameters, MANAGER_UCM);
	if (!error)
		error = verbs_start(&ucm->verbs, adapter);
	if (!error)
		error = open_mailbox(ucm);
	if (error)
		close_adapter(transport);
	return error;
}

const struct transport_ops ucm_transport = {
	.name = "ucm",
	.size = sizeof(struct ucm),
	.device = &verbs_device,
	.open = open_adapter,
	.close = close_adapter,
	.listen = start_listening,
	.unlisten = stop_listening,
	.connect = connect_link,
	.accept = accept_link,
	.reject = reject_link,
	.release = link_release,
};
