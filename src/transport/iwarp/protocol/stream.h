/*
 * RDMAP on one connection, from the MPA Reply on: a state machine with no I/O and no clock. Bytes go in
 * through stream_take() and come out in the outbox. It works on the core's queues through transfer.h, but
 * only while it is open, and leaves it to its owner to end the connection.
 *
 * stream.c opens and ends it, inbound.c takes, outbound.c fills.
 */
#pragma once

#include "soft/requester.h"
#include "soft/responder.h"
#include "transport/iwarp/protocol/notice.h"
#include "transport/iwarp/protocol/startup.h"
#include "transport/iwarp/protocol/terminate.h"

enum {
	FPDU_MAX_BYTES = 65544, /* stream_take() may need this much in one piece. */
	UNCHECKED_KEY = 1,      /* For empty messages, and the sink of every read. */
};

enum stream_state {
	STREAM_AWAITING_RTR,   /* The responder's start. */
	STREAM_AWAITING_HELLO, /* The initiator's, after offering the extension. */
	STREAM_OPEN,
	STREAM_ENDED,
};

enum sink { SINK_NOWHERE, SINK_RECEIVE, SINK_MEMORY, SINK_READ };

enum refusal { REFUSAL_NONE, REFUSAL_UNTOLD, REFUSAL_TOLD };

struct inbound {
	uint32_t ended[DDP_QUEUE_COUNT]; /* Messages on each queue. */
	bool heard;                      /* An FPDU has arrived. */

	/* The segment whose payload is arriving. Its offset and length describe what is still to come. */
	struct segment segment;
	uint8_t header[UNTAGGED_HEADER_BYTES]; /* For a Terminate to quote. */
	enum sink sink;
	uint32_t known_length; /* Of a whole Write, until its first bytes are placed. */
	uint8_t trailer_bytes; /* 0 between segments. */

	bool in_send, in_write;
	uint32_t send_offset, read_offset;

	bool write_announced, immediate_due;
	uint32_t write_length, written; /* As announced, and as arrived since. */

	bool starved;    /* The next FPDU needs a receive, and there is none. */
	bool discarding; /* Requests are dropped, after a refusal or a failure. */
	enum refusal refusal;
	uint32_t done, acknowledged; /* Requests of the peer. */
};

struct outbound {
	uint32_t ended[DDP_QUEUE_COUNT];
	uint32_t max_payload;
	struct sequence sequence;
	uint32_t response_offset; /* Into one that is partly framed. */
	bool responded_last;

	uint32_t completed; /* Our requests, as the peer counts them. */
	uint32_t reads, max_reads;
	uint32_t window; /* Requests under way. Starts again from 1 after a refusal, to resend little. */
	bool rtr_unanswered;
	bool held;    /* MPA forbids a responder to speak first. */
	bool stopped; /* Until the peer has a receive. */
	bool stuck;   /* The next request will fail, once those before it have completed. */
	bool rewound_untold;
};

/* Reads and atomics of the peer that await their response, oldest first. */
struct responses {
	uint32_t first, count;
	struct response {
		struct query query; /* An atomic is already done, and `operand` is its result. */
		uint32_t number;    /* Of requests before it. */
	} * ring;                   /* MAX_READS, made when needed. The owner frees it. */
};

struct ending {
	enum cause cause;
	enum fault fault;
	bool by_peer;            /* It needs no last words. */
	bool terminated_by_peer; /* The fault is its finding. */
	bool pending;            /* Takes effect once all earlier requests are answered. */
	DAT_DTO_COMPLETION_STATUS request_status, receive_status;
	enum outcome refusal;    /* Of the peer's request, if that was at fault. */
	const char *unsupported; /* What a request needed, and this peer lacks. */
	struct terminate terminate;
};

struct stream {
	struct conn *conn;
	enum stream_state state;
	enum rtr rtr;
	bool extended;       /* The peer is Dapple. */
	uint32_t timeout_ms; /* For a silent peer: the smaller of the two ends' values. */
	struct inbound in;
	struct outbound out;
	struct responses responses;
	struct ending ending;
	struct outbox outbox; /* Needs its bytes for every call that opens, fills or closes. */
};

/* Of a zeroed stream. One of the next two calls follows. */
void stream_init(struct stream *stream, struct conn *conn, struct terms terms, uint32_t tcp_segment,
                 uint32_t timeout_ms);
void stream_initiate(struct stream *stream, const struct startup *reply);
void stream_respond(struct stream *stream);

/* Gives up the ring of responses, for the owner to free, if nothing is in it. Or else returns NULL. */
void *stream_shed_allocation(struct stream *stream);

/* Both return how many bytes they used. The rest must be offered again, with whatever follows it. */
size_t stream_take_opening(struct stream *stream, const uint8_t *bytes, size_t length);
size_t stream_take(struct stream *stream, const uint8_t *bytes, size_t length);

/* Gives up waiting for this FPDU's receive: Dapple will send again, any other peer is terminated. */
void stream_refuse(struct stream *stream, const uint8_t *fpdu);

/* No more bytes will come. `orderly` is false if some were lost or left over. */
void stream_take_end(struct stream *stream, bool orderly);

/* Whether stream_fill() has more to frame than an acknowledgement. */
bool stream_has_output(struct stream *stream);
uint32_t stream_unacknowledged(const struct stream *stream);
void stream_fill(struct stream *stream);

/* TCP has all that was framed. With a standard peer that is what completes sends and writes. */
void stream_flushed(struct stream *stream);

/* Frames an empty Write, which a standard peer ignores, unless that would interrupt a message. */
void stream_nudge(struct stream *stream);

/* Ends the stream as broken, unless it has ended. `culprit` is as for terminate_encode(). */
void stream_fail(struct stream *stream, enum fault fault, const uint8_t *culprit);

/* Frames the last words. Touches nothing of the core's. */
void stream_close(struct stream *stream, enum cause cause);

/* The rest is shared by the three files. */

/* Checks the FPDU at the start of the bytes. False if too few are there, or if it ended the stream. */
bool stream_peek(struct stream *stream, const uint8_t *bytes, size_t length, struct segment *segment);
void stream_end_by_peer(struct stream *stream, enum cause cause);
void stream_put_untagged(struct stream *stream, enum opcode opcode, const void *payload, uint32_t length);
void stream_put_query(struct stream *stream, const struct query *query);
void stream_put_ack(struct stream *stream);
void stream_complete(struct stream *stream);
void stream_rewind(struct stream *stream);
enum fault fault_of(enum outcome failure, enum op op);
