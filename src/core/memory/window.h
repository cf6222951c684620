/* An RMR and its windows. With the IA's lock and no domain's. */
#pragma once

#include "core/object/region.h"

/* A bind makes its key at once and closes the old one. The new one opens in its turn among the requests. */
struct rmr {
	struct object object;
	struct pz *pz;
	DAT_RMR_SCOPE scope;
	struct region *bound; /* By the last bind, or NULL. */
	struct list windows;  /* That one, and those that linger. */
	DAT_LMR_TRIPLET range;
	DAT_VA_TYPE va_type;
};

/* It is open, or will be. */
bool window_is_live(const struct region *window);

void window_destroy(struct ia *ia, struct region *window);
