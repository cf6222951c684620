#include "net/keepalive.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/param.h>

static bool set(int fd, int level, int name, uint32_t value)
{
	return setsockopt(fd, level, name, &value, sizeof value) == 0;
}

/* Many probes, so that loss does not end it. They stop early, as long timers run late by up to an eighth. */
bool keepalive_set(int fd, uint32_t timeout_ms)
{
	enum { LONGEST_S = 6 * INT16_MAX }; /* The kernel takes no longer idle time. */
	uint32_t seconds = MIN(MAX(timeout_ms, MIN_TIMEOUT_MS) / 1000, LONGEST_S);
	uint32_t idle = MAX(seconds / 6, 1), interval = MAX(seconds / 15, 1);
	uint32_t probes = MAX((seconds * 7 / 8 - idle) / interval, 1);
	return set(fd, IPPROTO_TCP, TCP_KEEPIDLE, idle) && set(fd, IPPROTO_TCP, TCP_KEEPINTVL, interval) &&
	       set(fd, IPPROTO_TCP, TCP_KEEPCNT, probes) && set(fd, SOL_SOCKET, SO_KEEPALIVE, true);
}
