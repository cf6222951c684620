/* iWARP over ordinary TCP sockets. Its parameters name a network as host_choose() takes it, or none. */
#pragma once

#include "soft/soft.h"

/* Authenticated and encrypted under the user's key. */
extern const struct soft_transport_ops private_transport;

/* As the RFCs have it, in plain text. */
extern const struct soft_transport_ops iwarp_transport;
