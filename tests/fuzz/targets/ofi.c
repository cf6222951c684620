/* A peer's hello, notes and frames, on a mock fabric. All that the library sends must be in sequence. */
#include "fabric.h"
#include "fuzz.h"
#include "loopback.h"
#include "program.h"
#include "transport/iwarp/protocol/startup.h"

#include <sys/param.h>

enum { TOKEN = 77, TAIL = 8, MOST_WAITING = 2 * WINDOW };

static int listener = -1, connection = -1;
static uint16_t port;

static struct {
	enum { AWAITING_STARTUP, AWAITING_HELLO, OPEN } stage;
	bool calling;
	uint64_t token, own_token;
	uint32_t sent, seen, mood;
	uint32_t admitted, taken, done; /* The library's pieces, and its requests. */
	struct header waiting[MOST_WAITING];
	struct header request; /* What is left of ours. */
	uint32_t lent;     /* The length of its bulk piece, until the library says how much it has pulled. */
	struct frame held; /* For others to overtake. */
	size_t held_size;
} mock;

static struct frame frame;

static void put_note(enum note_kind kind)
{
	struct note note = {kind, mock.sent, mock.seen, mock.mood, mock.done, DAT_DTO_ERR_REMOTE_ACCESS};
	take_damage(&note, sizeof note);
	send(connection, &note, sizeof note, MSG_NOSIGNAL);
}

static void put(struct header header, enum frame_kind kind, uint32_t payload)
{
	header.token = mock.token;
	header.number = mock.sent++;
	header.mood = mock.mood;
	header.taken = mock.taken;
	header.done = mock.done;
	header.kind = (uint8_t)kind;
	frame.header = header;
	take_damage(&frame, sizeof header + (payload == sizeof frame.offer ? payload : 0));
	size_t size = take_size(sizeof header + payload, FRAME_BYTES);
	if (!mock.held_size && take_one_in(16)) {
		mock.held = frame;
		mock.held_size = size;
	} else {
		fabric_deliver(&frame, size);
	}
	memset(&frame, 0, sizeof header + sizeof frame.offer);
}

static void advance(uint32_t length)
{
	mock.request.remaining -= MIN(length, mock.request.remaining);
	mock.request.address += length;
}

static void put_piece(void)
{
	struct header *request = &mock.request;
	if (!request->remaining) {
		enum op op = take_below(OP_COMPARE_SWAP + 1);
		DAT_RMR_TRIPLET target = take_target(op > OP_READ ? ATOMIC_BYTES : take_length(MOST_BYTES));
		*request =
			(struct header){.op = (uint8_t)op,
		                        .remaining = target.segment_length,
		                        .address = target.virtual_address,
		                        .key = op == OP_SEND ? take_key_to_invalidate() : target.rmr_context};
	}
	if (request->remaining > PAYLOAD_BYTES + TAIL && !mock.lent && !take_one_in(4)) {
		mock.lent = frame.offer.length = request->length = request->remaining - TAIL;
		put(*request, FRAME_BULK, request->op == OP_READ ? 0 : sizeof frame.offer);
		return;
	}
	request->length = MIN(request->remaining, (uint32_t)PAYLOAD_BYTES);
	put(*request, FRAME_PIECE,
	    request->op < OP_READ    ? request->length
	    : request->op == OP_READ ? 0
	                             : sizeof frame.atomic);
	advance(request->length);
}

static void carry_out_piece(void)
{
	if (mock.taken == mock.admitted)
		return;
	struct header piece = mock.waiting[mock.taken++ % MOST_WAITING];
	bool last = piece.length == piece.remaining, declines = piece.kind == FRAME_BULK && take_one_in(4);
	if (piece.kind == FRAME_BULK && piece.op == OP_READ) {
		frame.offer.length = piece.length;
		put(piece, FRAME_OFFER, declines ? 0 : sizeof frame.offer);
	} else if (piece.kind == FRAME_BULK) {
		put((struct header){.length = declines ? 0 : piece.length}, FRAME_PULLED, 0);
	} else if (piece.op >= OP_READ) {
		put(piece, FRAME_ANSWER, piece.length);
		mock.done += last;
	} else {
		mock.done += last;
		put(piece, FRAME_ACK, 0);
	}
}

static void put_word_on_bulk(void)
{
	enum frame_kind kind = FRAME_PULLING + take_below(FRAME_WITHDRAWN - FRAME_PULLING + 1);
	struct header header = {.way = (uint8_t)take_below(WAYS),
	                        .length = kind == FRAME_PULLED ? mock.lent : 0};
	put(header, kind, kind == FRAME_PULLING && take_one_in(2) ? sizeof frame.lane : 0);
	if (header.way == TO_REQUESTER && (kind == FRAME_PULLED || kind == FRAME_ABORTED)) {
		advance(header.length);
		mock.lent = 0;
	}
}

static void move_bytes(void)
{
	fabric_move(take_one_in(8));
}

static void take_rare_step(void)
{
	unsigned choice = take_below(8);
	if (choice <= NOTE_BROKEN)
		put_note(choice);
	else if (choice == NOTE_BROKEN + 1)
		hang_up(&connection);
	else
		mock.mood++;
}

static void step(void)
{
	static void (*const steps[])(void) = {put_piece,  put_piece,        carry_out_piece, carry_out_piece,
	                                      move_bytes, put_word_on_bulk, put_piece,       take_rare_step};
	if (mock.stage != OPEN)
		return;
	size_t held_size = mock.held_size;
	steps[take_below(COUNT_OF(steps))]();
	if (held_size) {
		fabric_deliver(&mock.held, held_size);
		mock.held_size = 0;
	}
	put_note(NOTE_BELL);
}

static void hear_frame(const struct frame *heard, size_t size)
{
	const struct header *header = &heard->header;
	REQUIRE(size >= sizeof *header && size <= FRAME_BYTES && header->kind <= FRAME_WITHDRAWN);
	if (header->token != mock.own_token) /* It is of an earlier connection. */
		return;
	REQUIRE(lead_of(header->number, mock.seen) >= 0);
	mock.seen = header->number + 1;
	if (header->kind == FRAME_PIECE || header->kind == FRAME_BULK)
		mock.waiting[mock.admitted++ % MOST_WAITING] = *header;
	if ((header->kind == FRAME_PULLED || header->kind == FRAME_ABORTED) && header->way == TO_RESPONDER) {
		advance(header->length);
		mock.lent = 0;
	}
	bool is_asked = header->kind == FRAME_PULLING && size > sizeof *header;
	if (is_asked || (!mock.sent && mock.stage == OPEN)) {
		put((struct header){.way = header->way}, is_asked ? FRAME_MET : FRAME_ACK, 0);
		put_note(NOTE_BELL);
	}
}

/* The handshake. */

static void put_startup(const struct startup *startup)
{
	uint8_t bytes[STARTUP_MAX_BYTES];
	send(connection, bytes, startup_encode(startup, bytes), MSG_NOSIGNAL);
}

static void put_hello(void)
{
	struct hello hello = {FORMAT_MAGIC, .token = mock.own_token, MOCK_PROVIDER};
	take_damage(&hello, sizeof hello);
	send(connection, &hello, sizeof hello, MSG_NOSIGNAL);
}

static void begin(int fd)
{
	hang_up(&connection);
	connection = fd;
	uint64_t token = mock.own_token + TOKEN;
	memset(&mock, 0, sizeof mock);
	mock.own_token = token;
}

static void call(void)
{
	begin(loopback_connect(SOCK_STREAM, (uint16_t)program.qualifier));
	mock.calling = true;
	struct startup request;
	startup_request(&request, &(struct conn_request){.datagrams = program.datagrams});
	put_startup(&request);
}

static void hear_startup(void)
{
	uint8_t bytes[STARTUP_MAX_BYTES];
	ssize_t length = recv(connection, bytes, sizeof bytes, 0);
	if (length <= 0)
		return;
	REQUIRE(startup_size(bytes, (size_t)length) == (size_t)length);
	struct startup theirs, reply;
	startup_decode(bytes, &theirs);
	mock.stage = AWAITING_HELLO;
	if (mock.calling) {
		put_hello();
	} else {
		startup_accept(&reply, &theirs, &(struct private_data){0}, false);
		put_startup(&reply);
	}
}

static void hear_hello(void)
{
	struct hello hello;
	if (recv(connection, &hello, sizeof hello, 0) != sizeof hello)
		return;
	REQUIRE(hello.magic == FORMAT_MAGIC);
	mock.token = hello.token;
	mock.stage = OPEN;
	if (!mock.calling) {
		put_hello();
		return;
	}
	put((struct header){0}, FRAME_ACK, 0);
	put_note(NOTE_BELL);
}

static void hear(void)
{
	int caller = loopback_accept(listener);
	if (caller >= 0)
		begin(caller);
	if (mock.stage == AWAITING_STARTUP)
		hear_startup();
	else if (mock.stage == AWAITING_HELLO)
		hear_hello();
	for (struct note note; mock.stage == OPEN && recv(connection, &note, sizeof note, 0) > 0;) {
		REQUIRE(note.kind <= NOTE_BROKEN);
		if (note.kind == NOTE_PING && !take_one_in(4))
			put_note(NOTE_PONG);
	}
}

static DAT_CONN_QUAL locate(union address *address)
{
	if (listener < 0)
		listener = loopback_bind(SOCK_STREAM, &port);
	*address = loopback_address(0);
	return port;
}

static void leave(void)
{
	begin(-1);
}

void fuzz_ofi(void)
{
	mock.own_token = 0;
	fabric_hear = hear_frame;
	program_run(&(struct peer){"libofi-on-mock", MOCK_PROVIDER, step, hear, call, leave, locate});
	REQUIRE(fabric_is_closed());
	hang_up(&listener);
}
