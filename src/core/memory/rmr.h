/* The calls for RMRs. */
#pragma once

#include "core/object/object.h"

/* With the IA's lock and no domain's. */
void rmr_destroy(struct object *object);
