/* Making, changing and freeing EVDs. With the IA's lock and no domain's. */
#pragma once

#include "core/event/evd.h"

struct evd *evd_create(struct ia *ia, DAT_COUNT length, DAT_EVD_FLAGS flags);
void evd_destroy(struct object *object);
