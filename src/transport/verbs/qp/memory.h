/* Protection domains and memory regions. Functions returning int give 0 or an errno. */
#pragma once

#include "core/object/region.h"
#include "transport/verbs/qp/device.h"

struct device_zone {
	struct verbs *verbs;
	struct ibv_pd *pd;
	struct ibv_mr *stand_in; /* On siw: see pieces_for(). */
	size_t users;            /* The PZ, and all that can outlive it. Guarded by the IA's lock. */
	struct job end;
};

/* A region on the device. */
struct registered {
	struct device_zone *zone;
	struct ibv_mr *mr;
	struct ibv_mw *window;
	uint32_t local_key, remote_key;
	uint64_t window_start;
	unsigned window_access;
	bool still_open;
	struct registered *next_abandoned;
	struct job end;
};

/* For the library's own use: pages of their own, as a forked child may lack those that are registered. */
struct ibv_mr *pages_register(struct ibv_pd *pd, size_t size);
void pages_free(struct ibv_mr *mr);

int zone_create(struct verbs *verbs, struct device_zone **made);
struct device_zone *zone_hold(struct device_zone *zone);
void zone_drop(struct device_zone *zone);

int region_create(struct device_zone *zone, const struct region *range, struct registered **made);
void region_destroy(struct registered *region);

/* `windows_closed` is started when the last that was `still_open` has gone. [domain] */
void region_abandon(struct registered *region, bool still_open);

/* Destroys those that were abandoned. [IA] */
void regions_sweep(struct verbs *verbs);

/*
 * The work's segments, without the empty ones: some cards take those for 2 GiB, and siw crashes the kernel on
 * them. But siw also wants one segment, with a good key, in every read and receive. Returns how many there
 * are.
 */
int pieces_for(const struct device_zone *zone, const struct work *work, struct ibv_sge *pieces);

/* Segments that are not empty can go to the device as they are. */
static inline struct ibv_sge *pieces_of(const DAT_LMR_TRIPLET *segments)
{
	_Static_assert(sizeof(DAT_LMR_TRIPLET) == sizeof(struct ibv_sge) &&
	                       offsetof(DAT_LMR_TRIPLET, segment_length) ==
	                               offsetof(struct ibv_sge, length) &&
	                       offsetof(DAT_LMR_TRIPLET, lmr_context) == offsetof(struct ibv_sge, lkey),
	               "the layouts agree");
	return (struct ibv_sge *)segments;
}
