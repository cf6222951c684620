/* LMRs. Guarded by the IA's lock. */
#pragma once

#include "base/mem/file_place.h"
#include "core/object/region.h"

struct lmr {
	struct object object;
	struct region *region;
	DAT_MEM_TYPE type;
	DAT_REGION_DESCRIPTION description;
	DAT_VA_TYPE va_type;
	struct file_place place; /* If it lies in memory from dapple_mem_alloc(). Else its file is -1. */
	struct list windows;
};

void lmr_destroy(struct object *object);

/* For an errno from the back end's create_region(). */
DAT_RETURN region_error(int error);

/* libdat2 tells the provider this after dat_lmr_create(). */
DAT_RETURN lmr_share(DAT_LMR_HANDLE handle, struct file_place place);

/* For DAT 1.2, whose bind names its LMR only by the key. Leaves `found` alone if there is none. */
DAT_RETURN lmr_find(DAT_RMR_HANDLE rmr, DAT_LMR_CONTEXT key, DAT_LMR_HANDLE *found);
