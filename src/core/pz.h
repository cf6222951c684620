/* Protection zones. Guarded by the IA's lock. */
#pragma once

#include "core/object.h"

struct pz {
	struct object object;
	size_t users;
	struct device_zone *device;
};

void pz_destroy(struct object *object);
