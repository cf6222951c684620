/* A mock's sockets. They never block, and reach only ports that this process holds. */
#pragma once

#include <stdint.h>

/* Each gives a descriptor. The first listens, if it is a stream socket. */
int loopback_bind(int type, uint16_t *port);
int loopback_connect(int type, uint16_t port);

/* -1 if nobody is calling. */
int loopback_accept(int listener);

/* With a reset, which leaves no port in TIME_WAIT. Harmless for -1, which it leaves in `*fd`. */
void hang_up(int *fd);
