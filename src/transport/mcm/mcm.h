/* The transport of libdaplomcm.so.2. Its parameters are empty, or name a device and port as in "mlx5_0 1". */
#pragma once

#include "core/transport.h"

extern const struct transport_ops mcm_transport;
