/* Connection requests, from their arrival to the program's answer. */
#pragma once

#include "core/object/object.h"

/* With the IA's lock and no domain's. */
void cr_destroy(struct object *object);
