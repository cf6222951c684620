/*
 * What the daemon takes from a client: packets, requests to listen and connect, rings and doorbells. The
 * client connects to itself, and so is both ends. Another client, which keeps the rules, must not notice.
 */
#include "base/mem/share.h"
#include "base/os/clock.h"
#include "daemon.h"
#include "fuzz.h"
#include "loopback.h"
#include "program.h"
#include "relay/area/area.h"
#include "world.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { LISTENER, CALLER, ACCEPTOR, PATTERN = 0x6B, MOST_STEPS = 400 };

static struct area suspect, bystander;

static struct half *half_of(const struct area *client, uint32_t channel, enum party side)
{
	return &area_control(client, channel)->halves[side];
}

/* None that another process could be listening on. */
static uint64_t qualifier_of(unsigned number)
{
	return ((uint64_t)getpid() << 32) + number;
}

/* Long enough for a lease to lapse. */
static void give_a_moment(void)
{
	for (int i = 0; i < 3; i++) {
		world_pass_time(NS_PER_MS);
		world_settle();
	}
}

static void open_channel(const struct area *client, enum opening opening, unsigned qualifier)
{
	int32_t channel = area_claim(client);
	if (channel < 0)
		return;
	struct control *control = area_control(client, (uint32_t)channel);
	control->qualifier = qualifier_of(qualifier);
	control->address = loopback_address(0);
	if (client == &suspect && take_one_in(16))
		control->address.any.sa_family = (sa_family_t)take_below(16);
	control->halves[CLIENT].opening = opening;
	area_signal(client, (uint32_t)channel);
}

static struct descriptor *put(const struct area *client, uint32_t channel, struct descriptor descriptor)
{
	uint32_t position = half_of(client, channel, CLIENT)->tail++;
	struct slot *slot = area_slot(client, area_control(client, channel), CLIENT, position);
	slot->descriptor = descriptor;
	area_signal(client, channel);
	return &slot->descriptor;
}

static void complete_all(const struct area *client, uint32_t channel)
{
	half_of(client, channel, CLIENT)->done = half_of(client, channel, RELAY)->tail;
	area_signal(client, channel);
}

static void join(struct area *client, unsigned qualifier)
{
	int ends[2], memory;
	REQUIRE(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends) == 0);
	daemon_admit(ends[1]);
	struct welcome welcome;
	REQUIRE(share_receive(ends[0], &welcome, sizeof welcome, 0, &memory) == sizeof welcome);
	*client = (struct area){CLIENT, ends[0], welcome.geometry,
	                        share_map(memory, area_bytes(&welcome.geometry))};
	REQUIRE(client->header);
	close(memory);
	for (uint32_t channel = 0; channel < CHANNEL_COUNT; channel++)
		area_control(client, channel)->qualifier = qualifier_of(qualifier);

	/* An end takes a segment only once it has completed a descriptor. */
	open_channel(client, OPENING_LISTEN, qualifier);
	open_channel(client, OPENING_CONNECT, qualifier);
	put(client, CALLER, (struct descriptor){0});
	give_a_moment();
	complete_all(client, ACCEPTOR);
	put(client, ACCEPTOR, (struct descriptor){0});
	give_a_moment();
	complete_all(client, CALLER);
}

static void part(struct area *client)
{
	hang_up(&client->socket);
	munmap(client->header, area_bytes(&client->geometry));
}

static void put_any(uint32_t channel)
{
	unsigned choice = take_below(256);
	struct descriptor descriptor = {.flags = choice & DESCRIPTOR_FLAGS,
	                                .page = choice / 4 % pool_pages(&suspect.geometry)};
	descriptor.length = take_length(choice & DESCRIPTOR_IN_POOL ? SEGMENT_BYTES : MAX_INLINE);
	take_damage(put(&suspect, channel, descriptor), offsetof(struct descriptor, operation));
}

/* Anything but a qualifier. The relay's half too, which it must not believe. */
static void change_word(uint32_t channel)
{
	struct control *control = area_control(&suspect, channel);
	struct half *half = &control->halves[take_one_in(4) ? RELAY : CLIENT];
	struct area_header *header = suspect.header;
	void *words[] = {&half->tail,
	                 &half->done,
	                 &half->polling,
	                 &half->opening,
	                 &half->stage,
	                 &half->ending,
	                 &half->fault,
	                 &control->window,
	                 &control->segment_bytes,
	                 &header->claimed,
	                 &header->doorbells[RELAY].attention,
	                 &header->doorbells[CLIENT].rung};
	_Atomic uint32_t *word = words[take_below(COUNT_OF(words))];
	uint32_t value = *word + take_below(8) - 2;
	take_damage(&value, sizeof value);
	*word = value;
}

static void send_packet(void)
{
	uint32_t packet[4] = {MCM_VERSION};
	take_damage(packet, sizeof packet);
	size_t size = take_size(sizeof(struct wakeup), sizeof packet);
	int passed = take_one_in(8) ? socket(AF_UNIX, SOCK_DGRAM, 0) : -1;
	share_send(suspect.socket, packet, size, passed);
	hang_up(&passed);
}

static void take_rare_step(uint32_t channel)
{
	struct half *own = half_of(&suspect, channel, CLIENT);
	unsigned choice = take_below(8);
	if (choice < 3) {
		open_channel(&suspect, choice ? OPENING_CONNECT : OPENING_LISTEN, take_below(3));
	} else if (choice < 6) {
		own->ending = take_below(8);
		own->stage = choice == 5 ? STAGE_GONE : STAGE_CLOSED;
	} else if (choice == 6) {
		world_pass_time(take_below(40) * NS_PER_S + NS_PER_MS);
	} else {
		send_packet();
	}
}

static void step(void)
{
	static const uint32_t channels[16] = {1, 2, 1, 2, 1, 2, 1, 2, 3, 4, 3, 4, 5, 6, 7, 0};
	unsigned choice = take_below(256);
	uint32_t channel = channels[choice % COUNT_OF(channels)];
	choice /= COUNT_OF(channels);
	if (choice < 7)
		put_any(channel);
	else if (choice < 11)
		complete_all(&suspect, channel);
	else if (choice < 12)
		change_word(channel);
	else
		take_rare_step(channel);
	area_signal(&suspect, channel);
	if (!take_one_in(4))
		give_a_moment();
	successes += half_of(&suspect, channel, RELAY)->done - FIRST_POSITION == 2;
}

static void check_bystander(void)
{
	struct control *acceptor = area_control(&bystander, ACCEPTOR);
	uint32_t position = acceptor->halves[RELAY].tail;
	REQUIRE(position == FIRST_POSITION + 1);
	put(&bystander, CALLER, (struct descriptor){.flags = DESCRIPTOR_IN_POOL, .length = SEGMENT_BYTES});
	give_a_moment();
	REQUIRE(acceptor->halves[RELAY].tail == position + 1);
	uint32_t page = area_slot(&bystander, acceptor, RELAY, position)->descriptor.page;
	const uint8_t *bytes = area_page(&bystander, RELAY, page);
	REQUIRE(*bytes == PATTERN && memcmp(bytes, bytes + 1, SEGMENT_BYTES - 1) == 0);
	REQUIRE(!memchr(area_page(&suspect, RELAY, 0), PATTERN, 2 * SEGMENT_BYTES));
}

void fuzz_mpxyd(void)
{
	daemon_start();
	join(&bystander, 2);
	memset(area_page(&bystander, CLIENT, 0), PATTERN, SEGMENT_BYTES);
	join(&suspect, 0);
	for (unsigned steps = 0; input_left() && steps < MOST_STEPS; steps++)
		step();
	check_bystander();
	part(&suspect);
	part(&bystander);
	daemon_stop();
}
