/* Shared memory where a seccomp filter appears on one side, in the middle of a connection. */
#include "harness/suite.h"

static STEP(loses_process_vm)
{
	refuse_process_vm();
}

static STEP(fills_memory)
{
	fill(self->memory.bytes, LARGE, argument);
}

static STEP(checks_memory)
{
	check_filled(self->memory.bytes, LARGE, argument);
}

static STEP(posts_receives)
{
	for (uint64_t i = 0; i < argument; i++)
		post_recv(self, 0, LARGE, i);
}

static STEP(gets_messages)
{
	for (uint64_t i = 0; i < argument; i++)
		expect_received(self, i, LARGE);
}

enum victim { NOBODY, INITIATOR, TARGET };

static void stream(struct side *side, struct peer *peer, enum op op, unsigned count, enum victim victim)
{
	note("%s, victim %d", op_names[op], victim);
	fill(side->memory.bytes, LARGE, 1);
	peer_do(peer, fills_memory, 2);
	peer_do(peer, posts_receives, op == SEND ? count : 0);
	for (unsigned i = 0; i < count; i++)
		post(side, &peer->side, op, 0, LARGE, i, 0);
	if (victim == INITIATOR)
		refuse_process_vm();
	if (victim == TARGET)
		peer_do(peer, loses_process_vm, 0);
	peer_begin(peer, gets_messages, op == SEND ? count : 0);
	for (unsigned i = 0; i < count; i++)
		expect_done(side, i, LARGE);
	peer_await(peer);
	check_filled(side->memory.bytes, LARGE, op == READ ? 2 : 1);
	peer_do(peer, checks_memory, op == READ ? 2 : 1);
}

static void lose_process_vm(enum op op, enum victim victim)
{
	REQUIRE(traits.shared_memory, "this transport does not reach into other processes");
	struct side side;
	struct peer peer;
	peer_connect(&side, &peer);
	stream(&side, &peer, op, 2, NOBODY);
	stream(&side, &peer, op, SANITIZED ? 8 : 64, victim);
	for (enum op each = SEND; each <= READ; each++)
		stream(&side, &peer, each, 1, NOBODY);
	peer_echo(&side, &peer, LARGE);
	peer_close(&side, &peer);
}

TEST(sender_may_lose_process_vm)
{
	lose_process_vm(SEND, INITIATOR);
}

TEST(writer_may_lose_process_vm)
{
	lose_process_vm(WRITE, INITIATOR);
}

TEST(reader_may_lose_process_vm)
{
	lose_process_vm(READ, INITIATOR);
}

TEST(target_may_lose_process_vm)
{
	for (enum op op = SEND; op <= READ; op++)
		lose_process_vm(op, TARGET);
}
