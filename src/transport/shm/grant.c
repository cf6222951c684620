#include "transport/shm/grant.h"

#include "transport/shm/direct.h"

enum {
	LONGEST_WRITE = MAX_DIRECT / 2, /* The most that the owner has to wait for. */
	STREAM_WRITES = 16, /* So many with no answer are a stream, for which the ring is faster. */
	PAGE_BYTES = 4096,
};

OUT_OF_LINE void grant_give(struct channel *channel, uint32_t key)
{
	struct grants *grants = &channel->grants;
	for (uint32_t i = 0; i < GRANTS; i++)
		if (grants->terms[i].key == key)
			return;
	struct reach reach;
	if (!channel->port.link->may_copy || !conn_region(&channel->conn, key, &reach))
		return;
	/* The peer is using none: it waits for the fragment that led here. */
	uint32_t place = grants->next++ % GRANTS;
	channel->own->grants[place] = grants->terms[place] =
		(struct grant){key, reach.base, reach.start, reach.length};
	grants->given |= 1U << place;
	direct_update_exposure(channel);
}

bool grant_take_back(struct channel *channel, uintptr_t start, size_t length)
{
	struct grants *grants = &channel->grants;
	uint32_t before = grants->given;
	for (uint32_t i = 0; i < GRANTS; i++) {
		struct grant *terms = &grants->terms[i];
		if (terms->key && ranges_overlap(terms->start, terms->length, start, length)) {
			channel->own->grants[i].key = terms->key = 0;
			grants->given &= ~(1U << i);
		}
	}
	if (grants->given == before)
		return false;
	/* The tail first, so that it cannot land without the body. */
	for (int i = 1; i >= 0; i--)
		direct_cancel(&channel->peer->targets[i], start, length);
	direct_update_exposure(channel);
	return true;
}

OUT_OF_LINE bool grant_was_used(struct channel *channel)
{
	struct grants *grants = &channel->grants;
	uint32_t before = grants->seen;
	if (grants->given)
		grants->seen = atomic_load_explicit(&channel->peer->granted_writes, memory_order_relaxed);
	return grants->seen != before;
}

/* Sets the address in the peer. NULL if no grant covers the write. */
static const struct grant *find_grant(const struct channel *channel, const struct work *work,
                                      uint64_t *address)
{
	for (uint32_t i = 0; i < GRANTS && work->remote_key; i++) {
		const struct grant *grant = &channel->peer->grants[i];
		uint64_t offset = work->remote_address - grant->base, length = grant->length;
		*address = grant->start + offset;
		if (grant->key == work->remote_key && offset <= length && work->length <= length - offset)
			return grant;
	}
	return NULL;
}

static bool is_stream(struct channel *channel)
{
	struct grants *grants = &channel->grants;
	if (++grants->tries % STREAM_WRITES)
		return false;
	uint32_t before = grants->peer_activity;
	grants->peer_activity = channel->responder.head + channel->peer->granted_writes;
	return grants->peer_activity == before;
}

OUT_OF_LINE bool grant_use(struct channel *channel, const struct work *work)
{
	uint64_t address = 0;
	const struct grant *grant = work->op == OP_WRITE ? find_grant(channel, work, &address) : NULL;
	/* The kernel copies an aligned word of 8 bytes in one piece, but shorter ones byte by byte. */
	uint64_t end = address + work->length;
	uint32_t tail = end % 2 ? 1 : TAIL_BYTES, body = work->length - tail;
	if (!grant || end % tail || work->length < tail || work->length > LONGEST_WRITE || is_stream(channel))
		return false;

	/* Some processors do go byte by byte if, within a page, the source lies just below the target. */
	uint8_t page[PAGE_BYTES + TAIL_BYTES];
	uint8_t *staged = page + (end - tail + PAGE_BYTES / 2 - (uintptr_t)page) % PAGE_BYTES;
	struct iovec local[MAX_SEGMENTS + 1];
	int count = conn_map(&channel->conn, work, 0, body, local);
	if (count < 0 || !conn_gather(&channel->conn, work, body, staged, tail))
		return false;
	local[count++] = (struct iovec){staged, tail};

	/* The owner clears the key, and then these; so either the check or the kernel sees that. */
	struct iovec *targets = channel->own->targets;
	targets[0] = (struct iovec){(void *)(uintptr_t)address, body};
	targets[1] = (struct iovec){(void *)(uintptr_t)(end - tail), tail};
	atomic_thread_fence(memory_order_seq_cst);
	if (grant->key != work->remote_key ||
	    direct_copy(channel, true, local, count, targets + !body, 2 - !body) != 0)
		return false;
	atomic_store_explicit(&channel->own->granted_writes, ++channel->grants.made, memory_order_relaxed);
	conn_mark_issued(&channel->conn);
	conn_complete_request(&channel->conn);
	return true;
}
