#include "transport/iwarp/protocol/startup.h"

#include "transport/iwarp/protocol/bytes.h"

#include <sys/param.h>

enum { KEY_BYTES = 16, AT_FLAGS = 16, AT_REVISION = 17, AT_LENGTH = 18, ENHANCED_BYTES = 4 };
enum { FLAG_MARKERS = 0x80, FLAG_CRC = 0x40, FLAG_REJECTED = 0x20, FLAG_ENHANCED = 0x10 };
enum { FLAG_DOWNGRADED = 0x01 }; /* Reserved in the RFCs, which forbid a receiver to check it. */
enum { WORD_FIRST_FLAG = 0x8000, WORD_SECOND_FLAG = 0x4000, READS_MASK = 0x3FFF, READS_OPEN = READS_MASK };

static const struct key {
	char text[KEY_BYTES + 1];
	uint8_t kind; /* An enum startup_kind. */
	bool addressed;
	uint8_t fixed_size; /* Of the private data, if not 0. Such a frame has revision 2 and no flags. */
} keys[] = {
	{"MPA ID Req Frame", STARTUP_REQUEST, false, 0},
	{"MPA UD Req Frame", STARTUP_DATAGRAM_REQUEST, false, 0},
	{"MPA ID Rep Frame", STARTUP_REPLY, false, 0},
	{"Dapple ID Req v1", STARTUP_REQUEST, true, 0},
	{"Dapple UD Req v1", STARTUP_DATAGRAM_REQUEST, true, 0},
	{"Dapple Probe  v1", STARTUP_PROBE, true, 0},
	{"Dapple Noise1 v2", STARTUP_GREETING, false, GREETING_BYTES},
	{"Dapple Noise2 v2", STARTUP_WELCOME, false, WELCOME_BYTES},
};

/* What the old cma provider puts before the private data of a program's rejection. */
static const uint8_t rejection_mark[] = {2, 0, 2, 0};

/* Each travels with its zero byte. */
static const char *const objections[OBJECTION_COUNT] = {
	[OBJECTION_WRONG_HOST] = "Dapple: wrong host",
	[OBJECTION_WRONG_QUALIFIER] = "Dapple: wrong qualifier",
	[OBJECTION_WRONG_KEY] = "Dapple: wrong key",
	[OBJECTION_NO_KEY] = "Dapple: no key",
	[OBJECTION_ONLY_PRIVATE] = "Dapple: only private",
	[OBJECTION_ONLY_PLAIN] = "Dapple: only plain",
};

static uint16_t enhanced_word(bool first, bool second, uint16_t reads)
{
	return (uint16_t)((first ? WORD_FIRST_FLAG : 0) | (second ? WORD_SECOND_FLAG : 0) | reads);
}

size_t startup_encode(const struct startup *startup, uint8_t frame[STARTUP_MAX_BYTES])
{
	const struct key *key = keys;
	while (key->kind != startup->kind || key->addressed != startup->addressed)
		key++;
	memcpy(frame, key->text, KEY_BYTES);
	frame[AT_FLAGS] =
		(uint8_t)((startup->markers ? FLAG_MARKERS : 0) | (startup->crc ? FLAG_CRC : 0) |
	                  (startup->rejected ? FLAG_REJECTED : 0) | (startup->enhanced ? FLAG_ENHANCED : 0) |
	                  (startup->downgraded ? FLAG_DOWNGRADED : 0));
	frame[AT_REVISION] = startup->revision;

	size_t size = STARTUP_HEADER_BYTES;
	if (startup->enhanced) {
		uint8_t rtr = startup->rtr;
		put16(frame + size, enhanced_word(startup->peer_to_peer, rtr & RTR_SEND, startup->reads_in));
		put16(frame + size + 2, enhanced_word(rtr & RTR_WRITE, rtr & RTR_READ, startup->reads_out));
		size += ENHANCED_BYTES;
	}
	if (startup->addressed) {
		memcpy(frame + size, &startup->callee, CONTACT_BYTES);
		size += CONTACT_BYTES;
	}
	memcpy(frame + size, startup->private_data.bytes, startup->private_data.size);
	size += startup->private_data.size;
	put16(frame + AT_LENGTH, (uint16_t)(size - STARTUP_HEADER_BYTES));
	return size;
}

static const struct key *key_of(const uint8_t *frame, size_t length)
{
	for (const struct key *key = keys; key < keys + sizeof keys / sizeof *keys; key++)
		if (memcmp(frame, key->text, MIN(length, KEY_BYTES)) == 0)
			return key;
	return NULL;
}

/* Revision 1 has the flag among its reserved bits. */
static bool is_enhanced(const uint8_t *frame)
{
	return frame[AT_REVISION] == 2 && frame[AT_FLAGS] & FLAG_ENHANCED;
}

size_t startup_size(const uint8_t *frame, size_t length)
{
	const struct key *key = key_of(frame, length);
	if (!key)
		return 0;
	if (length < STARTUP_HEADER_BYTES)
		return STARTUP_HEADER_BYTES;
	size_t rest = get16(frame + AT_LENGTH);
	if (key->fixed_size && (rest != key->fixed_size || frame[AT_FLAGS] || frame[AT_REVISION] != 2))
		return 0;
	if (frame[AT_REVISION] < 1 || frame[AT_REVISION] > 2 || rest > MAX_PRIVATE_DATA ||
	    rest < (is_enhanced(frame) ? ENHANCED_BYTES : 0U) + (key->addressed ? CONTACT_BYTES : 0U))
		return 0;
	return STARTUP_HEADER_BYTES + rest;
}

void startup_decode(const uint8_t *frame, struct startup *startup)
{
	const struct key *key = key_of(frame, KEY_BYTES);
	*startup = (struct startup){
		.kind = key->kind,
		.addressed = key->addressed,
		.downgraded = frame[AT_REVISION] == 1 && frame[AT_FLAGS] & FLAG_DOWNGRADED,
		.revision = frame[AT_REVISION],
		.markers = frame[AT_FLAGS] & FLAG_MARKERS,
		.crc = frame[AT_FLAGS] & FLAG_CRC,
		.rejected = frame[AT_FLAGS] & FLAG_REJECTED,
		.enhanced = is_enhanced(frame),
		.private_data.size = get16(frame + AT_LENGTH),
	};
	const uint8_t *rest = frame + STARTUP_HEADER_BYTES;
	if (startup->enhanced) {
		uint16_t in = get16(rest), out = get16(rest + 2);
		startup->reads_in = in & READS_MASK;
		startup->reads_out = out & READS_MASK;
		startup->peer_to_peer = in & WORD_FIRST_FLAG;
		if (startup->peer_to_peer)
			startup->rtr = (uint8_t)((in & WORD_SECOND_FLAG ? RTR_SEND : 0) |
			                         (out & WORD_FIRST_FLAG ? RTR_WRITE : 0) |
			                         (out & WORD_SECOND_FLAG ? RTR_READ : 0));
		rest += ENHANCED_BYTES;
		startup->private_data.size -= ENHANCED_BYTES;
	}
	if (startup->addressed) {
		memcpy(&startup->callee, rest, CONTACT_BYTES);
		rest += CONTACT_BYTES;
		startup->private_data.size -= CONTACT_BYTES;
	}
	memcpy(startup->private_data.bytes, rest, startup->private_data.size);
}

size_t introduction_encode(const struct identity *own, uint8_t bytes[INTRODUCTION_BYTES])
{
	put32(bytes, (uint32_t)own->process);
	put32(bytes + 4, own->ordinal);
	memcpy(bytes + 8, own->host, sizeof own->host);
	return INTRODUCTION_BYTES;
}

struct identity introduction_decode(const uint8_t bytes[INTRODUCTION_BYTES])
{
	struct identity peer = {.process = get32(bytes) <= INT32_MAX ? (int32_t)get32(bytes) : 0,
	                        .ordinal = get32(bytes + 4)};
	identity_set_host(&peer, bytes + 8, strnlen((const char *)bytes + 8, sizeof peer.host));
	return peer;
}

void startup_request(struct startup *request, const struct conn_request *wish)
{
	*request = (struct startup){
		.kind = wish->datagrams ? STARTUP_DATAGRAM_REQUEST : STARTUP_REQUEST,
		.private_data = wish->private_data,
	};
	startup_undo_downgrade(request);
}

void startup_downgrade(struct startup *request)
{
	request->revision = 1;
	request->downgraded = true;
	request->enhanced = request->peer_to_peer = false;
	request->rtr = RTR_NONE;
}

void startup_undo_downgrade(struct startup *request)
{
	request->revision = 2;
	request->downgraded = false;
	request->enhanced = request->peer_to_peer = true;
	request->rtr = RTR_WRITE | RTR_READ;
	request->reads_in = request->reads_out = MAX_READS;
}

void startup_probe(struct startup *probe, const struct contact *callee)
{
	*probe = (struct startup){STARTUP_PROBE, .revision = 2, .addressed = true, .callee = *callee};
}

static void bare_reply(struct startup *reply, const void *bytes, uint16_t size)
{
	*reply = (struct startup){STARTUP_REPLY, .revision = 2, .private_data.size = size};
	memcpy(reply->private_data.bytes, bytes, size);
}

void startup_confirm(struct startup *reply, const struct contact *callee)
{
	bare_reply(reply, callee, CONTACT_BYTES);
}

void startup_object(struct startup *reply, enum objection objection)
{
	bare_reply(reply, objections[objection], (uint16_t)(strlen(objections[objection]) + 1));
	reply->rejected = true;
}

enum objection startup_objection(const struct startup *reply)
{
	const struct private_data *data = &reply->private_data;
	for (enum objection each = OBJECTION_NONE + 1; reply->rejected && each < OBJECTION_COUNT; each++)
		if (data->size == strlen(objections[each]) + 1 &&
		    !memcmp(data->bytes, objections[each], data->size))
			return each;
	return OBJECTION_NONE;
}

/* A Read comes first, because the extension is offered in it. */
static enum rtr best_rtr(unsigned set)
{
	return set & RTR_READ ? RTR_READ : set & RTR_WRITE ? RTR_WRITE : set & RTR_SEND ? RTR_SEND : RTR_NONE;
}

static uint16_t grant_reads(uint16_t asked)
{
	return asked == READS_OPEN ? READS_OPEN : MIN(asked, MAX_READS);
}

void startup_accept(struct startup *reply, const struct startup *request, const struct private_data *data,
                    bool crc)
{
	*reply = (struct startup){
		.kind = STARTUP_REPLY,
		.revision = request->revision,
		.crc = crc || request->crc,
		.enhanced = request->enhanced,
		.peer_to_peer = request->peer_to_peer,
		.reads_in = grant_reads(request->reads_out),
		.reads_out = grant_reads(request->reads_in),
		.private_data = *data,
	};
	if (request->peer_to_peer)
		reply->rtr = (uint8_t)(request->rtr ? best_rtr(request->rtr) : RTR_WRITE);
	if (reply->rtr == RTR_READ && !reply->reads_in)
		reply->reads_in = 1;
}

void startup_reject(struct startup *reply, const struct startup *request, const struct private_data *data)
{
	struct private_data marked = {0};
	if (data) {
		memcpy(marked.bytes, rejection_mark, sizeof rejection_mark);
		memcpy(marked.bytes + sizeof rejection_mark, data->bytes, data->size);
		marked.size = (uint16_t)(sizeof rejection_mark + data->size);
	}
	startup_accept(reply, request, &marked, false);
	reply->rejected = true;
}

enum cause startup_rejection(struct startup *reply)
{
	struct private_data *data = &reply->private_data;
	if (data->size < sizeof rejection_mark ||
	    memcmp(data->bytes, rejection_mark, sizeof rejection_mark) != 0)
		return CAUSE_REFUSED;
	data->size -= (uint16_t)sizeof rejection_mark;
	memmove(data->bytes, data->bytes + sizeof rejection_mark, data->size);
	return CAUSE_REJECTED;
}

struct terms startup_terms(const struct startup *ours, const struct startup *theirs, uint32_t usual_reads)
{
	bool negotiated = theirs->enhanced && theirs->reads_in != READS_OPEN;
	uint32_t reads = negotiated ? theirs->reads_in : usual_reads;
	return (struct terms){
		.crc = ours->crc || theirs->crc,
		.markers = theirs->markers,
		.rtr = best_rtr(ours->rtr & theirs->rtr),
		.reads_out = MIN(reads, MAX_READS),
	};
}

bool startup_demands_too_many_reads(const struct startup *reply)
{
	return reply->reads_out > MAX_READS && reply->reads_out != READS_OPEN;
}
