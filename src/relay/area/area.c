#include "relay/area/area.h"

#include <errno.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { LARGEST_PAGE = 65536 };

bool geometry_valid(const struct geometry *geometry)
{
	return geometry->channels && geometry->channels <= BITMAP_BITS && geometry->segments &&
	       geometry->segments <= BITMAP_BITS && geometry->depth >= LEAST_DEPTH &&
	       geometry->depth <= MAX_DEPTH && powerof2(geometry->depth) && geometry->segment_bytes &&
	       geometry->segment_bytes <= MAX_SEGMENT_BYTES && geometry->segment_bytes % PAGE_BYTES == 0 &&
	       geometry->inline_threshold <= MAX_INLINE;
}

static size_t channel_offset(const struct geometry *geometry, uint32_t channel)
{
	size_t rings = 2 * geometry->depth * (sizeof(struct slot) + sizeof(struct completion));
	return roundup(sizeof(struct area_header), (size_t)PAGE_BYTES) +
	       channel * roundup(sizeof(struct control) + rings, (size_t)PAGE_BYTES);
}

static size_t page_offset(const struct geometry *geometry, size_t index)
{
	size_t pool = roundup(channel_offset(geometry, geometry->channels), (size_t)LARGEST_PAGE);
	return pool + index * PAGE_BYTES;
}

size_t area_bytes(const struct geometry *geometry)
{
	return page_offset(geometry, 2 * pool_pages(geometry));
}

struct control *area_control(const struct area *area, uint32_t channel)
{
	return (struct control *)((uint8_t *)area->header + channel_offset(&area->geometry, channel));
}

uint8_t *area_page(const struct area *area, enum party owner, uint32_t page)
{
	return (uint8_t *)area->header +
	       page_offset(&area->geometry, owner * pool_pages(&area->geometry) + page);
}

int32_t area_claim(const struct area *area)
{
	int32_t channel = bitmap_claim(&area->header->claimed, area->geometry.channels);
	for (enum party side = CLIENT; channel >= 0 && side <= RELAY; side++) {
		struct half *half = &area_control(area, (uint32_t)channel)->halves[side];
		atomic_store_explicit(&half->tail, FIRST_POSITION, memory_order_relaxed);
		atomic_store_explicit(&half->done, FIRST_POSITION, memory_order_relaxed);
		atomic_store_explicit(&half->polling, false, memory_order_relaxed);
		atomic_store_explicit(&half->fault, 0, memory_order_relaxed);
		atomic_store_explicit(&half->stage, STAGE_STARTED, memory_order_release);
	}
	return channel;
}

void area_signal(const struct area *area, uint32_t channel)
{
	static const struct wakeup wakeup = {MCM_VERSION};
	struct doorbell *doorbell = &area->header->doorbells[!area->side];
	bitmap_add(&doorbell->attention, channel);
	if (atomic_load_explicit(&doorbell->rung, memory_order_seq_cst) ||
	    atomic_exchange_explicit(&doorbell->rung, true, memory_order_seq_cst))
		return;
	/* A full socket has wake-ups enough. After any other failure, both sides must see the end. */
	if (syscall(SYS_sendto, area->socket, &wakeup, sizeof wakeup, MSG_DONTWAIT | MSG_NOSIGNAL, NULL, 0) <
	            0 &&
	    errno != EAGAIN)
		shutdown(area->socket, SHUT_RDWR);
}

int area_take_wakeup(const struct area *area)
{
	/* There is only ever one, unless the other side cheats; and the socket stays readable. */
	struct wakeup wakeup;
	ssize_t size = recv(area->socket, &wakeup, sizeof wakeup, MSG_DONTWAIT | MSG_TRUNC);
	atomic_store_explicit(&area->header->doorbells[area->side].rung, false, memory_order_seq_cst);
	if (size <= 0)
		return size < 0 && errno == EAGAIN ? 0 : EPIPE;
	return size == sizeof wakeup && wakeup.version == MCM_VERSION ? 0 : EPROTO;
}

void area_attend(struct area *area, void (*look)(struct area *area, uint32_t channel))
{
	for (uint32_t first = 0; first < area->geometry.channels; first += 64) {
		_Atomic uint64_t *word = &area->header->doorbells[area->side].attention.words[first / 64];
		for (uint64_t bits = atomic_load_explicit(word, memory_order_seq_cst)
		                             ? atomic_exchange_explicit(word, 0, memory_order_seq_cst)
		                             : 0;
		     bits; bits &= bits - 1) {
			uint32_t channel = first + (uint32_t)__builtin_ctzll(bits);
			if (channel < area->geometry.channels)
				look(area, channel);
		}
	}
}

bool descriptor_valid(const struct area *area, const struct descriptor *descriptor, uint32_t segment_bytes)
{
	if (descriptor->flags & ~(uint32_t)DESCRIPTOR_FLAGS)
		return false;
	if (!(descriptor->flags & DESCRIPTOR_IN_POOL))
		return descriptor->length <= MAX_INLINE;
	return descriptor->length && descriptor->length <= segment_bytes &&
	       descriptor->page <= pool_pages(&area->geometry) - pages_for(descriptor->length);
}
