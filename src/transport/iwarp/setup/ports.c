#include "transport/iwarp/setup/ports.h"

#include "base/os/clock.h"
#include "base/os/fd.h"
#include "base/settings.h"

#include <netinet/in.h>
#include <sys/param.h>

enum {
	MOST_CHOICES = 64,
	STRIDE = 104729, /* A prime above any count, so no choice repeats. */
};

struct ports ports_read(bool may_choose)
{
	uint32_t first, last;
	if (!setting_ports(&first, &last))
		return (struct ports){.choices = 1};
	uint32_t count = last - first + 1;
	return (struct ports){first, count, may_choose ? MIN(count, MOST_CHOICES) : 1};
}

/* As the old cma provider has it, except that ports which only root may use are avoided too. */
uint16_t port_of_qualifier(uint64_t qualifier)
{
	bool is_port = qualifier >= IPPORT_RESERVED && qualifier <= UINT16_MAX;
	return (uint16_t)(is_port ? qualifier : 33534 + qualifier % 32001);
}

/* A port within the range is its own first choice. */
uint16_t ports_choice(const struct ports *ports, uint16_t usual_port, unsigned choice)
{
	if (!ports->count)
		return usual_port;
	uint32_t offset = usual_port + ports->count - ports->first % ports->count;
	return (uint16_t)(ports->first + (offset + choice * STRIDE) % ports->count);
}

/* For port 0 the kernel takes one of those that it gives to outgoing connections. */
static uint16_t try_port(uint16_t port)
{
	struct sockaddr_in at = {.sin_family = AF_INET, .sin_port = htons(port)};
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, IPPROTO_TCP);
	bool bound = fd >= 0 && bind(fd, (struct sockaddr *)&at, sizeof at) == 0 &&
	             getsockname(fd, (struct sockaddr *)&at, &(socklen_t){sizeof at}) == 0;
	fd_close(fd);
	return bound ? ntohs(at.sin_port) : 0;
}

uint16_t ports_suggest(const struct ports *ports)
{
	if (!ports->count)
		return try_port(0);
	uint16_t start = (uint16_t)(now_ns() / NS_PER_US), port = 0;
	for (unsigned i = 0; !port && i < MIN(ports->count, MOST_CHOICES); i++)
		port = try_port(ports_choice(ports, start, i));
	return port;
}
