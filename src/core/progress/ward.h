/*
 * A card works on all connections, whichever EVD the program polls. So a domain that the service thread had
 * to serve becomes the ward of one that is being polled in vain, whose empty polls then poll it too. That
 * ends when the ward falls idle, or another thread uses it.
 */
#pragma once

#include "core/progress/domain.h"

/* These need the guardian's lock. */

static inline bool domain_has_wards(const struct domain *guardian)
{
	return guardian->wards[0] || atomic_load_explicit(&guardian->set->neglected, memory_order_relaxed);
}

/* These let go of that lock, as no two domains' are held at once. */

/* Hands them back to the service thread. */
void domain_unlock_and_dismiss_wards(struct domain *guardian);

/* Returns whether one is long idle. */
bool domain_unlock_and_poll_wards(struct domain *guardian);
