#include "transport/verbs/cm/host.h"

#include "base/mem/dispose.h"
#include "net/host.h"

#include <string.h>

enum rank { UNFIT, LOOPBACK, SECOND_BEST, FIT };

static enum rank rank_of(const struct host_address *own, const char *wanted)
{
	if (own->address.any.sa_family != AF_INET)
		return UNFIT;
	if (wanted)
		return strcmp(own->label, wanted) == 0 ? FIT : UNFIT;
	if (own->merit == MERIT_NONE)
		return address_is_loopback(&own->address) ? LOOPBACK : UNFIT;
	return strncmp(own->label, "ib", 2) == 0 || own->merit <= MERIT_LINK_LOCAL ? SECOND_BEST : FIT;
}

bool host_interface_address(const char *name, struct sockaddr_in *address)
{
	struct host *host = host_read();
	if (!host)
		return false;
	enum rank best = UNFIT;
	host_for_each (own, host) {
		enum rank rank = rank_of(own, name);
		if (rank > best) {
			best = rank;
			*address = own->address.v4;
		}
	}
	dispose(host);
	return best != UNFIT;
}

struct sockaddr_in host_default_address(void)
{
	struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
	host_interface_address(NULL, &address);
	return address;
}
