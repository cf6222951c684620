/* A link's packets, and all of its memory: rings, bounce buffers, direct copies, control words and offers. */
#include "base/mem/file_place.h"
#include "base/mem/share.h"
#include "base/os/fd.h"
#include "fuzz.h"
#include "loopback.h"
#include "program.h"
#include "transport/shm/format.h"
#include "world.h"

#include <errno.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

enum { USED_CHANNELS = 4, HEADER_BYTES = offsetof(struct message, private_data), ZONE = 7 };
enum { MESSAGE_TYPES = MESSAGE_ARENA + 1, BUFFERS = 4 };

static int listener = -1, connection = -1, offered_file = -1, arena_file = -1;
static struct arena_memory *arena;

static struct {
	enum side side;
	struct link_memory *shared;
	uint32_t capacity;
	uint32_t number; /* Of the channel in hand. */
	struct progress {
		uint32_t tail, head;
		struct header header; /* Of the next fragment, if `remaining` is not 0. */
		uint64_t address;
	} channels[USED_CHANNELS];
	struct direct *direct; /* In the latest such fragment. */
} mock;

static struct half *half_of(enum side side)
{
	return &mock.shared->halves[mock.number][side];
}

static DAT_CONN_QUAL own_qualifier(void)
{
	return (DAT_CONN_QUAL)getpid() << 32;
}

static int open_socket(DAT_CONN_QUAL qualifier, __typeof__(bind) attach)
{
	struct sockaddr_un name = {.sun_family = AF_UNIX};
	int length = sprintf(name.sun_path + 1, "dapple/%u/%" PRIu64, geteuid(), qualifier);
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0);
	socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
	REQUIRE(attach(fd, (struct sockaddr *)&name, size) == 0);
	return fd;
}

static void tell(enum message_type type, int memory)
{
	uint32_t channel = type == MESSAGE_HELLO   ? USED_CHANNELS
	                   : type == MESSAGE_ARENA ? BUFFERS
	                                           : mock.number;
	struct {
		struct message message;
		uint8_t surplus[8];
	} packet = {.message = {SHM_VERSION, (uint8_t)type, program.datagrams, channel,
	                        .qualifier = program.qualifier}};
	size_t size = take_damage(&packet, HEADER_BYTES) ? take_length(sizeof packet) : HEADER_BYTES;
	share_send(connection, &packet, MAX(size, HEADER_BYTES) - (size == 1), memory);
}

static void ring(void)
{
	uint32_t armed = DOORBELL_ARMED;
	if (!atomic_compare_exchange_strong(&half_of(!mock.side)->doorbell, &armed, DOORBELL_RUNG))
		return;
	struct link_doorbell *doorbell = &mock.shared->doorbells[!mock.side];
	doorbell->channels[0] |= take_one_in(16) ? UINT64_MAX : UINT64_C(1) << mock.number;
	doorbell->rung = true;
	tell(MESSAGE_DOORBELL, -1);
}

static void share_arena(void)
{
	if (!arena) {
		arena_file = share_create(arena_size(BUFFERS));
		REQUIRE((arena = share_map(arena_file, arena_size(BUFFERS))));
	}
	mock.shared->has_arena[mock.side] = !take_one_in(8);
	if (!take_one_in(16))
		tell(MESSAGE_ARENA, take_one_in(16) ? connection : arena_file);
}

static void take_channel(uint32_t number)
{
	mock.number = number % USED_CHANNELS;
	mock.channels[mock.number] = (struct progress){.tail = FIRST_POSITION, .head = FIRST_POSITION};
	half_of(mock.side)->ending = ENDING_OPEN;
	half_of(mock.side)->zone = ZONE;
	half_of(mock.side)->doorbell = DOORBELL_ARMED;
}

static void leave(void)
{
	hang_up(&connection);
	if (mock.shared)
		munmap(mock.shared, link_size(mock.capacity));
	memset(&mock, 0, sizeof mock);
}

static void call(void)
{
	mock.number = (mock.number + 1 + take_below(USED_CHANNELS)) % USED_CHANNELS;
	if (connection < 0 || mock.side != DIALER || !mock.number) {
		leave();
		connection = open_socket(program.qualifier, connect);
		mock.capacity = USED_CHANNELS;
		int memory = share_create(link_size(mock.capacity));
		REQUIRE((mock.shared = share_map(memory, link_size(mock.capacity))));
		tell(MESSAGE_HELLO, !take_one_in(16) ? memory : take_one_in(2) ? connection : -1);
		fd_close(memory);
		share_arena();
	}
	half_of(DIALER)->done = half_of(ACCEPTOR)->done = FIRST_POSITION;
	take_channel(mock.number);
	tell(MESSAGE_REQUEST, -1);
}

/* The mock as a requester. */

static void start_request(struct progress *channel)
{
	unsigned choice = take_below(256);
	enum op op = choice % 8 > OP_COMPARE_SWAP ? OP_SEND : choice % 8;
	DAT_RMR_TRIPLET target = take_target(op > OP_READ ? ATOMIC_BYTES : take_length(MOST_BYTES));
	channel->address = target.virtual_address;
	channel->header = (struct header){
		.op = (uint8_t)op,
		.flags = choice < 192   ? 0
	                 : choice < 224 ? FRAGMENT_SOLICITED
	                                : FRAGMENT_RESTART,
		.remaining = target.segment_length,
		.key = op == OP_SEND ? take_key_to_invalidate() : target.rmr_context,
	};
}

static void put_fragment(void)
{
	struct progress *channel = &mock.channels[mock.number];
	if (!channel->header.remaining)
		start_request(channel);
	struct header header = channel->header;
	uint32_t index = channel->tail % RING_SLOTS, slots = 1;
	struct slot *slot = &half_of(mock.side)->ring[index];
	unsigned way = header.remaining > MAX_IN_RING ? take_below(3) : 2;
	if (way == 0 && index + DIRECT_SLOTS <= RING_SLOTS) {
		header.flags |= FRAGMENT_DIRECT;
		header.length = header.remaining - 8;
		slots = DIRECT_SLOTS;
		mock.direct = slot_data(slot);
		*mock.direct = (struct direct){.requester = {PEER_ADDRESS, .length = header.length}};
	} else if (way < 2) {
		header.flags |= FRAGMENT_BOUNCED;
		header.length = MIN(header.remaining, (uint32_t)BOUNCE_BYTES);
		uint32_t last = BUFFERS * BOUNCE_BYTES - header.length;
		const uint32_t offsets[16] = {[12] = last, last, last + 1, -header.length};
		slot->bounce_offset = offsets[take_below(COUNT_OF(offsets))];
	} else {
		uint32_t room = (RING_SLOTS - index) * SLOT_BYTES - (uint32_t)offsetof(struct slot, data);
		header.length = MIN(header.remaining, MIN(room, (uint32_t)MAX_IN_RING));
		slots = slots_for(header.length);
	}
	header.done = half_of(mock.side)->done;
	slot->header = header;
	slot->address = channel->address;
	slot->mark = channel->tail + 1;
	take_damage(slot, header.flags & FRAGMENT_DIRECT ? DIRECT_SLOTS * SLOT_BYTES : SLOT_BYTES);
	channel->tail += slots;
	channel->address += header.length;
	channel->header.remaining -= header.length;
	channel->header.flags &= (uint8_t)~FRAGMENT_RESTART;
}

static void put_burst(void)
{
	for (int i = 0; i < 8; i++)
		put_fragment();
}

static void finish_helping(void)
{
	if (mock.direct)
		mock.direct->help = HELP_DONE + take_below(4);
}

/* The library is in the system call, during which a peer can take up its offer. */
static ssize_t copy(bool to_peer, const struct iovec *local, size_t count, const struct iovec *remote,
                    size_t remote_count)
{
	enum { TAKES_OFFER = 5, FAULTS, REFUSES, CHOICES };
	unsigned choice = take_below(CHOICES);
	if (choice == TAKES_OFFER && mock.direct && mock.direct->help == HELP_INVITED)
		mock.direct->help = HELP_TAKEN;
	errno = choice == REFUSES ? EPERM : EFAULT;
	const struct iovec *data = &remote[remote_count / 2];
	if (choice >= FAULTS || (uintptr_t)data->iov_base - PEER_ADDRESS > MOST_BYTES)
		return -1;

	static uint8_t own_memory[MOST_BYTES];
	size_t copied = 0;
	for (size_t i = 0; i < count; i++) {
		size_t part = local[i].iov_len;
		REQUIRE(part <= sizeof own_memory);
		memcpy(to_peer ? own_memory : local[i].iov_base, to_peer ? local[i].iov_base : own_memory,
		       part);
		copied += part;
	}
	REQUIRE(copied == data->iov_len + remote_count - 1);
	memset(own_memory, 0, MIN(copied, sizeof own_memory));
	return (ssize_t)copied;
}

/* The mock as a responder. */

static void carry_out(void)
{
	struct progress *channel = &mock.channels[mock.number];
	for (unsigned count = 1U << take_below(8); count; count--) {
		uint32_t index = channel->head % RING_SLOTS;
		struct slot *slot = &half_of(!mock.side)->ring[index];
		if (slot->mark != channel->head + 1)
			break;
		bool is_direct = slot->header.flags & FRAGMENT_DIRECT && index + DIRECT_SLOTS <= RING_SLOTS;
		struct direct *direct = slot_data(slot);
		if (is_direct && take_one_in(3)) {
			direct->responder =
				(struct exposure){PEER_ADDRESS, take_size(MOST_BYTES, MOST_BYTES), 0, 0};
			direct->help = HELP_INVITED;
			break;
		}
		if (is_direct)
			direct->verdict = take_below(4);
		channel->head += is_direct                               ? DIRECT_SLOTS
		                 : slot->header.flags & FRAGMENT_BOUNCED ? 1
		                                                         : slots_for(slot->header.length);
	}
	half_of(mock.side)->done = channel->head;
}

static void put_offer(void)
{
	size_t page = (size_t)getpagesize();
	if (!arena)
		return;
	if (offered_file < 0)
		offered_file = share_create(page + MOST_BYTES);
	uint32_t state = ALLOCATION_OPEN - take_below(8) / 3;
	REQUIRE(pwrite(offered_file, &state, sizeof state, 0) == sizeof state);
	struct stat status;
	REQUIRE(fstat(offered_file, &status) == 0);
	struct offers *offers = &arena->offers;
	struct offer *offer = &offers->table[(PEER_KEY + take_below(OFFER_PROBES + 1)) % OFFERS];
	offer->terms = (struct terms){ALL_RIGHTS,   .inode = status.st_ino, .offset = page,
	                              .zone = ZONE, .base = PEER_ADDRESS,   .length = MOST_BYTES};
	offer->key = PEER_KEY;
	take_damage(offer, sizeof *offer);
	offer->terms.file =
		take_one_in(16) ? connection : offered_file; /* Never one that is not the mock's. */
	offers->count = 1;
}

/* Only a word that no running copy backs, or the library would wait for this very thread. */
static void claim_to_write(void)
{
	half_of(mock.side)->writer = INT32_MAX;
	half_of(mock.side)->writing = take_below(2);
}

/* The rest. */

static void change_word(void)
{
	struct half *half = half_of(take_one_in(4) ? !mock.side : mock.side);
	_Atomic uint32_t *words[] = {&half->done,  &half->doorbell, &half->ending,  &half->fault,
	                             &half->ready, &half->inside,   &half->revoking};
	_Atomic uint32_t *word = words[take_below(COUNT_OF(words))];
	uint32_t value = *word + take_below(16);
	take_damage(&value, sizeof value);
	*word = value;
}

/* Either side's, and also after the library has looked at it. */
static void damage_slot(void)
{
	const struct progress *channel = &mock.channels[mock.number];
	bool own = take_one_in(2);
	uint32_t position = (own ? channel->tail - 2 : channel->head) + take_below(4);
	take_damage(&half_of(own ? mock.side : !mock.side)->ring[position % RING_SLOTS], SLOT_BYTES);
}

static void say_anything(void)
{
	enum { SWITCH_CHANNEL = MESSAGE_TYPES + 1, HANG_UP, CHOICES };
	unsigned choice = take_below(CHOICES);
	if (choice == MESSAGE_CLOSE) {
		half_of(mock.side)->ending = ENDING_DISCONNECTED + take_below(4);
		half_of(mock.side)->fault = take_below(16);
	}
	if (choice == SWITCH_CHANNEL)
		mock.number = take_below(USED_CHANNELS);
	else if (choice == HANG_UP)
		hang_up(&connection);
	else
		tell(choice, -1);
}

static void step(void)
{
	static void (*const steps[])(void) = {put_fragment, carry_out,      put_fragment, carry_out,
	                                      put_burst,    finish_helping, put_offer,    claim_to_write,
	                                      change_word,  damage_slot,    say_anything};
	if (!mock.shared)
		return;
	steps[take_below(COUNT_OF(steps))]();
	ring();
}

static void hear_packet(const struct message *message, int memory)
{
	if (message->type == MESSAGE_HELLO) {
		mock.capacity = message->channel;
		REQUIRE(!mock.shared && mock.capacity >= USED_CHANNELS &&
		        (mock.shared = share_map(memory, link_size(mock.capacity))));
		close(memory);
		share_arena();
	} else if (message->type == MESSAGE_ARENA) {
		close(memory);
	} else if (message->type == MESSAGE_REQUEST) {
		take_channel(message->channel);
		mock.shared->listening = message->qualifier;
		tell((MESSAGE_ACCEPT + (take_one_in(8) ? take_below(MESSAGE_TYPES) : 0)) % MESSAGE_TYPES, -1);
	} else if (message->type == MESSAGE_ACCEPT) {
		half_of(mock.side)->ready = true;
		if (!take_one_in(16))
			tell(MESSAGE_READY, -1);
	} else if (message->type == MESSAGE_CLOSE && message->channel == mock.number && take_one_in(2)) {
		tell(MESSAGE_CLOSE, -1);
	} else if (message->type == MESSAGE_DOORBELL) {
		mock.shared->doorbells[mock.side].rung = false;
		half_of(mock.side)->doorbell = DOORBELL_ARMED;
	}
}

static void hear(void)
{
	int caller = loopback_accept(listener), memory;
	struct message message;
	/* A dialer that has a link already hangs up at once. */
	if (caller >= 0 && recv(caller, &message, 1, MSG_PEEK) <= 0)
		hang_up(&caller);
	if (caller >= 0) {
		leave();
		connection = caller;
		mock.side = ACCEPTOR;
	}
	ssize_t size;
	while ((size = share_receive(connection, &message, sizeof message, MSG_TRUNC, &memory)) > 0) {
		REQUIRE(size >= HEADER_BYTES && (size_t)size <= sizeof message &&
		        message.version == SHM_VERSION && message.type < MESSAGE_TYPES &&
		        message.channel <= MAX_CHANNELS);
		REQUIRE((memory >= 0) == (message.type == MESSAGE_HELLO || message.type == MESSAGE_ARENA));
		hear_packet(&message, memory);
	}
	if (size == 0)
		hang_up(&connection);
}

static DAT_CONN_QUAL locate(union address *address)
{
	if (listener < 0) {
		listener = open_socket(own_qualifier(), bind);
		REQUIRE(listen(listener, 64) == 0);
	}
	*address = loopback_address(0);
	return own_qualifier();
}

void fuzz_shm(void)
{
	world_copy = copy;
	program_run(&(struct peer){"libdapple", "shm", step, hear, call, leave, locate});
	hang_up(&listener);
	fd_close(offered_file);
	offered_file = -1;
	if (arena) {
		munmap(arena, arena_size(BUFFERS));
		fd_close(arena_file);
	}
	arena = NULL;
}
