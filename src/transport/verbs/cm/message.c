#include "transport/verbs/cm/message.h"

#include <string.h>

enum {
	OLDEST_VERSION = 6,
	FIRST_VERSION_WITH_READS = 7,
	FIRST_VERSION_WITH_MTU = 9,
	LARGEST_MTU = 5,
	EXTENSION_MARK = 0x4450, /* "DP" */
	EXTENSION_VERSION = 1,
};

/* Integers are big-endian. */
struct wire_address {
	uint16_t family;
	uint16_t lid;
	uint32_t qpn;
	struct in6_addr gid;
	uint8_t unused[3];
	uint8_t qp_type;
};

/* In the place of an alternate address, which the old library leaves unread. */
struct wire_extension {
	uint16_t mark;
	uint8_t version;
	uint8_t op; /* Wrong if an old peer has merely sent this back. */
	uint8_t gid_type;
	uint8_t unused[3];
	struct in6_addr gid; /* The offer, or zero. */
};

struct wire_header {
	uint16_t version, op;
	uint16_t source_port, destination_port;
	uint32_t source_qpn, destination_qpn;
	uint16_t data_size, padding;
	uint32_t source_id, destination_id;
	uint8_t reads_in, high_port_bits[2], resends;
	uint8_t mtu, reserved[3];
	struct wire_address source;
	union {
		struct wire_address destination;
		struct sockaddr_in socket;
	};
	struct wire_extension extension;
	uint8_t unused[32];
};

_Static_assert(sizeof(struct wire_header) == CM_HEADER_BYTES, "the header has no padding");

static struct wire_address encode_address(const struct cm_address *address)
{
	return (struct wire_address){
		.lid = htons(address->lid),
		.qpn = htonl(address->qpn),
		.gid = address->gid,
		.qp_type = address->qp_type,
	};
}

static struct cm_address decode_address(const struct wire_address *wire)
{
	return (struct cm_address){
		.lid = ntohs(wire->lid),
		.qpn = ntohl(wire->qpn),
		.gid = wire->gid,
		.qp_type = wire->qp_type,
	};
}

size_t cm_encode(const struct cm_message *message, uint8_t bytes[static CM_MAX_BYTES])
{
	struct wire_header wire = {
		.version = htons(CM_VERSION),
		.op = htons(message->op),
		.source_port = htons(message->source_port),
		.destination_port = htons(message->destination_port),
		.source_qpn = htonl(message->source_qpn),
		.destination_qpn = htonl(message->destination_qpn),
		.data_size = htons(message->data_size),
		.source_id = htonl(message->source_id),
		.destination_id = htonl(message->destination_id),
		.reads_in = message->reads_in,
		.resends = message->resends,
		.mtu = message->mtu,
		.source = encode_address(&message->source),
		.destination = encode_address(&message->destination),
		.extension = {.mark = htons(EXTENSION_MARK),
	                      .version = EXTENSION_VERSION,
	                      .op = (uint8_t)message->op},
	};
	if (message->socket.sin_family)
		wire.socket = message->socket;
	if (message->offer.present) {
		wire.extension.gid_type = message->offer.gid_type;
		wire.extension.gid = message->offer.gid;
	}
	memcpy(bytes, &wire, sizeof wire);
	memcpy(bytes + sizeof wire, message->data, message->data_size);
	return sizeof wire + message->data_size;
}

static bool is_valid(const struct cm_message *message)
{
	if (message->version < OLDEST_VERSION || message->op < CM_REQ || message->op > CM_PONG ||
	    message->data_size > CM_MAX_DATA)
		return false;
	if (message->op != CM_REQ && message->op != CM_REP)
		return true;
	return (message->source.qp_type == CM_QP_RC || message->source.qp_type == CM_QP_UD) &&
	       message->source.qpn <= LARGEST_QPN && message->mtu <= LARGEST_MTU;
}

bool cm_decode_header(struct cm_message *message, const uint8_t bytes[static CM_HEADER_BYTES])
{
	struct wire_header wire;
	memcpy(&wire, bytes, sizeof wire);
	uint16_t version = ntohs(wire.version);
	*message = (struct cm_message){
		.version = version,
		.op = ntohs(wire.op),
		.source_port = ntohs(wire.source_port),
		.destination_port = ntohs(wire.destination_port),
		.source_qpn = ntohl(wire.source_qpn),
		.destination_qpn = ntohl(wire.destination_qpn),
		.data_size = ntohs(wire.data_size),
		.source_id = ntohl(wire.source_id),
		.destination_id = ntohl(wire.destination_id),
		.reads_in = version >= FIRST_VERSION_WITH_READS ? wire.reads_in : UINT8_MAX,
		.resends = wire.resends,
		.mtu = version >= FIRST_VERSION_WITH_MTU ? wire.mtu : 0,
		.source = decode_address(&wire.source),
		.destination = decode_address(&wire.destination),
	};
	const struct wire_extension *extension = &wire.extension;
	message->extended = ntohs(extension->mark) == EXTENSION_MARK &&
	                    extension->version >= EXTENSION_VERSION && extension->op == message->op;
	if (message->extended && !IN6_IS_ADDR_UNSPECIFIED(&extension->gid))
		message->offer = (struct cm_offer){true, extension->gid_type, extension->gid};
	return is_valid(message);
}

bool cm_decode(struct cm_message *message, const uint8_t *bytes, size_t length)
{
	if (length < CM_HEADER_BYTES || !cm_decode_header(message, bytes))
		return false;
	/* The old library leaves the request's size in messages that have no data. */
	if (message->data_size > length - CM_HEADER_BYTES)
		message->data_size = (uint16_t)(length - CM_HEADER_BYTES);
	memcpy(message->data, bytes + CM_HEADER_BYTES, message->data_size);
	return true;
}

void cm_encode_short_rtu(uint8_t bytes[static CM_SHORT_RTU_BYTES])
{
	memcpy(bytes, (uint8_t[]){0, CM_VERSION, 0, CM_RTU}, CM_SHORT_RTU_BYTES);
}

bool cm_is_short_rtu(const uint8_t bytes[static CM_SHORT_RTU_BYTES])
{
	return bytes[2] == 0 && bytes[3] == CM_RTU;
}
