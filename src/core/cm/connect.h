/* The calls that connect and disconnect an endpoint. */
#pragma once

#include "core/transport.h"

/* Checks and copies what the program passed. `number` is the position of `size` among its arguments. */
DAT_RETURN private_data_take(struct private_data *data, int32_t limit, DAT_COUNT size, const void *bytes,
                             unsigned number);

/* dp_ep_connect(), for a call whose arguments from the timeout on come one place earlier. With no lock. */
DAT_RETURN connect_with_implied_qualifier(DAT_EP_HANDLE handle, DAT_IA_ADDRESS_PTR address,
                                          DAT_CONN_QUAL qualifier, DAT_TIMEOUT timeout, DAT_COUNT size,
                                          DAT_PVOID bytes, DAT_QOS qos);
