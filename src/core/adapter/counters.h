/* The counters extension, for IAs, endpoints and EVDs. `which` is one counter, or their count for all. */
#pragma once

#include "core/object/object.h"

DAT_RETURN counters_query(DAT_HANDLE handle, int which, DAT_UINT64 *values, bool reset);
DAT_RETURN counters_print(DAT_HANDLE handle, int which, bool reset);
