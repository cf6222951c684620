/* The daemon's two sockets: one for clients, and one that tells its owner how it is doing. */
#pragma once

#include "mpxyd/config.h"

#include <sys/un.h>

struct server {
	struct listening_socket {
		int socket;
		struct sockaddr_un name;
	} clients, status;
	int spare; /* Given up when descriptors run out, so that callers can still be refused. */
};

/* Those that return false have logged why. */
bool server_open(struct server *server, const struct config *config);
void server_close(struct server *server);

/* Closes a socket that a client could write to, and takes no more than a moment whatever it wrote. */
void server_hang_up(int socket);

/* Until `signals` is readable. */
void server_run(struct server *server, struct relay *relay, int signals);

/* Copies a running daemon's status to stdout. */
bool server_print_status(const struct config *config);
