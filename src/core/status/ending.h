/* Says why a connection has ended: to `dapple status`, and in DAPPLE_LOG_DIR. */
#pragma once

#include "core/status/table.h"

/* `detail` is the transport's own account, or empty. */
void status_tell_ending(struct status *status, const struct status_record *endpoint,
                        enum ending_reason reason, DAT_DTO_COMPLETION_STATUS dto_status, const char *detail);
