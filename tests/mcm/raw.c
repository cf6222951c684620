#include "raw.h"

enum { WIRE_READ = 3 }; /* The harness numbers its operations otherwise. */

char raw_greeting[] = "mcm\2\4\0\0\0\0\x20\0\0user";

void raw_open(struct raw *raw)
{
	memcpy(raw_greeting + 12, &(uint32_t){htole32(geteuid())}, 4);
	options.second_adapter = fabric_name();
	side_open(&raw->side, true);
	options.second_adapter = options.adapter;
}

static void post_inboxes(struct raw *raw)
{
	for (; !raw->deaf && raw->posted < raw->received + BATCHES; raw->posted++)
		post_recv(&raw->side, RAW_INBOX + (size_t)raw->posted * BATCH_BYTES, BATCH_BYTES,
		          raw->posted);
}

static void prepare(struct raw *raw)
{
	*raw = (struct raw){.side = raw->side,
	                    .said = FIRST_POSITION,
	                    .answered = FIRST_POSITION,
	                    .done = FIRST_POSITION};
	post_inboxes(raw);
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
	raw->said++;
}

void raw_say_read(struct raw *raw, const struct side *client, size_t offset, uint32_t length)
{
	DAT_RMR_TRIPLET source = remote_span(&client->memory, offset, length);
	DAT_RMR_TRIPLET sink = remote_span(&raw->side.memory, offset, length);
	const struct {
		struct operation operation;
		struct grant grant;
	} body = {
		{.op = WIRE_READ,
	         .remaining = htole32(length),
	         .key = htole32(source.rmr_context),
	         .address = htole64(source.virtual_address)},
		{.address = htole64(sink.virtual_address), .key = htole32(sink.rmr_context)},
	};
	say_record(raw,
	           (struct record){RECORD_DESCRIPTOR, .flags = DESCRIPTOR_FETCHES | DESCRIPTOR_IN_POOL,
	                           .body_bytes = sizeof(body), .length = length},
	           &body);
	raw->said++;
}

void raw_complete(struct raw *raw)
{
	say_record(raw, (struct record){RECORD_COMPLETION, .position = ++raw->done}, "");
}

static void hear_batch(struct raw *raw)
{
	post_inboxes(raw);
	DAT_DTO_COMPLETION_EVENT_DATA completion = next_completion(raw->side.recv_evd);
	CHECK_EQ(completion.status, DAT_DTO_SUCCESS);
	const uint8_t *batch = raw->side.memory.bytes + RAW_INBOX + (size_t)raw->received * BATCH_BYTES;
	raw->next = batch + offsetof(struct batch, records);
	raw->end = batch + completion.transfered_length;
	raw->received++;
	post_inboxes(raw);
}

/* Returns its body. */
static const uint8_t *hear_record(struct raw *raw, struct record *record)
{
	while (raw->next == raw->end)
		hear_batch(raw);
	memcpy(record, raw->next, sizeof(*record));
	const uint8_t *body = raw->next + sizeof(*record);
	raw->next = body + (le16toh(record->body_bytes) + 7U) / 8 * 8;
	if (record->type == RECORD_COMPLETION)
		raw->answered = le32toh(record->position);
	return body;
}

void raw_hear_completions(struct raw *raw)
{
	for (struct record record; raw->answered != raw->said;)
		hear_record(raw, &record);
}

void raw_go_deaf(struct raw *raw, const struct side *client)
{
	raw_hear_completions(raw);
	raw->deaf = true;
	while (raw->received != raw->posted) {
		post_recv(client, 0, 0, 0);
		raw_say(raw, SEND);
		expect_received(client, 0, 0);
		raw_hear_completions(raw);
	}
	raw->deaf = false;
}

struct grant raw_hear_descriptor(struct raw *raw)
{
	struct record record;
	const uint8_t *body;
	do
		body = hear_record(raw, &record);
	while (record.type != RECORD_DESCRIPTOR);
	struct grant grant = {0};
	if (record.flags & DESCRIPTOR_IN_POOL)
		memcpy(&grant, body + sizeof(struct operation), sizeof(grant));
	return (struct grant){.address = le64toh(grant.address), .key = le32toh(grant.key)};
}

void raw_expect_end(struct raw *raw)
{
	expect_end(&raw->side);
	for (int i = 0; i < BATCHES; i++)
		next_completion(raw->side.recv_evd);
	CHECK_OK(dat_ep_reset(raw->side.ep));
}
