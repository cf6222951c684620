#include "raw.h"

char raw_greeting[] = "mcm\1\4\0\0\0\0\x20\0\0";

void raw_open(struct raw *raw)
{
	options.second_adapter = fabric_name();
	side_open(&raw->side, true);
	options.second_adapter = options.adapter;
}

static void post_inbox(const struct raw *raw, uint32_t number)
{
	post_recv(&raw->side, RAW_INBOX + (size_t)number * BATCH_BYTES, BATCH_BYTES, number);
}

static void prepare(struct raw *raw)
{
	*raw = (struct raw){.side = raw->side, .done = FIRST_POSITION};
	for (uint32_t i = 0; i < BATCHES; i++)
		post_inbox(raw, i);
}

DAT_CONNECTION_EVENT_DATA raw_call(struct raw *raw, const struct side *client)
{
	prepare(raw);
	CHECK_OK(try_connect(&raw->side, client, DAT_TIMEOUT_INFINITE, sizeof(raw_greeting), raw_greeting));
	return expect_connection_event(&raw->side, DAT_CONNECTION_EVENT_ESTABLISHED);
}

void raw_take_call(struct raw *raw, const struct side *client)
{
	prepare(raw);
	start_listening(&raw->side);
	start_connecting(client, &raw->side);
	CHECK_OK(dat_cr_accept(expect_connection_request(&raw->side), raw->side.ep, sizeof(raw_greeting),
	                       raw_greeting));
	expect_established(&raw->side);
}

void raw_connect(struct raw *raw, const struct side *client)
{
	raw_call(raw, client);
	raw_say(raw, STEP_REQUEST);
	accept_next(client);
	raw_hear_descriptor(raw);
	raw_complete(raw);
	raw_say(raw, STEP_READY);
	expect_established(client);
}

void raw_say_bytes(struct raw *raw, const void *batch, size_t size)
{
	for (size_t i = 0; i < size; i++)
		/* NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): it loses a struct's bytes. */
		store(raw->side.memory.bytes + i, 1, ((const uint8_t *)batch)[i]);
	post_send(&raw->side, 0, size, 0);
	next_completion(raw->side.request_evd);
}

static void say_record(struct raw *raw, struct record record, const void *body)
{
	struct batch batch = {.reposted = htole32(raw->received)};
	size_t body_bytes = record.body_bytes;
	record.body_bytes = htole16(record.body_bytes);
	record.length = htole32(record.length);
	uint8_t *end = mempcpy(mempcpy(batch.records, &record, sizeof(record)), body, body_bytes);
	raw_say_bytes(raw, &batch, (size_t)(end - (uint8_t *)&batch));
}

void raw_say(struct raw *raw, uint8_t op)
{
	say_record(raw, (struct record){RECORD_DESCRIPTOR, .body_bytes = sizeof(struct operation)},
	           &(struct operation){.op = op});
}

void raw_complete(struct raw *raw)
{
	say_record(raw, (struct record){RECORD_COMPLETION, .position = ++raw->done}, "");
}

static void hear_batch(struct raw *raw)
{
	DAT_DTO_COMPLETION_EVENT_DATA completion = next_completion(raw->side.recv_evd);
	CHECK_EQ(completion.status, DAT_DTO_SUCCESS);
	const uint8_t *batch = raw->side.memory.bytes + RAW_INBOX + (size_t)raw->received * BATCH_BYTES;
	raw->next = batch + offsetof(struct batch, records);
	raw->end = batch + completion.transfered_length;
	post_inbox(raw, BATCHES + raw->received++);
}

struct grant raw_hear_descriptor(struct raw *raw)
{
	struct record record;
	struct grant grant = {0};
	do {
		while (raw->next == raw->end)
			hear_batch(raw);
		memcpy(&record, raw->next, sizeof(record));
		if (record.type == RECORD_DESCRIPTOR && record.flags & DESCRIPTOR_IN_POOL)
			memcpy(&grant, raw->next + sizeof(record) + sizeof(struct operation), sizeof(grant));
		raw->next += sizeof(record) + (le16toh(record.body_bytes) + 7U) / 8 * 8;
	} while (record.type != RECORD_DESCRIPTOR);
	return (struct grant){.address = le64toh(grant.address), .key = le32toh(grant.key)};
}

void raw_expect_end(struct raw *raw)
{
	expect_end(&raw->side);
	for (int i = 0; i < BATCHES; i++)
		next_completion(raw->side.recv_evd);
	CHECK_OK(dat_ep_reset(raw->side.ep));
}
