/* Protection zones. Guarded by the IA's lock. */
#pragma once

#include "core/object/object.h"

struct pz {
	struct object object;
	int users;
	void *backend_state;
};

void pz_destroy(struct object *object);
