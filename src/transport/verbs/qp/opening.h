/* Gives a connection its queue pair. Functions returning int give 0 or an errno. */
#pragma once

#include "transport/verbs/qp/qp.h"

/* Notes what the endpoint needs, and takes its spare queue pair if it has one. [both] */
void qp_claim(struct qp *qp, struct ep *ep);

/*
 * Then makes what is missing, and posts the endpoint's receives. Logs a failure, but not ECANCELED, which
 * means that it was released. Call it in any case, from a deferred step. [steps out]
 */
int qp_open(struct qp *qp);

/* Makes the queue pair of a spare. [steps out] */
int qp_open_spare(struct qp *spare, const struct ep *ep);
