/* Opening and closing the device, and the events that it raises. */
#pragma once

#include "transport/verbs/qp/device.h"

/* The manager opens the port between these two. If anything fails, it closes as below. */
void verbs_init(struct verbs *verbs, const struct manager_ops *manager);
int verbs_start(struct verbs *verbs, struct adapter *adapter);

/* For one of rdma-core's channels, which it also keeps from blocking. Gives 0 or an errno. */
int verbs_watch(struct verbs *verbs, struct watch *watch, int fd, void (*ready)(struct watch *, uint32_t));

/* The device has failed or is being removed: tells the program, once, and breaks every connection. [IA] */
void verbs_fail(struct verbs *verbs);

/* The first retires all queue pairs. The manager ends what is its own between the two. [steps out] */
void verbs_stop(struct verbs *verbs);
void verbs_close(struct verbs *verbs);
