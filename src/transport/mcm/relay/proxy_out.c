/* Proxy-out: announces the client's descriptors to the peer, and brings back their completions. */
#include "transport/mcm/relay/state.h"

#include <string.h>

bool proxy_out_look(struct link *link)
{
	struct proxy_out *out = &link->out;
	uint32_t tail = link->control->halves[CLIENT].tail;
	uint32_t in_ring = tail - out->completed;
	if (in_ring > link->window || in_ring < out->tail - out->completed)
		return false;
	out->tail = tail;
	return true;
}

void proxy_out_forward(struct link *link)
{
	struct proxy_out *out = &link->out;
	const struct area *area = &link->guest->area;
	for (; out->forwarded != out->tail; out->forwarded++) {
		const struct slot *slot = area_slot(area, link->control, CLIENT, out->forwarded);
		struct descriptor descriptor = slot_read(slot);
		if (!descriptor_valid(area, &descriptor, link->segment_bytes)) {
			out->tail = out->forwarded;
			guest_expel(link->guest, "a descriptor that is out of bounds");
			return;
		}
		uint32_t inline_bytes = descriptor.flags ? 0 : descriptor.length;
		struct record record = {
			.type = RECORD_DESCRIPTOR,
			.flags = (uint8_t)descriptor.flags,
			.body_bytes = (uint16_t)(sizeof descriptor.operation + inline_bytes),
			.length = descriptor.length,
		};
		if (descriptor.flags & DESCRIPTOR_IN_POOL)
			record.pool_offset = (uint64_t)descriptor.segment * area->geometry.segment_bytes;
		uint8_t *body = wire_append(&link->wire, record);
		if (!body)
			return;
		memcpy(mempcpy(body, &descriptor.operation, sizeof descriptor.operation), slot->data,
		       inline_bytes);
		count(link->guest, COUNT_DESCRIPTORS_OUT, 1);
		count(link->guest, descriptor.flags & DESCRIPTOR_FETCHES ? COUNT_BYTES_IN : COUNT_BYTES_OUT,
		      descriptor.length);
	}
}

bool proxy_out_take_completion(struct link *link, struct record record, const uint8_t *body)
{
	struct proxy_out *out = &link->out;
	uint32_t last = record.position - 1;
	if (last - out->completed >= out->forwarded - out->completed || record.body_bytes > MAX_INLINE)
		return false;
	memcpy(area_completion(&link->guest->area, link->control, RELAY, last)->answer, body,
	       record.body_bytes);
	out->completed = record.position;
	return true;
}
