/* Posts of one small segment, by a thread that has its domain to itself. All else goes to the core's calls.
 */
#pragma once

#include "core/calls.h"

extern DAT_PROVIDER soft_ep_calls, soft_evd_calls;
