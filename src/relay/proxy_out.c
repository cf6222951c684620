/* Proxy-out: announces the client's descriptors to the peer, and brings back their completions. */
#include "relay/state.h"

#include <string.h>

static struct outbound *outbound_at(const struct link *link, uint32_t position)
{
	return &link->out.ring[ring_index(&link->guest->area, position)];
}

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

static struct grant grant(struct link *link, const struct descriptor *descriptor)
{
	struct outbound *outbound = outbound_at(link, link->out.forwarded);
	uint8_t *start = area_page(&link->guest->area, CLIENT, descriptor->page);
	DAT_MEM_PRIV_FLAGS rights = descriptor->flags & DESCRIPTOR_FETCHES
	                                    ? DAT_MEM_PRIV_LOCAL_WRITE_FLAG | DAT_MEM_PRIV_REMOTE_WRITE_FLAG
	                                    : DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_REMOTE_READ_FLAG;
	outbound->pages = pages_for(descriptor->length);
	link->guest->pages_granted += outbound->pages;
	link_register(link, start, descriptor->length, rights, &outbound->region);
	return (struct grant){.address = htole64((uintptr_t)start),
	                      .key = htole32(outbound->region.remote_key)};
}

static void revoke_before(struct link *link, uint32_t end)
{
	for (uint32_t position = link->out.completed; position != end; position++) {
		struct outbound *outbound = outbound_at(link, position);
		link->guest->pages_granted -= outbound->pages;
		outbound->pages = 0;
		link_unregister(link, &outbound->region);
	}
}

void proxy_out_revoke(struct link *link)
{
	revoke_before(link, link->out.forwarded);
}

/* The pool bounds what a client can have registered, even if it names the same pages again. */
static bool may_forward(const struct link *link, const struct descriptor *descriptor)
{
	const struct guest *guest = link->guest;
	uint32_t pages = descriptor->flags & DESCRIPTOR_IN_POOL ? pages_for(descriptor->length) : 0;
	return descriptor_valid(&guest->area, descriptor, link->segment_bytes) &&
	       guest->pages_granted + pages <= pool_pages(&guest->area.geometry);
}

void proxy_out_forward(struct link *link)
{
	struct proxy_out *out = &link->out;
	for (; out->forwarded != out->tail && link->state == LINK_UP; out->forwarded++) {
		const struct slot *slot =
			area_slot(&link->guest->area, link->control, CLIENT, out->forwarded);
		struct descriptor descriptor = slot_read(slot);
		if (!may_forward(link, &descriptor)) {
			out->tail = out->forwarded;
			guest_expel(link->guest, "a descriptor that is out of bounds");
			return;
		}
		struct record record = {
			.type = RECORD_DESCRIPTOR,
			.flags = (uint8_t)descriptor.flags,
			.body_bytes = (uint16_t)body_bytes_of(&descriptor),
			.length = descriptor.length,
		};
		uint8_t *body = wire_append(&link->wire, record);
		if (!body)
			return;
		body = mempcpy(body, &descriptor.operation, sizeof descriptor.operation);
		if (descriptor.flags & DESCRIPTOR_IN_POOL) {
			struct grant granted = grant(link, &descriptor);
			memcpy(body, &granted, sizeof granted);
		} else if (!descriptor.flags) {
			memcpy(body, slot->data, descriptor.length);
		}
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
	revoke_before(link,
	              record.position); /* Before the client can hear of it, and use them for another peer. */
	out->completed = record.position;
	return true;
}
