/*
 * A straggler is a peer that is still in the middle of its own copy into memory that was revoked. The program
 * does not get that memory back until it has left. With the IA's lock and no domain's.
 */
#pragma once

#include "core/object/ia.h"

bool stragglers_remain(struct ia *ia);

/* Lets go of the lock while there are any, so whatever the caller holds may have been freed since. */
void stragglers_await(struct ia *ia);

/*
 * A card has placed what arrived before a free. This may let go of the lock too, and returns whether the
 * object is still there.
 */
bool arrivals_catch_up(const struct object *object);
