#include "core/progress/ward.h"

#include "core/progress/source.h"

#include <string.h>

/* A ward may have ended since. Its lock and its wardship outlive it, and nothing else is touched before. */
static bool is_kept(struct domain *ward)
{
	enum wardship wardship = atomic_load_explicit(&ward->wardship, memory_order_relaxed);
	return wardship == WARD_OFFERED || (wardship == WARD_TAKEN && biased_was_last_own(&ward->lock));
}

static void poll_ward(struct domain *ward)
{
	biased_lock(&ward->lock);
	if (atomic_load_explicit(&ward->wardship, memory_order_relaxed) == WARD_NONE) {
		biased_unlock(&ward->lock);
		return;
	}
	uint32_t before = ward->idleness;
	bool found = domain_poll(ward);
	ward->ward_idleness = found ? 0 : ward->ward_idleness + 1 + (ward->idleness - before);
	domain_set_wardship(ward, ward->ward_idleness < COOL_AFTER ? WARD_TAKEN : WARD_NONE);
	domain_unlock(ward);
}

OUT_OF_LINE void domain_unlock_and_poll_wards(struct domain *guardian)
{
	_Atomic(struct domain *) *neglected = &guardian->set->neglected;
	struct domain *wards[WARDS] = {0}, *fresh = NULL;
	size_t count = 0;
	if (atomic_load_explicit(neglected, memory_order_relaxed))
		fresh = atomic_exchange_explicit(neglected, NULL, memory_order_acquire);
	if (fresh && fresh != guardian)
		wards[count++] = fresh;
	for (size_t i = 0; count < WARDS && i < WARDS && guardian->wards[i]; i++)
		if (guardian->wards[i] != fresh && is_kept(guardian->wards[i]))
			wards[count++] = guardian->wards[i];
	memcpy(guardian->wards, wards, sizeof wards);
	domain_unlock(guardian);

	for (size_t i = 0; i < count; i++)
		poll_ward(wards[i]);
}
