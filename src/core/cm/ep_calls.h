/* Making, changing and freeing endpoints. With the IA's lock and no domain's. */
#pragma once

#include "core/transfer/ep.h"

/* With no PZ and no EVDs, for a service point that provides its own. */
struct ep *ep_create_tentative(struct ia *ia);

void ep_destroy(struct object *object);
