/* iWARP over ordinary TCP sockets. Its parameters are an interface's name, or nothing for all of them. */
#pragma once

#include "core/transport.h"

extern const struct transport_ops iwarp_transport;
