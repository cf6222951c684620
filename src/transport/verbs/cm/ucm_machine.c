#include "transport/verbs/cm/ucm_machine.h"

#include "base/mem/dispose.h"
#include "base/os/clock.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
	INTERVAL_DOUBLINGS = 2, /* Unless the sends are counted. */
	PINGS = 8,
};

static const struct ucm_outcome nothing = {UCM_NOTHING, NULL};

/* Finding sessions. */

static struct ucm_session *find_id(const struct ucm_machine *machine, uint32_t id)
{
	struct table_entry *entry = table_find(&machine->by_id, id);
	return entry ? container_of(entry, struct ucm_session, by_id) : NULL;
}

static uint64_t request_key(const struct ucm_peer *from, uint32_t id)
{
	return route_hash(&from->route) ^ ((uint64_t)from->qpn << 32 | id);
}

static struct ucm_session *find_request(const struct ucm_machine *machine, const struct ucm_peer *from,
                                        const struct cm_message *request)
{
	struct table_entry *entry = table_find(&machine->by_request, request_key(from, request->source_id));
	for (; entry; entry = table_find_next(entry)) {
		struct ucm_session *session = container_of(entry, struct ucm_session, by_request);
		if (session->peer.qpn == from->qpn && session->peer.route.lid == from->route.lid &&
		    IN6_ARE_ADDR_EQUAL(&session->peer.route.gid, &from->route.gid) &&
		    session->message.destination_id == request->source_id &&
		    session->message.destination_port == request->source_port)
			return session;
	}
	return NULL;
}

static bool belongs(const struct ucm_session *session, const struct cm_message *message)
{
	const struct cm_message *own = &session->message;
	if (own->destination_id && message->source_id && message->source_id != own->destination_id)
		return false;
	return message->source_qpn == own->destination_qpn && message->source_port == own->destination_port &&
	       message->destination_port == own->source_port;
}

static struct ucm_session *find_addressee(struct ucm_machine *machine, const struct cm_message *message)
{
	if (message->destination_id) {
		struct ucm_session *session = find_id(machine, message->destination_id);
		return session && belongs(session, message) ? session : NULL;
	}
	/* The old library gives no id when it has no listener. */
	list_for_each (node, &machine->sessions) {
		struct ucm_session *session = container_of(node, struct ucm_session, node);
		if (message->op == CM_REJ_CM && session->state == UCM_REQUESTING && belongs(session, message))
			return session;
	}
	return NULL;
}

/* An active session's port is the low half of its id. */
static uint32_t fresh_id(struct ucm_machine *machine)
{
	do
		machine->last_id++;
	while ((uint16_t)machine->last_id == 0 || find_id(machine, machine->last_id));
	return machine->last_id;
}

static void destroy_session(struct ucm_machine *machine, struct ucm_session *session)
{
	table_remove(&machine->by_id, &session->by_id);
	table_remove(&machine->by_request, &session->by_request);
	heap_remove(&machine->deadlines, &session->deadline);
	list_remove(&session->node);
	dispose(session);
}

static struct ucm_session *create_session(struct ucm_machine *machine, const struct ucm_session *model)
{
	struct ucm_session *session = malloc(sizeof *session);
	if (!session)
		return NULL;
	*session = *model;
	session->message.source_id = fresh_id(machine);
	list_append(&machine->sessions, &session->node);
	uint64_t request = request_key(&session->peer, session->message.destination_id);
	if (table_insert(&machine->by_id, &session->by_id, session->message.source_id) &&
	    (session->active || table_insert(&machine->by_request, &session->by_request, request)))
		return session;
	destroy_session(machine, session);
	return NULL;
}

void ucm_init(struct ucm_machine *machine, uint32_t seed)
{
	machine->last_id = machine->jitter = seed;
	list_init(&machine->sessions);
}

void ucm_destroy(struct ucm_machine *machine)
{
	list_for_each (node, &machine->sessions)
		destroy_session(machine, container_of(node, struct ucm_session, node));
}

/* Sending, and sending again. */

static struct cm_message answer_to(const struct cm_message *message, enum cm_op op)
{
	return (struct cm_message){
		.op = (uint16_t)op,
		.source_port = message->destination_port,
		.destination_port = message->source_port,
		.source_qpn = message->destination_qpn,
		.destination_qpn = message->source_qpn,
		.source_id = message->destination_id,
		.destination_id = message->source_id,
		.source = message->destination,
		.destination = message->source,
	};
}

static void send_header(struct ucm_machine *machine, const struct ucm_session *session, enum cm_op op)
{
	struct cm_message message = session->message;
	message.op = (uint16_t)op;
	message.data_size = 0;
	machine->send(machine, &session->peer, &message);
}

/* The old library takes a REQ for a new one unless it is counted as resent. */
static void send_message(struct ucm_machine *machine, struct ucm_session *session)
{
	machine->send(machine, &session->peer, &session->message);
	if (session->message.resends < UINT8_MAX)
		session->message.resends++;
}

static void set_deadline(struct ucm_machine *machine, struct ucm_session *session, uint64_t deadline_ns)
{
	heap_remove(&machine->deadlines, &session->deadline);
	session->deadline.key = deadline_ns;
	if (deadline_ns != NEVER)
		heap_insert(&machine->deadlines, &session->deadline);
}

static void enter(struct ucm_machine *machine, struct ucm_session *session, enum ucm_state state)
{
	machine->closing -= session->state == UCM_CLOSING;
	machine->closing += state == UCM_CLOSING;
	session->was_connected |= state == UCM_CONNECTED;
	session->state = state;
	set_deadline(machine, session, NEVER);
}

static const struct ucm_patience *patience_in(const struct ucm_machine *machine, enum ucm_state state)
{
	if (state == UCM_REQUESTING)
		return &machine->timing.request;
	return state == UCM_ACCEPTING ? &machine->timing.reply : &machine->timing.disconnect;
}

static uint64_t interval_after(const struct ucm_patience *patience, unsigned sends)
{
	if (patience->counted)
		return patience->first_ns << (MAX(sends, 2) - 2);
	return patience->first_ns << MIN(sends - 1, (unsigned)INTERVAL_DOUBLINGS);
}

/* The jitter keeps the messages of a burst that overflowed a queue from coming back as one. */
static void send_and_wait(struct ucm_machine *machine, struct ucm_session *session, uint64_t now_ns)
{
	uint64_t interval_ns = interval_after(patience_in(machine, session->state), ++session->sends);
	uint64_t jitter_ns = interval_ns / 1024 * (uint64_t)(rand_r(&machine->jitter) % 256);
	set_deadline(machine, session, MIN(now_ns + interval_ns + jitter_ns, session->give_up_ns));
	if (session->state == UCM_CLOSING)
		send_header(machine, session, CM_DREQ);
	else
		send_message(machine, session);
}

static void start_asking(struct ucm_machine *machine, struct ucm_session *session, enum ucm_state state,
                         uint64_t now_ns)
{
	const struct ucm_patience *patience = patience_in(machine, state);
	enter(machine, session, state);
	session->sends = 0;
	session->give_up_ns = now_ns + (patience->first_ns << patience->doublings);
	send_and_wait(machine, session, now_ns);
}

static bool is_reliable(const struct ucm_session *session)
{
	return session->message.source.qp_type == CM_QP_RC;
}

/* Also starts a new silence. Datagram endpoints only swap addresses, and have no connection to watch over. */
static void be_connected(struct ucm_machine *machine, struct ucm_session *session, uint64_t now_ns)
{
	uint64_t silence_ns = machine->timing.silence_ns;
	enter(machine, session, UCM_CONNECTED);
	session->give_up_ns = now_ns + silence_ns + silence_ns / 2;
	if (is_reliable(session))
		set_deadline(machine, session,
		             session->answers_pings ? now_ns + silence_ns : session->give_up_ns);
}

static struct ucm_outcome ping(struct ucm_machine *machine, struct ucm_session *session, uint64_t now_ns)
{
	if (now_ns >= session->give_up_ns) {
		be_connected(machine, session, now_ns);
		return (struct ucm_outcome){UCM_SILENT, session->owner};
	}
	set_deadline(machine, session, now_ns + machine->timing.silence_ns / 2 / PINGS + 1);
	send_header(machine, session, CM_PING);
	return nothing;
}

/* Also restarts the wait. Its clock runs only once the owner has left. */
static struct ucm_outcome finish(struct ucm_machine *machine, struct ucm_session *session,
                                 enum ucm_event event, uint64_t now_ns)
{
	enter(machine, session, UCM_TIMEWAIT);
	if (session->owner)
		return (struct ucm_outcome){event, session->owner};
	set_deadline(machine, session, now_ns + machine->timing.timewait_ns);
	return nothing;
}

uint64_t ucm_deadline(const struct ucm_machine *machine)
{
	return machine->deadlines ? machine->deadlines->key : NEVER;
}

struct ucm_outcome ucm_expire(struct ucm_machine *machine, uint64_t now_ns)
{
	struct ucm_session *session = container_of(machine->deadlines, struct ucm_session, deadline);
	if (session->state == UCM_TIMEWAIT) {
		destroy_session(machine, session);
		return nothing;
	}
	if (session->state == UCM_CONNECTED)
		return ping(machine, session, now_ns);
	if (now_ns >= session->give_up_ns)
		return finish(machine, session, UCM_UNANSWERED, now_ns);
	send_and_wait(machine, session, now_ns);
	return nothing;
}

void ucm_hurry(struct ucm_machine *machine)
{
	list_for_each (node, &machine->sessions) {
		struct ucm_session *session = container_of(node, struct ucm_session, node);
		if (session->state == UCM_CLOSING)
			send_header(machine, session, CM_DREQ);
	}
}

/* What the owner does. */

struct ucm_session *ucm_connect(struct ucm_machine *machine, void *owner, const struct ucm_peer *to,
                                uint16_t port, const struct cm_message *request, uint64_t now_ns)
{
	struct ucm_session *session = create_session(
		machine,
		&(struct ucm_session){.owner = owner, .peer = *to, .active = true, .message = *request});
	if (!session)
		return NULL;
	struct cm_message *own = &session->message;
	own->op = CM_REQ;
	own->source_port = (uint16_t)own->source_id;
	own->source_qpn = machine->qpn;
	own->destination_port = port;
	own->destination_qpn = to->qpn;
	own->destination =
		(struct cm_address){.lid = to->route.lid, .gid = to->route.gid, .qp_type = CM_QP_UD};
	start_asking(machine, session, UCM_REQUESTING, now_ns);
	return session;
}

void ucm_confirm(struct ucm_machine *machine, struct ucm_session *session, uint64_t now_ns)
{
	be_connected(machine, session, now_ns);
	send_header(machine, session, CM_RTU);
}

static struct cm_message refusal_of(const struct cm_message *request, const struct cm_address *own)
{
	struct cm_message refusal = answer_to(request, CM_REJ_CM);
	refusal.source_id = 0;
	refusal.source = *own;
	refusal.source.qp_type = request->source.qp_type; /* The old library picks its event by this. */
	return refusal;
}

struct ucm_session *ucm_admit(struct ucm_machine *machine, void *owner, const struct ucm_peer *from,
                              const struct cm_message *request, const struct cm_address *own)
{
	return create_session(machine, &(struct ucm_session){.owner = owner,
	                                                     .peer = *from,
	                                                     .state = UCM_DECIDING,
	                                                     .answers_pings = request->extended,
	                                                     .message = refusal_of(request, own)});
}

void ucm_turn_away(struct ucm_machine *machine, const struct ucm_peer *from, const struct cm_message *request,
                   const struct cm_address *own)
{
	struct cm_message refusal = refusal_of(request, own);
	machine->send(machine, from, &refusal);
}

static void set_answer(struct ucm_session *session, enum cm_op op, const void *data, uint16_t size)
{
	session->message.op = (uint16_t)op;
	session->message.data_size = size;
	memcpy(session->message.data, data, size);
}

void ucm_accept(struct ucm_machine *machine, struct ucm_session *session, const struct cm_message *reply,
                uint64_t now_ns)
{
	set_answer(session, CM_REP, reply->data, reply->data_size);
	session->message.source = reply->source;
	session->message.offer = reply->offer;
	session->message.reads_in = reply->reads_in;
	session->message.mtu = reply->mtu;
	start_asking(machine, session, UCM_ACCEPTING, now_ns);
}

void ucm_reject(struct ucm_machine *machine, struct ucm_session *session, const void *data, uint16_t size)
{
	set_answer(session, CM_REJ_USER, data, size);
	enter(machine, session, UCM_TIMEWAIT);
	send_message(machine, session);
}

void ucm_saw_data(struct ucm_machine *machine, struct ucm_session *session, uint64_t now_ns)
{
	if (session->state == UCM_ACCEPTING)
		be_connected(machine, session, now_ns);
}

void ucm_leave(struct ucm_machine *machine, struct ucm_session *session, uint64_t now_ns)
{
	session->owner = NULL;
	bool peer_may_be_connected = session->state == UCM_ACCEPTING || session->state == UCM_CONNECTED;
	if (peer_may_be_connected && is_reliable(session)) {
		start_asking(machine, session, UCM_CLOSING, now_ns);
		return;
	}
	if (session->state == UCM_DECIDING)
		send_header(machine, session, CM_REJ_CM);
	finish(machine, session, UCM_NOTHING, now_ns);
}

/* What the peer does. */

static struct ucm_outcome hear_requesting(struct ucm_machine *machine, struct ucm_session *session,
                                          const struct cm_message *message, uint64_t now_ns)
{
	switch ((enum cm_op)message->op) {
	case CM_REP:
		session->message.destination_id = message->source_id;
		session->message.destination = message->source;
		session->answers_pings = message->extended;
		enter(machine, session, UCM_DECIDING);
		return (struct ucm_outcome){UCM_REPLIED, session->owner};
	case CM_REJ_USER:
		return finish(machine, session, UCM_REJECTED, now_ns);
	case CM_REJ_CM:
		return finish(machine, session, message->source_id ? UCM_REFUSED : UCM_NO_LISTENER, now_ns);
	case CM_DREQ: /* The peer accepted, and changed its mind. */
		return finish(machine, session, UCM_REFUSED, now_ns);
	case CM_REQ:
	case CM_RTU:
	case CM_DREP:
	case CM_PING:
	case CM_PONG:
		break;
	}
	return nothing;
}

static struct ucm_outcome hear_accepting(struct ucm_machine *machine, struct ucm_session *session,
                                         const struct cm_message *message, uint64_t now_ns)
{
	switch ((enum cm_op)message->op) {
	case CM_REQ:
		send_message(machine, session);
		break;
	case CM_RTU:
	case CM_PING:
		be_connected(machine, session, now_ns);
		return (struct ucm_outcome){UCM_ESTABLISHED, session->owner};
	case CM_DREQ:
		session->was_connected = true;
		return finish(machine, session, UCM_CAME_AND_WENT, now_ns);
	case CM_REJ_CM:
		return finish(machine, session, UCM_REFUSED, now_ns);
	case CM_REP:
	case CM_REJ_USER:
	case CM_DREP:
	case CM_PONG:
		break;
	}
	return nothing;
}

/* Repeats the answer that the peer seems to have missed. */
static void remind(struct ucm_machine *machine, struct ucm_session *session, const struct cm_message *message)
{
	if (message->op == CM_PING) {
		send_header(machine, session, session->state == UCM_CONNECTED ? CM_PONG : CM_DREQ);
	} else if (message->op == CM_REQ && session->message.op == CM_REJ_USER) {
		send_message(machine, session);
	} else if (message->op == CM_REQ && !session->was_connected) {
		send_header(machine, session, CM_REJ_CM);
	} else if (message->op == CM_REP && session->active && session->was_connected) {
		send_header(machine, session, CM_RTU);
		if (session->state != UCM_CONNECTED && is_reliable(session))
			send_header(machine, session, CM_DREQ);
	} else if (message->op == CM_REP && session->active) {
		session->message.destination_id = message->source_id;
		send_header(machine, session, CM_REJ_CM);
	}
}

static struct ucm_outcome hear(struct ucm_machine *machine, struct ucm_session *session,
                               const struct cm_message *message, uint64_t now_ns)
{
	switch (session->state) {
	case UCM_REQUESTING:
		return hear_requesting(machine, session, message, now_ns);
	case UCM_DECIDING:
		break;
	case UCM_ACCEPTING:
		return hear_accepting(machine, session, message, now_ns);
	case UCM_CONNECTED:
		if (message->op == CM_DREQ && is_reliable(session))
			return finish(machine, session, UCM_DISCONNECTED, now_ns);
		be_connected(machine, session, now_ns);
		remind(machine, session, message);
		break;
	case UCM_CLOSING:
		if (message->op == CM_DREQ || message->op == CM_DREP)
			return finish(machine, session, UCM_NOTHING, now_ns);
		remind(machine, session, message);
		break;
	case UCM_TIMEWAIT:
		remind(machine, session, message);
		finish(machine, session, UCM_NOTHING, now_ns);
		break;
	}
	return nothing;
}

struct ucm_outcome ucm_receive(struct ucm_machine *machine, const struct ucm_peer *from,
                               const struct cm_message *message, uint64_t now_ns)
{
	if (message->destination_qpn != machine->qpn)
		return nothing;
	struct ucm_session *session = message->op == CM_REQ ? find_request(machine, from, message)
	                                                    : find_addressee(machine, message);
	/* The old library counts ids from 1 in each process, and cards reuse the numbers of queue pairs. */
	if (session && message->op == CM_REQ && !message->extended && session->state >= UCM_CONNECTED &&
	    (message->resends == 0 || message->source.qpn != session->message.destination.qpn)) {
		table_remove(&machine->by_request, &session->by_request);
		session = NULL;
	}
	if (!session && message->op == CM_REQ)
		return (struct ucm_outcome){UCM_REQUESTED, NULL};

	/* Some messages have an answer even when the session is long gone. */
	static const enum cm_op answers[CM_PONG + 1] = {
		[CM_REP] = CM_REJ_CM, [CM_DREQ] = CM_DREP, [CM_PING] = CM_DREQ};
	if (answers[message->op] && (!session || message->op == CM_DREQ)) {
		struct cm_message answer = answer_to(message, answers[message->op]);
		machine->send(machine, from, &answer);
	}
	return session ? hear(machine, session, message, now_ns) : nothing;
}
