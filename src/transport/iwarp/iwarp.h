/* iWARP over ordinary TCP sockets. Its parameters name a network as host_choose() takes it, or none. */
#pragma once

#include "soft/soft.h"

extern const struct soft_transport_ops iwarp_transport;
