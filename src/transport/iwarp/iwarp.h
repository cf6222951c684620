/* iWARP over ordinary TCP sockets. Its parameters name a network as host_choose() takes it, or none. */
#pragma once

#include "core/transport.h"

extern const struct transport_ops iwarp_transport;
