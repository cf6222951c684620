/* What the kernel tells of a TCP connection, which grows with its version. */
#pragma once

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct tcp_state {
	struct tcp_info info;
	bool counts_segments; /* From Linux 4.2 on. */
	uint32_t segments_in;
};

static inline bool tcp_state_read(int socket, struct tcp_state *state)
{
	enum { SEGMENTS_IN_OFFSET = 140 }; /* Of tcpi_segs_in, which glibc's structure may end before. */
	union {
		struct tcp_info info;
		uint32_t words[SEGMENTS_IN_OFFSET / sizeof(uint32_t) + 1];
	} answer = {.words = {0}};
	socklen_t size = sizeof answer.words;
	if (getsockopt(socket, IPPROTO_TCP, TCP_INFO, &answer, &size) != 0)
		return false;
	*state = (struct tcp_state){answer.info, size == sizeof answer.words,
	                            answer.words[SEGMENTS_IN_OFFSET / sizeof(uint32_t)]};
	return true;
}

/*
 * Older kernels leave a connect out of TCP_USER_TIMEOUT, and only count its tries, which double from a second
 * apart. This allows the fewest that outlast the timeout.
 */
static inline bool tcp_limit_connect(int socket, uint32_t timeout_ms)
{
	enum { LONGEST_PAUSE_S = 120, MOST_RETRIES = 127 };
	int retries = 1;
	for (uint32_t pause_s = 2, total_s = 3; total_s * 1000 < timeout_ms && retries < MOST_RETRIES;
	     retries++) {
		pause_s = pause_s * 2 < LONGEST_PAUSE_S ? pause_s * 2 : LONGEST_PAUSE_S;
		total_s += pause_s;
	}
	return setsockopt(socket, IPPROTO_TCP, TCP_SYNCNT, &retries, sizeof retries) == 0;
}
