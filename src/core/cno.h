/* Consumer notification objects: one wait for several EVDs. */
#pragma once

#include "core/evd.h"

/* With the IA's lock and the EVD's. `cno` may be NULL. */
void cno_assign(struct evd *evd, struct cno *cno);

/* With the EVD's lock. */
void cno_trigger(struct cno *cno, struct evd *evd);

/* With the IA's lock, which it lets go of while it waits for a running agent. */
void cno_destroy(struct object *object);
