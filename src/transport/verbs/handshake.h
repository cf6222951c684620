/* What scm and ucm put into a request and a reply, and make of them. Each gives 0 or an errno. [both] */
#pragma once

#include "transport/verbs/link.h"

/* The active side. */
int handshake_request(struct link *link, const struct conn_request *request, struct cm_message *message);
int handshake_complete(struct link *link, const struct cm_message *reply);

/* The passive side. */
int handshake_reply(struct link *link, const struct cm_message *request, const struct private_data *data,
                    struct cm_message *reply);

struct private_data handshake_data(const struct cm_message *message);
