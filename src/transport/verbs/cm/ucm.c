/* ucm: joins the protocol of ucm_machine.h to its mailbox, the clock and queue pairs. */
#include "base/log.h"
#include "base/mem/dispose.h"
#include "base/os/random.h"
#include "transport/verbs/cm/directory.h"
#include "transport/verbs/cm/handshake.h"
#include "transport/verbs/cm/host.h"
#include "transport/verbs/cm/mailbox.h"
#include "transport/verbs/qp/adapter.h"
#include "transport/verbs/qp/connection.h"
#include "transport/verbs/verbs.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
	TURN = 32,           /* Messages or deadlines handled before others get the lock. */
	PARTING_ROUNDS = 10, /* See part(). At 20% loss, all ten fail once in 27,000 times. */
	PARTING_ROUND_MS = 20,

	/* The old library's defaults for a large job. */
	LARGE_JOB_HANDSHAKE_MS = 16000,
	LARGE_JOB_DISCONNECT_MS = 400,
	LARGE_JOB_DEPTH = 5000,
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
	struct list listeners;
};

struct ucm_listener {
	struct listener listener;
	uint16_t port;
	struct listing listing;
	struct list node;
};

struct ucm_conn {
	struct handshake handshake;
	struct ucm_session *session;
	union address peer; /* As the program gave it. */
	uint64_t qualifier;
	struct lookup lookup;
};

static struct ucm *ucm_of(struct transport *transport)
{
	return container_of(transport, struct ucm, verbs.transport);
}

static struct ucm_conn *ucm_conn_of(struct conn *conn)
{
	return container_of(conn, struct ucm_conn, handshake.qp.conn);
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

static void leave(struct qp *qp)
{
	struct ucm *ucm = ucm_of(qp->conn.transport);
	struct ucm_conn *self = ucm_conn_of(&qp->conn);
	lookup_stop(&self->lookup);
	if (self->session)
		ucm_leave(&ucm->machine, self->session, now_ns());
	self->session = NULL;
	follow_deadline(ucm);
}

static bool saw_data(struct qp *qp)
{
	struct ucm *ucm = ucm_of(qp->conn.transport);
	struct ucm_session *session = ucm_conn_of(&qp->conn)->session;
	ucm_saw_data(&ucm->machine, session, now_ns());
	follow_deadline(ucm);
	return session->state == UCM_CONNECTED;
}

static void establish(struct ucm_conn *self, const struct private_data *reply)
{
	qp_establish(&self->handshake.qp, reply);
	if (self->handshake.qp.datagrams)
		leave(&self->handshake.qp);
}

/* The steps of handshake.h. */

static int call(struct ucm_conn *self, const struct sockaddr_in6 *address)
{
	struct ucm *ucm = ucm_of(self->handshake.qp.conn.transport);
	struct ucm_peer to;
	if (!route_to_ucm_address(&to.route, &to.qpn, &ucm->verbs.port.addresses, address))
		return EHOSTUNREACH;
	if (ucm->verbs.port.attributes.flags & IBV_QPF_GRH_REQUIRED &&
	    IN6_IS_ADDR_UNSPECIFIED(&to.route.gid)) {
		log_error("%s needs a peer's GID, and the address of LID %u has none; pass on all of it",
		          port_name(&ucm->verbs.port), to.route.lid);
		return EHOSTUNREACH;
	}
	self->session = ucm_connect(&ucm->machine, self, &to, (uint16_t)self->qualifier,
	                            &self->handshake.request, now_ns());
	follow_deadline(ucm);
	return self->session ? 0 : ENOMEM;
}

static void looked_up(struct lookup *lookup, const struct sockaddr_in6 *address, enum cause cause)
{
	struct ucm_conn *self = container_of(lookup, struct ucm_conn, lookup);
	if (!address || call(self, address) != 0)
		qp_end(&self->handshake.qp, cause, NULL);
}

static int send_request(struct qp *qp)
{
	struct ucm_conn *self = ucm_conn_of(&qp->conn);
	if (self->peer.any.sa_family == AF_INET6)
		return call(self, &self->peer.v6);
	self->lookup.done = looked_up;
	return lookup_start(&self->lookup, qp->conn.transport,
	                    host_service(self->peer.v4.sin_addr, self->qualifier));
}

static bool send_reply(struct qp *qp)
{
	struct ucm *ucm = ucm_of(qp->conn.transport);
	struct ucm_conn *self = ucm_conn_of(&qp->conn);
	ucm_accept(&ucm->machine, self->session, &self->handshake.reply, now_ns());
	follow_deadline(ucm);
	return true;
}

static void confirm(struct qp *qp, const struct private_data *reply)
{
	struct ucm *ucm = ucm_of(qp->conn.transport);
	struct ucm_conn *self = ucm_conn_of(&qp->conn);
	if (!reply) {
		qp_end(qp, CAUSE_UNREACHABLE, NULL);
		return;
	}
	ucm_confirm(&ucm->machine, self->session, now_ns());
	follow_deadline(ucm);
	establish(self, reply);
}

static const struct handshake_ops steps = {send_request, send_reply, confirm};

/* Mail and deadlines. */

static struct ucm_listener *find_listener(struct ucm *ucm, uint16_t port)
{
	list_for_each (node, &ucm->listeners)
		if (container_of(node, struct ucm_listener, node)->port == port)
			return container_of(node, struct ucm_listener, node);
	return NULL;
}

static void take_request(struct ucm *ucm, const struct ucm_peer *from, const struct cm_message *message)
{
	struct ucm_listener *listener = find_listener(ucm, message->destination_port);
	if (!listener) {
		ucm_turn_away(&ucm->machine, from, message, &ucm->self);
		return;
	}
	struct ucm_conn *self = handshake_create(&ucm->verbs.transport, sizeof *self, &steps);
	if (!self)
		return; /* It will come again. */
	struct cm_address own = ucm->self;
	own.gid = route_source(&ucm->verbs.port.addresses, &from->route)->address;
	self->session = ucm_admit(&ucm->machine, self, from, message, &own);
	if (!self->session) {
		qp_destroy(&self->handshake.qp);
		return;
	}
	union address caller = {.v6 = route_peer_address(&from->route, from->qpn)};
	handshake_take_request(&self->handshake, &listener->listener, caller, message);
}

/* `message` is what led to the outcome, if it was a message. */
static void act(struct ucm_outcome outcome, const struct cm_message *message)
{
	struct ucm_conn *self = outcome.owner;
	struct private_data data;
	switch (outcome.event) {
	case UCM_NOTHING:
	case UCM_REQUESTED:
		break;
	case UCM_REPLIED:
		handshake_take_reply(&self->handshake, message);
		break;
	case UCM_ESTABLISHED:
		establish(self, NULL);
		break;
	case UCM_SILENT: /* A stopped process answers no ping, but its device still answers ours. */
		qp_probe(&self->handshake.qp);
		break;
	case UCM_CAME_AND_WENT:
		establish(self, NULL);
		if (!self->handshake.qp.datagrams)
			qp_end(&self->handshake.qp, CAUSE_DISCONNECTED, NULL);
		break;
	case UCM_DISCONNECTED:
		qp_end(&self->handshake.qp, CAUSE_DISCONNECTED, NULL);
		break;
	case UCM_REJECTED:
		data = handshake_data(message);
		qp_end(&self->handshake.qp, CAUSE_REJECTED, &data);
		break;
	case UCM_REFUSED:
		qp_end(&self->handshake.qp, CAUSE_REFUSED, NULL);
		break;
	case UCM_NO_LISTENER:
		qp_end(&self->handshake.qp, CAUSE_NO_LISTENER, NULL);
		break;
	case UCM_UNANSWERED:
		qp_end(&self->handshake.qp, CAUSE_UNREACHABLE, NULL);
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
			act(outcome, &message);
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
		act(ucm_expire(&ucm->machine, now), &(struct cm_message){0});
	ucm->deadline_ns = NEVER;
	follow_deadline(ucm);
}

/* The transport. */

static int connect_conn(struct transport *transport, const struct conn_request *request, struct conn **conn)
{
	if ((uint16_t)request->qualifier == 0)
		return EADDRNOTAVAIL;
	struct ucm_conn *self = handshake_create(transport, sizeof *self, &steps);
	if (!self)
		return ENOMEM;
	self->peer = request->address;
	self->qualifier = request->qualifier;
	*conn = handshake_connect(&self->handshake, request);
	return 0;
}

static void reject_conn(struct conn *conn, const struct private_data *data)
{
	ucm_reject(&ucm_of(conn->transport)->machine, ucm_conn_of(conn)->session, data->bytes, data->size);
}

static void open_listing(struct ucm *ucm, struct ucm_listener *listener)
{
	listing_open(&listener->listing, ucm->verbs.transport.loop,
	             host_service(gid_ipv4(&ucm->self.gid), listener->port), ucm->address);
}

static int start_listening(struct transport *transport, uint64_t qualifier, struct listener **made)
{
	struct ucm *ucm = ucm_of(transport);
	uint16_t port = (uint16_t)qualifier;
	if (port == 0)
		return EINVAL;
	if (find_listener(ucm, port))
		return EADDRINUSE;
	struct ucm_listener *listener = malloc(sizeof *listener);
	if (!listener)
		return ENOMEM;
	listener->port = port;
	list_append(&ucm->listeners, &listener->node);
	open_listing(ucm, listener);
	*made = &listener->listener;
	return 0;
}

static void stop_listening(struct listener *base)
{
	struct ucm_listener *listener = container_of(base, struct ucm_listener, listener);
	list_remove(&listener->node);
	listing_close(&listener->listing, base->transport->loop);
	dispose(listener);
}

static bool await_mail(struct ucm *ucm)
{
	struct loop *loop = ucm->verbs.transport.loop;
	int ready = 0;
	loop_run_deferred(loop);
	without_lock (loop)
		ready = poll(&(struct pollfd){.fd = ucm->mail.fd, .events = POLLIN}, 1, PARTING_ROUND_MS);
	return ready != 0;
}

/* Nobody will be left to resend a lost DREQ, so those still unanswered are repeated for a moment. */
static void part(struct ucm *ucm)
{
	for (int round = 0; round < PARTING_ROUNDS; round++) {
		uint64_t end_ns = now_ns() + PARTING_ROUND_MS * NS_PER_MS;
		do {
			if (!mailbox_rearm(&ucm->mailbox))
				return;
			while (read_mail(ucm) && now_ns() < end_ns)
				continue;
			if (ucm->machine.closing == 0)
				return;
		} while (now_ns() < end_ns && await_mail(ucm));
		ucm_hurry(&ucm->machine);
	}
}

static void close_adapter(struct transport *transport)
{
	struct ucm *ucm = ucm_of(transport);
	watch_remove(transport->loop, &ucm->mail);
	verbs_stop(&ucm->verbs);
	if (ucm->machine.closing)
		part(ucm);
	loop_run_deferred(transport->loop);
	for (uint64_t end_ns = now_ns() + PARTING_ROUND_MS * NS_PER_MS;
	     !mailbox_is_sent(&ucm->mailbox) && now_ns() < end_ns;)
		without_lock (transport->loop)
			sched_yield(); /* The last answer may not have left the device yet. */
	timer_stop(transport->loop, &ucm->more_mail);
	timer_stop(transport->loop, &ucm->deadline);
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

static void readdressed(struct verbs *verbs)
{
	struct ucm *ucm = ucm_of(&verbs->transport);
	struct in6_addr before = ucm->self.gid;
	ucm->mailbox.stale_handles = true;
	publish_address(ucm);
	if (IN6_ARE_ADDR_EQUAL(&before, &ucm->self.gid))
		return;
	list_for_each (node, &ucm->listeners) {
		struct ucm_listener *listener = container_of(node, struct ucm_listener, node);
		listing_close(&listener->listing, verbs->transport.loop);
		open_listing(ucm, listener);
	}
}

/* Returns the depth of the mailbox. */
static uint32_t read_settings(struct ucm_timing *timing)
{
	uint64_t processes =
		number_unless(SETTING_NETWORK_PROCESS_NUM, true,
	                      setting_number(SETTING_NETWORK_NODES) * setting_number(SETTING_NETWORK_PPN));
	bool large = processes > setting_number(SETTING_NETWORK_THRESHOLD);
	unsigned doublings = (unsigned)setting_number(SETTING_UCM_RETRY) - 1;
	bool counted = setting_text(SETTING_UCM_RETRY);
	*timing = (struct ucm_timing){
		.request = {number_unless(SETTING_UCM_REP_TIME, large, LARGE_JOB_HANDSHAKE_MS) * NS_PER_MS,
	                    doublings, counted},
		.reply = {number_unless(SETTING_UCM_RTU_TIME, large, LARGE_JOB_HANDSHAKE_MS) * NS_PER_MS,
	                  doublings, counted},
		.disconnect = {number_unless(SETTING_UCM_DREP_TIME, large, LARGE_JOB_DISCONNECT_MS) *
	                               NS_PER_MS,
	                       (unsigned)setting_number(SETTING_UCM_DREQ_RETRY),
	                       setting_text(SETTING_UCM_DREQ_RETRY)},
		.timewait_ns = setting_number(SETTING_UCM_WAIT_TIME) * NS_PER_MS,
		.silence_ns = setting_number(SETTING_PEER_TIMEOUT_MS) * NS_PER_MS / 8,
	};
	return (uint32_t)MIN(number_unless(SETTING_UCM_QP_SIZE, large, LARGE_JOB_DEPTH),
	                     number_unless(SETTING_UCM_CQ_SIZE, true, UINT32_MAX));
}

static int open_mailbox(struct ucm *ucm)
{
	const struct port *port = &ucm->verbs.port;
	int error =
		mailbox_open(&ucm->mailbox, port, &ucm->verbs.helpers, read_settings(&ucm->machine.timing));
	if (error)
		return error;
	ucm->machine.qpn = ucm->mailbox.qp->qp_num;
	publish_address(ucm);
	return verbs_watch(&ucm->verbs, &ucm->mail, ucm->mailbox.channel->fd, mail_ready);
}

static int open_adapter(struct transport *transport, const char *parameters, struct adapter *adapter)
{
	static const struct manager_ops manager = {
		.leave = leave, .saw_data = saw_data, .readdressed = readdressed};
	struct ucm *ucm = ucm_of(transport);
	uint32_t seed;
	if (!random_fill(&seed, sizeof seed))
		return errno;
	verbs_init(&ucm->verbs, &manager);
	ucm->address = &adapter->address.v6;
	ucm->machine.send = transmit;
	list_init(&ucm->listeners);
	ucm_init(&ucm->machine, seed);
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
	.backend = &verbs_backend,
	.open = open_adapter,
	.close = close_adapter,
	.listen = start_listening,
	.unlisten = stop_listening,
	.connect = connect_conn,
	.accept = handshake_accept,
	.reject = reject_conn,
	.release = qp_release,
};
