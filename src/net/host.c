#include "net/host.h"

#include "base/hash.h"
#include "base/mem/dispose.h"
#include "base/number.h"
#include "base/os/fd.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

enum { PATH_SIZE = 64 };

/* /proc/thread-self needs Linux 3.17. */
static const char *thread_file(char path[static PATH_SIZE], const char *name)
{
	(void)snprintf(path, PATH_SIZE, "/proc/thread-self/%s", name);
	if (access(path, F_OK) != 0)
		(void)snprintf(path, PATH_SIZE, "/proc/self/%s", name);
	return path;
}

/* What a sandbox hides counts as absent. Only a shortage is an error. */
static int shortage(void)
{
	return is_shortage(errno) ? errno : 0;
}

int host_id(uint64_t *id)
{
	char boot[40] = "", path[PATH_SIZE];
	int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
	if (fd < 0 && shortage())
		return errno;
	bool known = fd >= 0 && read(fd, boot, sizeof boot) > 0;
	fd_close(fd);
	struct utsname names;
	uname(&names);
	struct stat network = {0};
	if (stat(thread_file(path, "ns/net"), &network) != 0 && shortage())
		return errno;
	*id = known ? hash_bytes(network.st_ino, boot, sizeof boot)
	            : hash_bytes(network.st_ino, names.nodename, strlen(names.nodename));
	return 0;
}

static bool is_guest_bridge(const char *label)
{
	static const char *const prefixes[] = {"docker", "br-", "virbr", "lxcbr", "lxdbr", "podman", "cni"};
	for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++)
		if (strncmp(label, prefixes[i], strlen(prefixes[i])) == 0)
			return true;
	return false;
}

static enum merit merit_of(const struct host_address *own, int flags)
{
	const union address *address = &own->address;
	bool ipv6 = address->any.sa_family == AF_INET6;
	if (!(flags & IFF_UP) || address_is_loopback(address))
		return MERIT_NONE;
	if (ipv6 && IN6_IS_ADDR_LINKLOCAL(&address->v6.sin6_addr))
		return MERIT_LINK_LOCAL_IPV6;
	if (is_guest_bridge(own->label))
		return MERIT_GUEST_BRIDGE;
	if (!(flags & IFF_RUNNING))
		return MERIT_UNPLUGGED;
	if (ipv6)
		return MERIT_IPV6;
	if (ntohl(address->v4.sin_addr.s_addr) >> 16 == (169 << 8 | 254))
		return MERIT_LINK_LOCAL;
	return own->prefix == 32 ? MERIT_NO_SUBNET : MERIT_IPV4;
}

/* A list that is being made. With no room, it only counts. */
struct survey {
	int socket; /* For the ioctls. */
	struct host *host;
	size_t room, seen;
	union address default_source;
};

static int add(struct survey *survey, struct host_address own)
{
	struct ifreq request = {0};
	memcpy(request.ifr_name, own.label, IF_NAMESIZE);
	if (ioctl(survey->socket, SIOCGIFFLAGS, &request) != 0)
		return shortage();
	own.chosen = true;
	own.merit = merit_of(&own, request.ifr_flags);
	if (own.merit > MERIT_NONE && own.merit != MERIT_LINK_LOCAL &&
	    address_equal(&own.address, &survey->default_source))
		own.merit = MERIT_DEFAULT_ROUTE;

	struct host_address *all = survey->host->addresses;
	size_t place = survey->host->count++;
	for (; place && all[place - 1].merit < own.merit; place--)
		all[place] = all[place - 1];
	all[place] = own;
	return 0;
}

/* Connecting a UDP socket only looks up the route. No other leads to RFC 7600's dummy address. */
static int find_default_source(struct survey *survey)
{
	struct sockaddr_in nowhere = {.sin_family = AF_INET, .sin_addr = {htonl(0xC0000008)}};
	bool found =
		connect(survey->socket, (struct sockaddr *)&nowhere, sizeof nowhere) == 0 &&
		getsockname(survey->socket, &survey->default_source.any, &(socklen_t){sizeof nowhere}) == 0;
	return found ? 0 : shortage();
}

static int add_ipv4(struct survey *survey, struct ifconf list)
{
	if (ioctl(survey->socket, SIOCGIFCONF, &list) != 0)
		return shortage();
	size_t count = (size_t)list.ifc_len / sizeof *list.ifc_req;
	int error = count > 1 ? find_default_source(survey) : 0;
	for (struct ifreq *request = list.ifc_req; !error && request < list.ifc_req + count; request++) {
		struct host_address own = {0};
		memcpy(own.label, request->ifr_name, IF_NAMESIZE - 1);
		memcpy(&own.address.v4, &request->ifr_addr, sizeof own.address.v4);
		/* The address in the request says which of the interface's is meant. */
		if (ioctl(survey->socket, SIOCGIFNETMASK, request) != 0) {
			error = shortage();
			continue;
		}
		struct sockaddr_in mask;
		memcpy(&mask, &request->ifr_netmask, sizeof mask);
		own.prefix = (unsigned)__builtin_popcount(mask.sin_addr.s_addr);
		error = add(survey, own);
	}
	return error;
}

/* A line is the address, the interface's index, the prefix, the scope and flags in hex, and then a name. */
static int take_ipv6(struct survey *survey, char *line)
{
	struct host_address own = {.address.v6.sin6_family = AF_INET6};
	struct in6_addr *address = &own.address.v6.sin6_addr;
	char digits[33];
	int length = 0;
	if (survey->seen++ >= survey->room || sscanf(line, "%32s%n", digits, &length) != 1 || length != 32)
		return 0;
	for (size_t i = 4; i--;) {
		address->s6_addr32[i] = htonl((uint32_t)strtoul(digits + 8 * i, NULL, 16));
		digits[8 * i] = '\0';
	}
	uint32_t index = (uint32_t)strtoul(line + length, &line, 16);
	own.prefix = (unsigned)strtoul(line, &line, 16);
	if (IN6_IS_ADDR_LINKLOCAL(address))
		own.address.v6.sin6_scope_id = index;
	return sscanf(line, "%*s %*s %15s", own.label) == 1 ? add(survey, own) : 0;
}

static int add_ipv6(struct survey *survey)
{
	char path[PATH_SIZE], text[2048];
	int fd = open(thread_file(path, "net/if_inet6"), O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return shortage();
	int error = 0;
	size_t size = 0;
	for (ssize_t more; !error && (more = read(fd, text + size, sizeof text - 1 - size)) > 0;) {
		text[size + (size_t)more] = '\0';
		char *line = text;
		for (char *end; !error && (end = strchr(line, '\n')); line = end + 1) {
			*end = '\0';
			error = take_ipv6(survey, line);
		}
		size = strlen(line);
		memmove(text, line, size);
	}
	fd_close(fd);
	return error;
}

/* The kernel's list of IPv4 addresses goes into the end of the host's own block. */
static int survey_addresses(struct survey *survey)
{
	struct ifconf list = {0};
	int error = ioctl(survey->socket, SIOCGIFCONF, &list) == 0 ? 0 : shortage();
	if (error || (error = add_ipv6(survey)))
		return error;
	size_t most = survey->seen + (size_t)list.ifc_len / sizeof *list.ifc_req;
	size_t size = sizeof(struct host) + most * sizeof(struct host_address);
	survey->host = calloc(1, size + (size_t)list.ifc_len);
	if (!survey->host)
		return ENOMEM;
	list.ifc_buf = (char *)survey->host + size;
	survey->room = survey->seen;
	survey->seen = 0;
	return add_ipv4(survey, list) ?: add_ipv6(survey);
}

struct host *host_read(void)
{
	uint64_t id = 0;
	errno = host_id(&id);
	if (errno)
		return NULL;
	struct survey survey = {.socket = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
	int error = survey.socket < 0 && shortage() ? errno : survey_addresses(&survey);
	fd_close(survey.socket);
	if (error || !survey.host) {
		dispose(survey.host);
		errno = error;
		return NULL;
	}
	survey.host->id = id;
	return survey.host;
}

static bool parse_subnet(const char *text, struct host_address *subnet)
{
	char address[INET6_ADDRSTRLEN];
	const char *slash = strchrnul(text, '/');
	if (snprintf(address, sizeof address, "%.*s", (int)(slash - text), text) >= (int)sizeof address)
		return false;
	if (inet_pton(AF_INET, address, &subnet->address.v4.sin_addr) == 1)
		subnet->address.any.sa_family = AF_INET;
	else if (inet_pton(AF_INET6, address, &subnet->address.v6.sin6_addr) == 1)
		subnet->address.any.sa_family = AF_INET6;
	else
		return false;
	subnet->prefix = address_bits(&subnet->address);
	return !*slash || number_parse(slash + 1, 10, 0, subnet->prefix, &subnet->prefix);
}

/* An interface's name covers its aliases. */
static bool has_label(const struct host_address *own, const char *name)
{
	size_t length = strlen(name);
	return strncmp(own->label, name, length) == 0 && (!own->label[length] || own->label[length] == ':');
}

const struct host_address *host_choose(struct host *host, const char *network)
{
	struct host_address subnet = {0}, *best = NULL;
	bool is_subnet = parse_subnet(network, &subnet);
	for (struct host_address *own = host->addresses; own < host->addresses + host->count; own++) {
		own->chosen = is_subnet ? in_network_of(&subnet, &own->address) : has_label(own, network);
		if (own->chosen && !best)
			best = own;
	}
	return best;
}

bool host_has(const struct host *host, const union address *address)
{
	host_for_each (own, host)
		if (address_equal(&own->address, address))
			return true;
	return address_is_loopback(address);
}
