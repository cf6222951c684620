/* Protection domains and memory regions. See struct device_ops. */
#pragma once

#include "transport/verbs/verbs.h"

struct device_zone {
	struct verbs *verbs;
	struct ibv_pd *pd;
	size_t users; /* The PZ, and links and SRQs, which can outlive it. Guarded by the IA's lock. */
};

int zone_create(struct transport *transport, struct device_zone **zone);
struct device_zone *zone_hold(struct device_zone *zone);
void zone_drop(struct device_zone *zone);

int region_create(struct device_zone *zone, const struct device_range *range, struct device_region *region);
void region_destroy(struct device_region *region);

/* A list of segments goes to the device as it is. */
static inline struct ibv_sge *pieces_of(const DAT_LMR_TRIPLET *segments)
{
	_Static_assert(sizeof(DAT_LMR_TRIPLET) == sizeof(struct ibv_sge) &&
	                       offsetof(DAT_LMR_TRIPLET, segment_length) ==
	                               offsetof(struct ibv_sge, length) &&
	                       offsetof(DAT_LMR_TRIPLET, lmr_context) == offsetof(struct ibv_sge, lkey),
	               "the layouts agree");
	return (struct ibv_sge *)segments;
}
