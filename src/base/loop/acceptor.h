/* A listening socket that the service loop answers. Everything here needs the loop's lock. */
#pragma once

#include "base/address.h"
#include "base/loop/loop.h"

struct acceptor {
	/* The owner sets this group, and zeroes the rest. */
	struct loop *loop;
	uint64_t qualifier; /* For messages. */
	/* Takes the descriptor, which does not block. `peer` means nothing on a Unix socket. */
	void (*accepted)(struct acceptor *acceptor, int fd, const union address *peer);
	/* Optional. Returns whether it could close a descriptor, as none is left. */
	bool (*make_room)(struct acceptor *acceptor);

	struct watch watch;
	struct timer resume;
	bool complained;
};

/* Takes the socket, even if it fails. For -1 it returns errno, as for its own failures. */
int acceptor_start(struct acceptor *acceptor, int socket);
void acceptor_stop(struct acceptor *acceptor);
