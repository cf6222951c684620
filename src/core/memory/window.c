#include "core/memory/window.h"

#include "core/object/ia.h"

/* A bind that was waiting when its endpoint was freed will never complete. */
bool window_is_live(const struct region *window)
{
	enum region_state state = region_state(window);
	return state == REGION_OPEN ||
	       (state == REGION_PENDING && object_serial(window->binder) == window->binder_serial);
}

void window_destroy(struct ia *ia, struct region *window)
{
	list_remove(&window->of_rmr);
	list_remove(&window->of_lmr);
	if (window->rmr->bound == window)
		window->rmr->bound = NULL;
	ia->backend->destroy_region(ia, window);
}
