/* The message with which scm and ucm make connections. docs/internals/verbs-format.md has its layout. No I/O
 * here. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
	CM_VERSION = 9,
	CM_HEADER_BYTES = 148,
	CM_SPARE_BYTES = 2, /* What the header of versions 6 and 7 has more. */
	CM_MAX_DATA = 68,
	CM_MAX_BYTES = CM_HEADER_BYTES + CM_MAX_DATA,
	CM_SHORT_RTU_BYTES = 4, /* scm confirms with the version and the opcode alone. */
	LARGEST_QPN = 0xffffff,
};

/* The last two are Dapple's own, and go only to a peer whose handshake was `extended`. */
enum cm_op { CM_REQ = 1, CM_REP, CM_REJ_USER, CM_REJ_CM, CM_RTU, CM_DREQ, CM_DREP, CM_PING, CM_PONG };
enum cm_qp_type { CM_QP_RC = 2, CM_QP_UD = 4 };

/* One end of a connection. */
struct cm_address {
	uint32_t qpn;
	uint16_t lid;
	uint8_t qp_type; /* enum cm_qp_type */
	struct in6_addr gid;
};

/* A GID that suits RoCE better than the first, which is all that the old library knows. */
struct cm_offer {
	bool present;
	uint8_t gid_type; /* enum gid_type */
	struct in6_addr gid;
};

struct cm_message {
	uint16_t version;
	uint16_t op;      /* enum cm_op */
	uint8_t reads_in; /* How many RDMA reads the sender serves at once. */
	uint8_t mtu;      /* enum ibv_mtu, or 0 if the sender gave none. */
	bool extended;    /* Set in decoding: the sender is not the old library. */
	struct cm_address source;
	struct cm_offer offer;

	/* ucm only. The numbers are those of the managers' own queue pairs. */
	uint16_t source_port, destination_port;
	uint32_t source_qpn, destination_qpn;
	uint32_t source_id, destination_id;
	uint8_t resends;
	struct cm_address destination;

	struct sockaddr_in socket; /* scm only, in place of `destination`: the sender's adapter. */

	uint16_t data_size;
	uint8_t data[CM_MAX_DATA];
};

/* Returns the length. */
size_t cm_encode(const struct cm_message *message, uint8_t bytes[static CM_MAX_BYTES]);

/* Leaves out the data and `socket`. False if no version of the protocol has such a header. */
bool cm_decode_header(struct cm_message *message, const uint8_t bytes[static CM_HEADER_BYTES]);

/* For a whole datagram. */
bool cm_decode(struct cm_message *message, const uint8_t *bytes, size_t length);

void cm_encode_short_rtu(uint8_t bytes[static CM_SHORT_RTU_BYTES]);
bool cm_is_short_rtu(const uint8_t bytes[static CM_SHORT_RTU_BYTES]);
