/* Two connection managers on a mock device: scm's stream, and ucm's datagrams and directory. */
#include "device.h"
#include "fuzz.h"
#include "loopback.h"
#include "program.h"
#include "transport/verbs/cm/route.h"
#include "world.h"

#include <arpa/inet.h>
#include <string.h>
#include <sys/param.h>

enum {
	PEER_LID = 5,
	PEER_QPN = 99,
	PORT_OFFSET = 1000,
	PACKET_BYTES = 400,
	AT_VERSION = 1,
	AT_DATA_SIZE = 17, /* Its low byte. */
	AT_EXTENSION = 92
};

static int listener = -1;
static uint16_t port;

static struct cm_message message_of(enum cm_op op)
{
	struct cm_message message = {
		.op = (uint16_t)op,
		.reads_in = 4,
		.mtu = IBV_MTU_1024,
		.source = {PEER_QPN + 1, PEER_LID, program.datagrams ? CM_QP_UD : CM_QP_RC,
	                   .gid = in6addr_any},
		.offer = {true, IBV_GID_TYPE_ROCE_V2, .gid = in6addr_any},
	};
	inet_pton(AF_INET6, "fe80::2", &message.source.gid);
	inet_pton(AF_INET6, "::ffff:127.0.0.2", &message.offer.gid);
	return message;
}

/* As Dapple or some version of the old library would send it, or nearly. */
static size_t encode(struct cm_message *message, uint8_t bytes[PACKET_BYTES])
{
	enum { SOME_DATA = 1, ALL_DATA = 2, OLD = 4, VERSION_SHIFT = 3, SPARE = 0x60, RESENT = 0x80 };
	unsigned variant = take_below(256);
	message->data_size = variant & ALL_DATA ? CM_MAX_DATA : variant & SOME_DATA;
	message->resends = (variant & RESENT) != 0;
	memset(bytes, 0, PACKET_BYTES);
	size_t size = cm_encode(message, bytes);
	if (variant & OLD) {
		bytes[AT_EXTENSION] = 0;
		bytes[AT_VERSION] = (uint8_t)(CM_VERSION - (variant >> VERSION_SHIFT) % 4);
		size += bytes[AT_VERSION] < 8 || (variant & SPARE) == SPARE ? CM_SPARE_BYTES : 0;
	}
	take_damage(bytes, CM_HEADER_BYTES);
	size_t sent = take_size(size, PACKET_BYTES);
	if (sent > size && take_one_in(2))
		bytes[AT_DATA_SIZE] = (uint8_t)(sent - CM_HEADER_BYTES);
	return sent;
}

static void act_as_device(void)
{
	if (take_one_in(4))
		device_lose_peer();
	else
		device_deliver_data();
}

static DAT_CONN_QUAL listen_once(int type, union address *address)
{
	if (listener < 0)
		listener = loopback_bind(type, &port);
	*address = loopback_address(0);
	return port - PORT_OFFSET;
}

static uint16_t programs_port(void)
{
	return (uint16_t)(program.qualifier + PORT_OFFSET);
}

/* scm */

static struct stream {
	int socket;
	bool heard;
	size_t unsent;
	uint8_t bytes[PACKET_BYTES];
} streams[ENDPOINTS] = {{.socket = -1}, {.socket = -1}}, *stream = streams;

static void flush(void)
{
	size_t part = take_one_in(8) ? take_length((uint32_t)stream->unsent) : stream->unsent;
	send(stream->socket, stream->bytes, part, MSG_NOSIGNAL);
	stream->unsent -= part;
	memmove(stream->bytes, stream->bytes + part, stream->unsent);
}

static void scm_put(enum cm_op op)
{
	struct cm_message message = message_of(op);
	stream->unsent = encode(&message, stream->bytes);
	if (op == CM_RTU)
		stream->unsent = take_size(CM_SHORT_RTU_BYTES, stream->unsent);
	flush();
}

static void scm_begin(int socket)
{
	stream = &streams[stream->socket < 0 ? stream - streams : stream == streams];
	hang_up(&stream->socket);
	*stream = (struct stream){.socket = socket};
}

static void scm_call(void)
{
	scm_begin(loopback_connect(SOCK_STREAM, programs_port()));
	scm_put(CM_REQ);
}

static void scm_step(void)
{
	switch (take_below(8)) {
	case 0:
		flush();
		break;
	case 1:
		scm_put(take_below(CM_PONG + 2));
		break;
	case 2:
		scm_call();
		break;
	case 3:
		stream = &streams[take_below(ENDPOINTS)];
		break;
	case 4:
		shutdown(stream->socket, SHUT_WR);
		break;
	case 5:
		hang_up(&stream->socket);
		break;
	default:
		act_as_device();
	}
}

static void scm_hear(void)
{
	int caller = loopback_accept(listener);
	if (caller >= 0)
		scm_begin(caller);
	uint8_t bytes[PACKET_BYTES];
	ssize_t size = recv(stream->socket, bytes, sizeof bytes, 0);
	if (size <= 0 || stream->heard)
		return;
	stream->heard = true;
	struct cm_message message;
	REQUIRE(cm_decode(&message, bytes, (size_t)size) && message.op <= CM_REJ_CM);
	unsigned choice = take_below(8);
	if (message.op == CM_REQ && choice < 7)
		scm_put(choice == 6 ? CM_REJ_USER : CM_REP);
	else if (message.op == CM_REP && choice < 6)
		scm_put(CM_RTU);
}

static void scm_leave(void)
{
	for (size_t i = 0; i < ENDPOINTS; i++) {
		hang_up(&streams[i].socket);
		streams[i] = (struct stream){.socket = -1};
	}
	stream = streams;
}

static DAT_CONN_QUAL scm_locate(union address *address)
{
	return listen_once(SOCK_STREAM, address);
}

void fuzz_scm(void)
{
	device_reset(take_one_in(2), NULL);
	program_run(&(struct peer){"libdaploscm", DEVICE_AND_PORT, scm_step, scm_hear, scm_call, scm_leave,
	                           scm_locate});
	hang_up(&listener);
}

/* ucm */

static struct {
	unsigned count, answered;
	struct cm_message latest[8];
} heard;

/* What the directory's datagrams hold. */
struct note {
	char magic[6];
	uint8_t version, kind;
	struct sockaddr_in6 address;
};

static struct sockaddr_in6 own_address(void)
{
	return route_peer_address(&(struct route){message_of(CM_REQ).offer.gid, PEER_LID, 0}, PEER_QPN);
}

static void ucm_sent(const uint8_t *bytes, size_t size)
{
	struct cm_message *message = &heard.latest[heard.count++ % COUNT_OF(heard.latest)];
	REQUIRE(cm_decode(message, bytes, size) && message->extended && message->source_qpn == FIRST_QPN);
}

static void ucm_put(struct cm_message *message)
{
	uint8_t bytes[PACKET_BYTES];
	message->source_qpn = PEER_QPN;
	message->destination_qpn = FIRST_QPN;
	size_t size = encode(message, bytes);
	device_deliver(bytes, size, PEER_QPN);
}

/* A new one, or one that was made before. */
static void ucm_call(void)
{
	struct cm_message request = message_of(CM_REQ);
	request.source_id = request.source_port = (uint16_t)(1 + take_below(4));
	request.destination_port = (uint16_t)program.qualifier;
	ucm_put(&request);
}

static void ucm_answer(const struct cm_message *message, enum cm_op op)
{
	struct cm_message answer = message_of(op);
	answer.source_port = message->destination_port;
	answer.destination_port = message->source_port;
	answer.source_id = message->destination_id ? message->destination_id : 50;
	answer.destination_id = message->source_id;
	answer.destination = message->source;
	ucm_put(&answer);
}

/* An answer must be no longer than its question. */
static void ask_directory(void)
{
	struct note note = {{'D', 'a', 'p', 'p', 'l', 'e'}, 1, 1, {0}};
	take_damage(&note, sizeof note);
	size_t size = take_size(sizeof note, sizeof note);
	int asker = loopback_connect(SOCK_DGRAM, programs_port());
	send(asker, &note, size, 0);
	world_settle();
	REQUIRE(recv(asker, &note, sizeof note, MSG_TRUNC) <= (ssize_t)size);
	hang_up(&asker);
}

static void ucm_step(void)
{
	unsigned choice = take_below(16);
	if (choice >= CM_REQ && choice <= CM_PONG)
		ucm_answer(&heard.latest[(heard.count - 1 - take_below(4)) % COUNT_OF(heard.latest)], choice);
	else if (choice == 15)
		ask_directory();
	else if (choice > 12)
		act_as_device();
	else
		ucm_call();
}

static void ucm_hear(void)
{
	static const enum cm_op usual_answers[CM_PONG + 1] = {
		[CM_REQ] = CM_REP, [CM_REP] = CM_RTU, [CM_DREQ] = CM_DREP, [CM_PING] = CM_PONG};
	while (heard.answered != heard.count) {
		const struct cm_message *message = &heard.latest[heard.answered++ % COUNT_OF(heard.latest)];
		if (usual_answers[message->op] && !take_one_in(3))
			ucm_answer(message, usual_answers[message->op]);
	}
	struct note note;
	union address asker;
	if (listener < 0 ||
	    recvfrom(listener, &note, sizeof note, 0, &asker.any, &(socklen_t){sizeof asker}) <= 0)
		return;
	note.kind++;
	note.address = own_address();
	take_damage(&note, sizeof note);
	sendto(listener, &note, take_size(sizeof note, sizeof note), 0, &asker.any, sizeof asker.v4);
}

static void ucm_leave_quietly(void)
{
}

static DAT_CONN_QUAL ucm_locate(union address *address)
{
	if (take_one_in(4))
		return listen_once(SOCK_DGRAM, address);
	address->v6 = own_address();
	return 1;
}

void fuzz_ucm(void)
{
	memset(&heard, 0, sizeof heard);
	device_reset(take_one_in(2), ucm_sent);
	program_run(&(struct peer){"libdaploucm", DEVICE_AND_PORT, ucm_step, ucm_hear, ucm_call,
	                           ucm_leave_quietly, ucm_locate});
	hang_up(&listener);
}
