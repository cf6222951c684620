#include "relay/wire.h"

#include "base/status.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { HEADER_BYTES = offsetof(struct batch, records) };

_Static_assert(sizeof(struct greeting) == 16 && sizeof(struct record) == 8 && sizeof(struct grant) == 16 &&
                       sizeof(struct operation) == 40,
               "the wire has no padding");

static DAT_DTO_COOKIE cookie_for(const struct wire *wire, enum post_kind kind)
{
	return (DAT_DTO_COOKIE){.as_64 = (uintptr_t)wire + kind};
}

static DAT_RETURN count_post(struct wire *wire, DAT_RETURN status)
{
	if (status == DAT_SUCCESS)
		wire->outstanding++;
	else
		wire_disconnect(wire);
	return status;
}

static DAT_RETURN post_receive(struct wire *wire, struct batch *batch)
{
	DAT_LMR_TRIPLET span = {(uintptr_t)batch, sizeof *batch, wire->region.local_key};
	return count_post(wire, dat_ep_post_recv(wire->ep, 1, &span, cookie_for(wire, POST_RECEIVE),
	                                         DAT_COMPLETION_DEFAULT_FLAG));
}

DAT_RETURN wire_prepare(struct wire *wire, const struct fabric *fabric)
{
	wire->batches = malloc(sizeof *wire->batches); /* Most of it may never be touched. */
	if (!wire->batches)
		return DAT_ERROR(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY);
	DAT_RETURN status =
		fabric_register(fabric, wire->zone, wire->batches, sizeof *wire->batches,
	                        DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_LOCAL_WRITE_FLAG, &wire->region);
	for (size_t i = 0; i < BATCHES && status == DAT_SUCCESS; i++)
		status = post_receive(wire, &wire->batches->in[i]);
	return status;
}

void wire_destroy(struct wire *wire)
{
	region_free(&wire->region);
	if (wire->zone)
		dat_pz_free(wire->zone);
	free(wire->batches);
	*wire = (struct wire){0};
}

void wire_disconnect(const struct wire *wire)
{
	dat_ep_disconnect(wire->ep, DAT_CLOSE_ABRUPT_FLAG);
}

static bool may_send(const struct wire *wire, uint32_t credits_kept)
{
	return wire->sent - wire->credited + credits_kept < BATCHES &&
	       wire->sent - wire->sends_completed < BATCHES;
}

static uint32_t space_for(struct record record)
{
	return (uint32_t)sizeof record + roundup(record.body_bytes, 8U);
}

static struct batch *next_batch(struct wire *wire)
{
	if (!wire->filled && wire->sends_completed == wire->sent)
		wire->restarted = wire->sent;
	return &wire->batches->out[(wire->sent - wire->restarted) % BATCHES];
}

uint8_t *wire_append(struct wire *wire, struct record record)
{
	uint32_t space = space_for(record);
	if (HEADER_BYTES + wire->filled + space > BATCH_BYTES)
		wire_flush(wire);
	/* The last credit is kept for returning credit, or both ends could wait for ever. */
	if (!may_send(wire, 1))
		return NULL;
	uint8_t *place = next_batch(wire)->records + wire->filled;
	wire->filled += space;
	memset(place + space - 8, 0, 8);
	record.body_bytes = htole16(record.body_bytes);
	record.length = htole32(record.length);
	return mempcpy(place, &record, sizeof record);
}

void wire_flush(struct wire *wire)
{
	bool owes_credit = wire->received - wire->announced >= BATCHES / 2;
	if (!wire->filled && !(owes_credit && may_send(wire, 0)))
		return;
	struct batch *batch = next_batch(wire);
	wire->sent++;
	batch->reserved = 0;
	batch->reposted = htole32(wire->announced = wire->received);
	DAT_LMR_TRIPLET span = {(uintptr_t)batch, HEADER_BYTES + wire->filled, wire->region.local_key};
	wire->filled = 0;
	count_post(wire, dat_ep_post_send(wire->ep, 1, &span, cookie_for(wire, POST_SEND),
	                                  DAT_COMPLETION_DEFAULT_FLAG));
}

bool wire_receive(struct wire *wire, uint32_t size,
                  bool (*take)(struct wire *wire, struct record record, const uint8_t *body))
{
	struct batch *batch = &wire->batches->in[wire->received++ % BATCHES];
	if (size < HEADER_BYTES || size > sizeof *batch)
		return false;
	uint32_t credited = le32toh(batch->reposted);
	if (credited - wire->credited > wire->sent - wire->credited)
		return false;
	wire->credited = credited;
	for (uint32_t at = 0, end = size - HEADER_BYTES; at < end;) {
		struct record record;
		if (end - at < sizeof record)
			return false;
		memcpy(&record, batch->records + at, sizeof record);
		record.body_bytes = le16toh(record.body_bytes);
		record.length = le32toh(record.length);
		if (end - at < space_for(record) || !take(wire, record, batch->records + at + sizeof record))
			return false;
		at += space_for(record);
	}
	post_receive(wire, batch);
	return true;
}

void wire_transfer(struct wire *wire, bool pull, DAT_LMR_TRIPLET local, DAT_RMR_TRIPLET remote)
{
	DAT_DTO_COOKIE cookie = cookie_for(wire, POST_TRANSFER);
	const DAT_COMPLETION_FLAGS flags = DAT_COMPLETION_DEFAULT_FLAG;
	count_post(wire, pull ? dat_ep_post_rdma_read(wire->ep, 1, &local, cookie, &remote, flags)
	                      : dat_ep_post_rdma_write(wire->ep, 1, &local, cookie, &remote, flags));
}
