/*
 * The calls that a busy program makes, cut down to little more than their verbs. They serve only the
 * commonest case: a thread that has the domain to itself moves one segment, or finds one plain success. They
 * change nothing unless they can see it through, and leave all else, errors included, to the core's calls.
 *
 * They are reached only through the table of a live object of the right kind, so they need not check the
 * handle. Nor can it go stale: a thread that still has the lock's bias knows that no other has had it.
 */
#pragma once

#include "transport/verbs/qp/qp.h"

extern DAT_PROVIDER fast_ep_calls, fast_evd_calls;

/* Fills in the work requests that are kept. */
void fast_init(struct qp *qp);
