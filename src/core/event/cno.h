/* Consumer notification objects: one wait for several EVDs. */
#pragma once

#include "core/event/evd.h"

/* With the IA's lock and the EVD's. `cno` may be NULL. */
void cno_assign(struct evd *evd, struct cno *cno);

/* With the EVD's lock. The second keeps a descriptor readable exactly while there are events to take. */
void cno_trigger(struct cno *cno, struct evd *evd);
void cno_follow(struct evd *evd);

/* With the IA's lock, which it lets go of while it waits for a running agent. */
void cno_destroy(struct object *object);
