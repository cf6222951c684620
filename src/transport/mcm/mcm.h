/* The transport of libdaplomcm.so.2. Its parameters are empty, or name a device and port as in "mlx5_0 1". */
#pragma once

#include "soft/soft.h"

extern const struct soft_transport_ops mcm_transport;
