/* The MPA Request and Reply (RFC 5044 section 7.1, RFC 6581), and what the two ends agree on in them. */
#pragma once

#include "core/transport.h"

enum {
	STARTUP_HEADER_BYTES = 20,
	STARTUP_MAX_BYTES = STARTUP_HEADER_BYTES + MAX_PRIVATE_DATA,
	STARTUP_MAX_PRIVATE_DATA = MAX_PRIVATE_DATA - 8, /* Less the enhanced words and a rejection's mark. */
	MAX_READS = 128,                                 /* Reads and atomics under way in one direction. */
};

enum startup_kind {
	STARTUP_REQUEST,
	STARTUP_DATAGRAM_REQUEST, /* Dapple's own key, which any other listener hangs up on. */
	STARTUP_REPLY,
	STARTUP_PROBE,    /* Asks only whether the listener is on the callee's host. */
	STARTUP_GREETING, /* These two come before the rest on a private connection: see greeting.h. */
	STARTUP_WELCOME,
};

enum { GREETING_BYTES = 50, WELCOME_BYTES = 48 }; /* Of their private data. */

/* Why a listener turns a caller away before any program hears of it. */
enum objection {
	OBJECTION_NONE,
	OBJECTION_WRONG_HOST,
	OBJECTION_WRONG_QUALIFIER,
	OBJECTION_WRONG_KEY,
	OBJECTION_NO_KEY,
	OBJECTION_ONLY_PRIVATE,
	OBJECTION_ONLY_PLAIN,
	OBJECTION_COUNT
};

/* The empty message with which an initiator says that it is ready to receive. */
enum rtr { RTR_NONE = 0, RTR_SEND = 1, RTR_WRITE = 2, RTR_READ = 4 };

struct startup {
	enum startup_kind kind;
	uint8_t revision;
	bool markers, crc, rejected;
	bool downgraded; /* Revision 1 from Dapple, which another Dapple takes for revision 2. */

	bool addressed; /* For the listener of one host. It has a key of Dapple's own. */
	struct contact callee;

	bool enhanced; /* The next group is present. */

	bool peer_to_peer;
	uint8_t rtr; /* A set of enum rtr. */
	uint16_t reads_in, reads_out;

	struct private_data private_data;
};

struct terms {
	bool crc;
	bool markers; /* In what we send. */
	enum rtr rtr;
	uint32_t reads_out;
};

size_t startup_encode(const struct startup *startup, uint8_t frame[STARTUP_MAX_BYTES]);

/* How long the frame that begins with these bytes is at least; 0 if they begin none. */
size_t startup_size(const uint8_t *frame, size_t length);

/* Of a frame that startup_size() found whole. */
void startup_decode(const uint8_t *frame, struct startup *startup);

/* On a private connection, and only there, each frame is followed by who sends it. */
enum { INTRODUCTION_BYTES = 8 + HOST_NAME_BYTES };
size_t introduction_encode(const struct identity *own, uint8_t bytes[INTRODUCTION_BYTES]);
struct identity introduction_decode(const uint8_t bytes[INTRODUCTION_BYTES]);

void startup_request(struct startup *request, const struct conn_request *wish);
void startup_downgrade(struct startup *request);
void startup_undo_downgrade(struct startup *request);
void startup_accept(struct startup *reply, const struct startup *request, const struct private_data *data,
                    bool crc);

/* `data` is NULL if the library refuses, and not the program. */
void startup_reject(struct startup *reply, const struct startup *request, const struct private_data *data);

/* A probe, and the Reply that says yes to it. */
void startup_probe(struct startup *probe, const struct contact *callee);
void startup_confirm(struct startup *reply, const struct contact *callee);

void startup_object(struct startup *reply, enum objection objection);
enum objection startup_objection(const struct startup *reply);

/* Why a Reply with no objection rejects. Leaves only the program's private data in it. */
enum cause startup_rejection(struct startup *reply);

/* `usual_reads` applies if the frames leave the number open. */
struct terms startup_terms(const struct startup *ours, const struct startup *theirs, uint32_t usual_reads);

bool startup_demands_too_many_reads(const struct startup *reply);
