/*
 * Giving memory back to the program. A card has placed what arrived before, and places nothing after. In
 * software that takes two steps, one on each side of the moment at which a key or a connection goes. Both
 * need the IA's lock and no domain's.
 */
#pragma once

#include "core/ia.h"

/* Carries out all that has reached this process. It may let go of the lock, like the last below. */
void arrivals_catch_up(struct ia *ia);

/* A straggler is a peer that is still in the middle of its own copy into memory that was revoked. */
bool stragglers_remain(struct ia *ia);
void conn_forget_straggler(struct conn *conn); /* With its domain's lock too. */

/* Lets go of the lock while there are any, so whatever the caller holds may have been freed since. */
void stragglers_await(struct ia *ia);
