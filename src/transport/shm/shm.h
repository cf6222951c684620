/* Shared memory between processes of one user on one host. */
#pragma once

#include "core/transport.h"

extern const struct transport_ops shm_transport;
