#include "loopback.h"

#include "fuzz.h"
#include "program.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <unistd.h>

static int open_socket(int type)
{
	int fd = socket(AF_INET, type | SOCK_NONBLOCK, 0);
	REQUIRE(fd >= 0);
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){type == SOCK_STREAM}, sizeof(int));
	return fd;
}

int loopback_bind(int type, uint16_t *port)
{
	int fd = open_socket(type);
	union address address = loopback_address(0);
	REQUIRE(bind(fd, &address.any, sizeof address.v4) == 0 &&
	        (type != SOCK_STREAM || listen(fd, 64) == 0));
	REQUIRE(getsockname(fd, &address.any, &(socklen_t){sizeof address}) == 0);
	*port = ntohs(address.v4.sin_port);
	return fd;
}

int loopback_connect(int type, uint16_t port)
{
	int fd = open_socket(type);
	union address address = loopback_address(port);
	REQUIRE(connect(fd, &address.any, sizeof address.v4) == 0 || errno == EINPROGRESS);
	return fd;
}

int loopback_accept(int listener)
{
	return listener < 0 ? -1 : accept4(listener, NULL, NULL, SOCK_NONBLOCK);
}

void hang_up(int *fd)
{
	if (*fd < 0)
		return;
	setsockopt(*fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = true}, sizeof(struct linger));
	close(*fd);
	*fd = -1;
}
