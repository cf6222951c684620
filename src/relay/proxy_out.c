/* Proxy-out: announces the client's descriptors to the peer, and brings back their completions. */
#include "relay/state.h"

#include <string.h>

static struct outbound *outbound_at(const struct proxy *proxy, uint32_t position)
{
	return &proxy->out.ring[ring_index(&proxy->client->area, position)];
}

bool proxy_out_look(struct proxy *proxy)
{
	struct proxy_out *out = &proxy->out;
	uint32_t tail = atomic_load_explicit(&proxy->control->halves[CLIENT].tail, memory_order_seq_cst);
	uint32_t in_ring = tail - out->completed;
	if (in_ring > proxy->window || in_ring < out->tail - out->completed)
		return false;
	out->tail = tail;
	return true;
}

static struct grant grant(struct proxy *proxy, const struct descriptor *descriptor)
{
	struct outbound *outbound = outbound_at(proxy, proxy->out.forwarded);
	uint8_t *start = area_page(&proxy->client->area, CLIENT, descriptor->page);
	DAT_MEM_PRIV_FLAGS rights = descriptor->flags & DESCRIPTOR_FETCHES
	                                    ? DAT_MEM_PRIV_LOCAL_WRITE_FLAG | DAT_MEM_PRIV_REMOTE_WRITE_FLAG
	                                    : DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_REMOTE_READ_FLAG;
	outbound->pages = pages_for(descriptor->length);
	proxy->client->pages_granted += outbound->pages;
	proxy_register(proxy, start, descriptor->length, rights, &outbound->region);
	return (struct grant){.address = htole64((uintptr_t)start),
	                      .key = htole32(outbound->region.remote_key)};
}

static void revoke_before(struct proxy *proxy, uint32_t end)
{
	for (uint32_t position = proxy->out.completed; position != end; position++) {
		struct outbound *outbound = outbound_at(proxy, position);
		proxy->client->pages_granted -= outbound->pages;
		outbound->pages = 0;
		proxy_unregister(proxy, &outbound->region);
	}
}

void proxy_out_revoke(struct proxy *proxy)
{
	revoke_before(proxy, proxy->out.forwarded);
}

/* The pool bounds what a client can have registered, even if it names the same pages again. */
static bool may_forward(const struct proxy *proxy, const struct descriptor *descriptor)
{
	const struct client *client = proxy->client;
	uint32_t pages = descriptor->flags & DESCRIPTOR_IN_POOL ? pages_for(descriptor->length) : 0;
	return descriptor_valid(&client->area, descriptor, proxy->segment_bytes) &&
	       client->pages_granted + pages <= pool_pages(&client->area.geometry);
}

void proxy_out_forward(struct proxy *proxy)
{
	struct proxy_out *out = &proxy->out;
	for (; out->forwarded != out->tail && proxy->state == PROXY_UP; out->forwarded++) {
		const struct slot *slot =
			area_slot(&proxy->client->area, proxy->control, CLIENT, out->forwarded);
		struct descriptor descriptor = slot_read(slot);
		if (!may_forward(proxy, &descriptor)) {
			out->tail = out->forwarded;
			client_expel(proxy->client, "a descriptor that is out of bounds");
			return;
		}
		struct record record = {
			.type = RECORD_DESCRIPTOR,
			.flags = (uint8_t)descriptor.flags,
			.body_bytes = (uint16_t)body_bytes_of(&descriptor),
			.length = descriptor.length,
		};
		uint8_t *body = wire_append(&proxy->wire, record);
		if (!body)
			return;
		body = mempcpy(body, &descriptor.operation, sizeof descriptor.operation);
		if (descriptor.flags & DESCRIPTOR_IN_POOL) {
			struct grant granted = grant(proxy, &descriptor);
			memcpy(body, &granted, sizeof granted);
		} else if (!descriptor.flags) {
			memcpy(body, slot->data, descriptor.length);
		}
		count(proxy->client, COUNT_DESCRIPTORS_OUT, 1);
		count(proxy->client, descriptor.flags & DESCRIPTOR_FETCHES ? COUNT_BYTES_IN : COUNT_BYTES_OUT,
		      descriptor.length);
	}
}

bool proxy_out_take_completion(struct proxy *proxy, struct record record, const uint8_t *body)
{
	struct proxy_out *out = &proxy->out;
	uint32_t last = record.position - 1;
	if (last - out->completed >= out->forwarded - out->completed || record.body_bytes > MAX_INLINE)
		return false;
	memcpy(area_completion(&proxy->client->area, proxy->control, RELAY, last)->answer, body,
	       record.body_bytes);
	revoke_before(proxy,
	              record.position); /* Before the client can hear of it, and use them for another peer. */
	out->completed = record.position;
	return true;
}
