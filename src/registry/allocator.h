/* Behind dapple_mem_alloc(). */
#pragma once

#include "base/mem/file_place.h"

#include <stdbool.h>

/* False unless all of this memory lies in one allocation that peers may map. */
bool allocator_locate(const void *start, uint64_t length, struct file_place *place);
