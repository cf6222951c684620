/* The calls that a busy program makes, cut down to little more than their verbs. See core/fast_path.h. */
#pragma once

#include "transport/verbs/qp/qp.h"

extern DAT_PROVIDER fast_ep_calls, fast_evd_calls;

/* Fills in the work requests that are kept. */
void fast_init(struct qp *qp);
