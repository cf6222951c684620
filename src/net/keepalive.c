#include "net/keepalive.h"

#include "base/os/fd.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/param.h>

/* Many probes, so that loss does not end it. They stop early, as long timers run late by up to an eighth. */
bool keepalive_set(int fd, uint32_t timeout_ms)
{
	enum { LONGEST_S = 6 * INT16_MAX }; /* The kernel takes no longer idle time. */
	uint32_t seconds = MIN(MAX(timeout_ms, MIN_TIMEOUT_MS) / 1000, LONGEST_S);
	uint32_t idle = MAX(seconds / 6, 1), interval = MAX(seconds / 15, 1);
	uint32_t probes = MAX((seconds * 7 / 8 - idle) / interval, 1);
	return socket_set(fd, IPPROTO_TCP, TCP_KEEPIDLE, idle) &&
	       socket_set(fd, IPPROTO_TCP, TCP_KEEPINTVL, interval) &&
	       socket_set(fd, IPPROTO_TCP, TCP_KEEPCNT, probes) &&
	       socket_set(fd, SOL_SOCKET, SO_KEEPALIVE, true);
}
