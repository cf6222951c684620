/* Bare TCP, to compare with. A failure ends the program. */
#pragma once

#include <err.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>

static inline void send_all(int socket, const void *bytes, size_t size)
{
	if (send(socket, bytes, size, 0) != (ssize_t)size)
		err(EXIT_FAILURE, "send");
}

/* With MSG_DONTWAIT, it spins. */
static inline void receive_all(int socket, void *bytes, size_t size, int flags)
{
	for (size_t done = 0; done < size;) {
		ssize_t got = recv(socket, (char *)bytes + done, size - done, flags);
		if (got > 0)
			done += (size_t)got;
		else if (got == 0 || errno != EAGAIN)
			errx(EXIT_FAILURE, "the socket's other end is gone");
	}
}
