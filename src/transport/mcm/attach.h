/* How a client comes by its relay. */
#pragma once

#include "core/transport.h"
#include "relay/area/area.h"

struct attachment {
	struct area area;
	struct relay *own_relay; /* NULL if it is mpxyd's. */
};

/* Returns an errno, and logs its cause. Waits for the daemon until the timeout. */
int relay_attach(struct attachment *attachment, const char *parameters, uint64_t timeout_ns,
                 struct adapter *adapter);
void relay_detach(struct attachment *attachment);
