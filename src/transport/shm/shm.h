/* Shared memory between processes of one user on one host. */
#pragma once

#include "soft/soft.h"

extern const struct soft_transport_ops shm_transport;
