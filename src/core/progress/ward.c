#include "core/progress/ward.h"

#include "core/progress/source.h"

#include <string.h>

/* A ward may have ended since. Its lock and its wardship outlive it, and nothing else is touched before. */
static bool is_kept(struct domain *ward)
{
	enum wardship wardship = atomic_load_explicit(&ward->wardship, memory_order_relaxed);
	return wardship == WARD_OFFERED || (wardship == WARD_TAKEN && biased_was_last_own(&ward->lock));
}

/* False if it is a ward no longer. */
static bool lock_ward(struct domain *ward)
{
	biased_lock(&ward->lock);
	bool is_ward = atomic_load_explicit(&ward->wardship, memory_order_relaxed) != WARD_NONE;
	if (!is_ward)
		biased_unlock(&ward->lock);
	return is_ward;
}

static bool poll_ward(struct domain *ward)
{
	if (!lock_ward(ward))
		return false;
	uint32_t before = ward->idleness;
	domain_set_wardship(ward, WARD_TAKEN);
	ward->ward_idleness = domain_poll(ward) ? 0 : ward->ward_idleness + 1 + (ward->idleness - before);
	if (ward->ward_idleness >= COOL_AFTER)
		domain_end_lease(ward);
	bool long_idle = domain_is_long_idle(ward);
	domain_unlock(ward);
	return long_idle;
}

void domain_unlock_and_dismiss_wards(struct domain *guardian)
{
	struct domain *wards[WARDS];
	memcpy(wards, guardian->wards, sizeof wards);
	guardian->wards[0] = NULL;
	domain_unlock(guardian);
	for (size_t i = 0; i < WARDS && wards[i]; i++) {
		if (is_kept(wards[i]) && lock_ward(wards[i])) {
			domain_end_lease(wards[i]);
			domain_unlock(wards[i]);
		}
	}
}

OUT_OF_LINE bool domain_unlock_and_poll_wards(struct domain *guardian)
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

	bool long_idle = false;
	for (size_t i = 0; i < count; i++)
		long_idle |= poll_ward(wards[i]);
	return long_idle;
}
