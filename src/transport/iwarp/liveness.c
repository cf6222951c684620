#include "transport/iwarp/liveness.h"

#include "base/os/clock.h"
#include "base/os/fd.h"
#include "base/os/tcp_state.h"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/param.h>

enum { CHECKS_PER_TIMEOUT = 16 };

bool liveness_prepare(int fd, uint32_t timeout_ms)
{
	return keepalive_set(fd, timeout_ms) && socket_set(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, timeout_ms);
}

void liveness_open(int fd, uint32_t prepared_ms, uint32_t timeout_ms)
{
	socket_set(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, 0);
	if (timeout_ms != prepared_ms)
		keepalive_set(fd, timeout_ms);
}

static uint64_t period_ns(uint32_t timeout_ms)
{
	return MAX(timeout_ms, MIN_TIMEOUT_MS) * NS_PER_MS / CHECKS_PER_TIMEOUT;
}

uint64_t liveness_plan(struct liveness *liveness, uint32_t timeout_ms)
{
	liveness->due_ns = now_ns() + period_ns(timeout_ms);
	return liveness->due_ns;
}

int unconfirmed_bytes(int fd)
{
	int bytes = 0;
	ioctl(fd, SIOCOUTQ, &bytes);
	return bytes;
}

enum verdict liveness_check(struct liveness *liveness, int fd, uint32_t timeout_ms, bool peer_probes)
{
	struct tcp_state state;
	if (!unconfirmed_bytes(fd) || !tcp_state_read(fd, &state))
		return PEER_IDLE;

	uint64_t now = now_ns(), period = period_ns(timeout_ms);
	uint64_t quiet_ns = MIN(state.info.tcpi_last_ack_recv, state.info.tcpi_last_data_recv) * NS_PER_MS;
	liveness->heard_ns = MAX(liveness->heard_ns, now - MIN(quiet_ns, now));

	/* Probes of a full window grow minutes apart. Between them, only the peer's own probes show life. */
	bool probed_by_peer = liveness->segments && state.segments_in != liveness->segments;
	bool nothing_asked = !(peer_probes && state.counts_segments) && !state.info.tcpi_unacked &&
	                     !state.info.tcpi_probes;
	bool we_were_stopped = now > liveness->due_ns + 4 * period;
	if (probed_by_peer || nothing_asked || we_were_stopped)
		liveness->heard_ns = MAX(liveness->heard_ns, now - period);
	liveness->segments = state.segments_in;
	return now - liveness->heard_ns >= (CHECKS_PER_TIMEOUT - 1) * period ? PEER_SILENT : PEER_BUSY;
}
