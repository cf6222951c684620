/*
 * What a daemon takes from another: the greeting, and batches of records. Behind the real relay is a real
 * client, which so gets the far client's handshake and operations.
 */
#include "daemon.h"
#include "fuzz.h"
#include "program.h"
#include "relay/records.h"
#include "world.h"

#include <string.h>
#include <sys/param.h>

enum { EVENTS = 256, SEND_COOKIE = BATCHES };

static struct {
	struct batch in[BATCHES], out[BATCHES];
	uint8_t segment[SEGMENT_BYTES];
} memory;

static struct {
	DAT_IA_HANDLE ia;
	DAT_PZ_HANDLE zone;
	DAT_EVD_HANDLE evd, dto_evd;
	DAT_LMR_CONTEXT local_key;
	DAT_RMR_CONTEXT key;
	DAT_CONN_QUAL qualifier;
} fabric;

static struct {
	DAT_EP_HANDLE ep;
	bool calling;
	uint32_t received, announced, sent, filled;
	uint32_t arrived, completed; /* The relay's descriptors. */
	struct operation operation;  /* Of the next piece, if `begun`. */
	bool begun;
} mock;

static DAT_LMR_TRIPLET span_of(const void *start, size_t size)
{
	return (DAT_LMR_TRIPLET){(uintptr_t)start, (DAT_SEG_LENGTH)size, fabric.local_key};
}

static void post_receive(uint64_t index)
{
	DAT_LMR_TRIPLET span = span_of(&memory.in[index], sizeof *memory.in);
	dat_ep_post_recv(mock.ep, 1, &span, (DAT_DTO_COOKIE){.as_64 = index}, DAT_COMPLETION_DEFAULT_FLAG);
}

static void flush(void)
{
	struct batch *batch = &memory.out[mock.sent++ % BATCHES];
	batch->reposted = htole32(mock.announced = mock.received);
	size_t size = offsetof(struct batch, records) + mock.filled;
	if (take_damage(batch, MIN(size, (size_t)128)))
		size = take_size(size, sizeof *batch);
	mock.filled = 0;
	DAT_LMR_TRIPLET span = span_of(batch, size);
	dat_ep_post_send(mock.ep, 1, &span, (DAT_DTO_COOKIE){.as_64 = SEND_COOKIE},
	                 DAT_COMPLETION_DEFAULT_FLAG);
}

/* Returns the place for its body. */
static uint8_t *put(enum record_type type, uint32_t flags, uint32_t body_bytes, uint32_t value)
{
	struct record record = {
		(uint8_t)type, (uint8_t)flags, htole16((uint16_t)body_bytes), {htole32(value)}};
	uint32_t space = (uint32_t)sizeof record + roundup(body_bytes, 8U);
	if (mock.filled + space > sizeof memory.out->records)
		flush();
	uint8_t *place = memset(memory.out[mock.sent % BATCHES].records + mock.filled, 0, space);
	mock.filled += space;
	return mempcpy(place, &record, sizeof record);
}

static void put_descriptor(struct descriptor descriptor)
{
	struct operation *operation = &descriptor.operation;
	operation->remaining = htole32(operation->remaining);
	operation->key = htole32(operation->key);
	operation->address = htole64(operation->address);
	uint8_t *body =
		put(RECORD_DESCRIPTOR, descriptor.flags, body_bytes_of(&descriptor), descriptor.length);
	body = mempcpy(body, operation, sizeof *operation);
	struct grant grant = {.address = htole64((uintptr_t)memory.segment), .key = htole32(fabric.key)};
	if (descriptor.flags & DESCRIPTOR_IN_POOL)
		memcpy(body, &grant, sizeof grant);
}

static void put_step(unsigned step)
{
	put_descriptor((struct descriptor){
		.length = (uint32_t)take_size(0, MAX_INLINE),
		.operation = {(uint8_t)step, .flags = program.datagrams ? OPERATION_DATAGRAMS : 0}});
}

static void put_piece(void)
{
	struct operation *operation = &mock.operation;
	if (!mock.begun) {
		enum op op = take_below(OP_COMPARE_SWAP + 1);
		DAT_RMR_TRIPLET target = take_target(op > OP_READ ? ATOMIC_BYTES : take_length(MOST_BYTES));
		*operation = (struct operation){
			.op = (uint8_t)op,
			.remaining = target.segment_length,
			.key = op == OP_SEND ? take_key_to_invalidate() : target.rmr_context,
			.address = target.virtual_address,
		};
	}
	bool waits_for_receive =
		!mock.begun && (operation->op == OP_SEND || operation->op == OP_WRITE_IMMEDIATE);
	bool in_pool = operation->remaining > MAX_INLINE && !waits_for_receive;
	uint32_t length = MIN(operation->remaining, (uint32_t)(in_pool ? SEGMENT_BYTES : MAX_INLINE));
	uint32_t flags =
		(in_pool ? DESCRIPTOR_IN_POOL : 0U) | (operation->op >= OP_READ ? DESCRIPTOR_FETCHES : 0U);
	put_descriptor((struct descriptor){flags, length, 0, *operation});
	operation->remaining -= length;
	operation->address += length;
	mock.begun = operation->remaining;
}

static void put_completion(uint32_t most, uint32_t answer_bytes)
{
	mock.completed += MIN(mock.arrived - mock.completed, most);
	put(RECORD_COMPLETION, 0, answer_bytes, mock.completed);
}

static void put_ending(void)
{
	unsigned choice = take_below(8);
	if (choice < 4)
		put_step(STEP_REQUEST + choice);
	else if (choice < 7)
		put(RECORD_CLOSE, take_below(8), 0, take_below(16));
	else
		dat_ep_disconnect(mock.ep, DAT_CLOSE_ABRUPT_FLAG);
}

static void step(void)
{
	unsigned choice = take_below(16);
	if (choice == 15) {
		put_ending();
	} else if (choice >= 10 && mock.arrived != mock.completed) {
		uint32_t most = 1U << take_below(4);
		put_completion(most, take_length(MAX_INLINE + 8));
	} else {
		for (int count = choice == 9 ? RING_DEPTH / 2 : 1; count; count--)
			put_piece();
	}
	if (!take_one_in(4))
		flush();
}

static struct greeting take_greeting(void)
{
	struct greeting greeting = {WIRE_MAGIC, WIRE_VERSION, htole32(RING_DEPTH), htole32(SEGMENT_BYTES),
	                            htole32(geteuid())};
	take_damage(&greeting, offsetof(struct greeting, user));
	return greeting;
}

static void leave(void)
{
	if (mock.ep)
		OK(dat_ep_free(mock.ep));
	memset(&mock, 0, sizeof mock);
}

static void begin(void)
{
	leave();
	for (DAT_EVENT stale; dat_evd_dequeue(fabric.dto_evd, &stale) == DAT_SUCCESS;)
		;
	DAT_EP_ATTR attributes = {
		DAT_SERVICE_TYPE_RC,         BATCH_BYTES,       SEGMENT_BYTES,       .max_recv_dtos = BATCHES,
		.max_request_dtos = BATCHES, .max_recv_iov = 1, .max_request_iov = 1};
	OK(dat_ep_create(fabric.ia, fabric.zone, fabric.dto_evd, fabric.dto_evd, fabric.evd, &attributes,
	                 &mock.ep));
	mock.arrived = mock.completed = FIRST_POSITION;
	for (uint64_t i = 0; i < BATCHES; i++)
		post_receive(i);
}

static void call(void)
{
	begin();
	mock.calling = true;
	struct greeting greeting = take_greeting();
	OK(dat_ep_connect(mock.ep, &program.address.any, program.qualifier, DAT_TIMEOUT_INFINITE,
	                  (DAT_COUNT)take_size(sizeof greeting, sizeof greeting), &greeting,
	                  DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
}

static void hear_descriptor(struct record record, const uint8_t *body)
{
	struct descriptor descriptor = {record.flags, le32toh(record.length), 0, {0}};
	REQUIRE(le16toh(record.body_bytes) == body_bytes_of(&descriptor) &&
	        descriptor.length <= SEGMENT_BYTES);
	REQUIRE(++mock.arrived - mock.completed <= RING_DEPTH);
	memcpy(&descriptor.operation, body, sizeof descriptor.operation);
	uint8_t step = descriptor.operation.op;
	if (step < STEP_REQUEST || take_one_in(16))
		return;
	put_completion(1, 0);
	if (step == STEP_REQUEST)
		put_step(take_one_in(8) ? STEP_REJECT : STEP_ACCEPT);
	else if (step == STEP_ACCEPT)
		put_step(STEP_READY);
	flush();
}

static void hear_batch(uint64_t index, size_t size)
{
	const uint8_t *next = memory.in[index].records, *end = (uint8_t *)&memory.in[index] + size;
	while (next < end) {
		struct record record;
		memcpy(&record, next, sizeof record);
		REQUIRE(record.type >= RECORD_DESCRIPTOR && record.type <= RECORD_CLOSE);
		if (record.type == RECORD_DESCRIPTOR)
			hear_descriptor(record, next + sizeof record);
		next += sizeof record + roundup(le16toh(record.body_bytes), 8U);
	}
	REQUIRE(next == end);
	post_receive(index);
	if (++mock.received - mock.announced >= BATCHES / 2)
		flush();
}

static void take_events(void)
{
	world_pass_time(NS_PER_MS); /* A relay that has polled hears more only when its lease has lapsed. */
	DAT_EVENT event;
	while (dat_evd_dequeue(fabric.evd, &event) == DAT_SUCCESS) {
		if (event.event_number == DAT_CONNECTION_REQUEST_EVENT) {
			begin();
			struct greeting greeting = take_greeting();
			dat_cr_accept(event.event_data.cr_arrival_event_data.cr_handle, mock.ep,
			              sizeof greeting, &greeting);
		} else if (event.event_number == DAT_CONNECTION_EVENT_ESTABLISHED && mock.calling) {
			put_step(STEP_REQUEST);
			flush();
		}
	}
	const DAT_DTO_COMPLETION_EVENT_DATA *done = &event.event_data.dto_completion_event_data;
	while (dat_evd_dequeue(fabric.dto_evd, &event) == DAT_SUCCESS)
		if (done->status == DAT_DTO_SUCCESS && done->user_cookie.as_64 != SEND_COOKIE)
			hear_batch(done->user_cookie.as_64, done->transfered_length);
}

static DAT_CONN_QUAL locate(union address *address)
{
	DAT_PSP_HANDLE listener;
	if (!fabric.qualifier)
		OK(dat_psp_create_any(fabric.ia, &fabric.qualifier, fabric.evd, DAT_PSP_CONSUMER_FLAG,
		                      &listener));
	*address = program.address;
	return fabric.qualifier;
}

void fuzz_mcm_peer(void)
{
	daemon_start();
	memset(&fabric, 0, sizeof fabric);
	DAT_LMR_HANDLE lmr;
	OK(dat_ia_open(FABRIC, 8, &(DAT_EVD_HANDLE){NULL}, &fabric.ia));
	OK(dat_pz_create(fabric.ia, &fabric.zone));
	OK(dat_evd_create(fabric.ia, EVENTS, NULL, DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG, &fabric.evd));
	OK(dat_evd_create(fabric.ia, EVENTS, NULL, DAT_EVD_DTO_FLAG, &fabric.dto_evd));
	OK(dat_lmr_create(fabric.ia, DAT_MEM_TYPE_VIRTUAL, (DAT_REGION_DESCRIPTION){.for_va = memory.segment},
	                  sizeof memory.segment, fabric.zone, DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, &lmr,
	                  &fabric.local_key, &fabric.key, &(DAT_VLEN){0}, &(DAT_VADDR){0}));
	OK(dat_lmr_create(fabric.ia, DAT_MEM_TYPE_VIRTUAL, (DAT_REGION_DESCRIPTION){.for_va = &memory},
	                  sizeof memory, fabric.zone,
	                  DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_LOCAL_WRITE_FLAG, DAT_VA_TYPE_VA, &lmr,
	                  &fabric.local_key, &(DAT_RMR_CONTEXT){0}, &(DAT_VLEN){0}, &(DAT_VADDR){0}));
	program_run(&(struct peer){"libdaplomcm", "", step, take_events, call, leave, locate});
	OK(dat_ia_close(fabric.ia, DAT_CLOSE_ABRUPT_FLAG));
	daemon_stop();
}
