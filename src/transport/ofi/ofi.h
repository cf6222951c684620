/* Transfers through libfabric, on connections that private TCP makes. Parameters: "PROVIDER [DOMAIN]". */
#pragma once

#include "soft/soft.h"

extern const struct soft_transport_ops ofi_transport;

/* Whether the parameters name one of libfabric's providers that need no hardware. */
bool ofi_is_for_tests(const char *parameters);
