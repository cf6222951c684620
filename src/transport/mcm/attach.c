#include "transport/mcm/attach.h"

#include "base/log.h"
#include "base/mem/share.h"
#include "base/os/fd.h"
#include "base/os/sysfs.h"
#include "base/settings.h"
#include "relay/relay.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/un.h>
#include <unistd.h>

/* The pool fits under the usual limit on locked memory, 8 MiB. */
static const struct relay_config direct_config = {
	.geometry = {.channels = BITMAP_BITS,
                     .depth = 64,
                     .segments = 32,
                     .segment_bytes = 64 * 1024,
                     .inline_threshold = MAX_INLINE},
	.max_clients = 1,
	.max_clients_per_user = 1,
	.max_connections_per_user = BITMAP_BITS,
	.any_user = 1, /* Anyone with a device can claim to be any user. */
	.max_transfers = MAX_TRANSFERS,
	.events_per_turn = 64,
	.hang_up = fd_close,
};

static int start_own_relay(struct attachment *attachment, const char *device, unsigned long port)
{
	char adapter[128];
	(void)snprintf(adapter, sizeof adapter, "dapple-ucm-%s-%lu", device, port);
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
		return errno;
	int error = relay_start(adapter, &direct_config, &attachment->own_relay);
	if (error) {
		close(ends[0]);
		close(ends[1]);
		return error;
	}
	attachment->area.socket = fd_own(ends[0]);
	relay_admit(attachment->own_relay, fd_own(ends[1]));
	return 0;
}

/* Bounds the next call that blocks. Afterwards, every use of the socket says MSG_DONTWAIT. */
static bool wait_no_longer(int socket, int option, uint64_t deadline_ns)
{
	uint64_t now = now_ns();
	struct timespec left = timespec_of(deadline_ns - now + NS_PER_US);
	errno = EAGAIN;
	return now < deadline_ns &&
	       setsockopt(socket, SOL_SOCKET, option, &(struct timeval){left.tv_sec, left.tv_nsec / 1000},
	                  sizeof(struct timeval)) == 0;
}

static int call_daemon(struct area *area, const char *path, uint64_t deadline_ns)
{
	struct sockaddr_un name = {.sun_family = AF_UNIX};
	if (!memccpy(name.sun_path, path, '\0', sizeof name.sun_path))
		return ENAMETOOLONG;
	area->socket = fd_own(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
	if (area->socket < 0)
		return errno;
	while (wait_no_longer(area->socket, SO_SNDTIMEO, deadline_ns)) {
		if (connect(area->socket, (struct sockaddr *)&name, sizeof name) == 0)
			return 0;
		if (errno != EINTR)
			break;
	}
	return errno;
}

static int check_welcome(const struct welcome *welcome, ssize_t size)
{
	if (size == 0)
		return ECONNRESET;
	if (size != sizeof *welcome || welcome->version != MCM_VERSION)
		return EPROTO;
	if (welcome->refusal == REFUSAL_TOO_MANY_OF_USER)
		return EDQUOT;
	if (welcome->refusal)
		return welcome->refusal == REFUSAL_TOO_MANY_CLIENTS ? EUSERS : ENOBUFS;
	return geometry_valid(&welcome->geometry) ? 0 : EPROTO;
}

static int take_welcome(struct area *area, uint64_t deadline_ns, struct adapter *adapter)
{
	struct welcome welcome;
	ssize_t size = -1;
	int memory = -1;
	while (wait_no_longer(area->socket, SO_RCVTIMEO, deadline_ns) &&
	       (size = share_receive(area->socket, &welcome, sizeof welcome, MSG_TRUNC, &memory)) < 0 &&
	       errno == EINTR)
		;
	if (size < 0)
		return errno;
	int error = check_welcome(&welcome, size);
	if (!error) {
		area->geometry = welcome.geometry;
		area->header = share_map(memory, area_bytes(&area->geometry));
		error = area->header ? 0 : errno;
		address_copy(&adapter->address, &welcome.address.any);
		adapter->ip_addresses =
			adapter->address.any.sa_family == AF_INET; /* ucm's looks like IPv6. */
		(void)snprintf(adapter->device_name, sizeof adapter->device_name, "%.63s", welcome.adapter);
	}
	if (memory >= 0)
		close(memory);
	return error;
}

static const char *explain(int error)
{
	switch (error) {
	case ENOENT:
	case ECONNREFUSED:
		return "it is not running; start it, or set DAPPLE_MPXYD_SOCKET";
	case EACCES:
		return "this user may not connect; see socket_group and socket_mode in mpxyd.conf";
	case EAGAIN:
		return "it does not answer";
	case EUSERS:
		return "it has as many clients as max_clients in mpxyd.conf allows";
	case EDQUOT:
		return "this user has as many clients as max_clients_per_user in mpxyd.conf allows";
	case ENOBUFS:
		return "it is out of resources; see its log";
	case EPROTO:
		return "it speaks another protocol; run the same Dapple in both";
	default:
		return strerror(error);
	}
}

int relay_attach(struct attachment *attachment, const char *parameters, uint64_t timeout_ns,
                 struct adapter *adapter)
{
	char device[64] = "", *end = NULL;
	int length = 0;
	unsigned long port = 0;
	if (sscanf(parameters, "%63s%n", device, &length) == 1)
		port = strtoul(parameters + length, &end, 0);
	if (end && (!port || end[strspn(end, " \t")])) {
		log_error("\"%s\" names no device and port; write them as in \"mlx5_0 1\"", parameters);
		return EINVAL;
	}
	const char *path = setting_text(SETTING_MPXYD_SOCKET);
	if (!path)
		path = DEFAULT_SOCKET_PATH;
	uint64_t deadline = now_ns() + timeout_ns;

	*attachment = (struct attachment){.area = {.side = CLIENT, .socket = -1}};
	bool direct = *device && !setting_number(SETTING_MCM_ALWAYS_PROXY) && sysfs_may_open_device(device) &&
	              start_own_relay(attachment, device, port) == 0;
	int error = direct ? 0 : call_daemon(&attachment->area, path, deadline);
	if (!error)
		error = take_welcome(&attachment->area, deadline, adapter);
	if (!error) {
		adapter->proxied = !direct;
		adapter->old_provider = "MCM";
		return 0;
	}
	if (direct)
		log_error("cannot use %s: %s", device, strerror(error));
	else
		log_error("cannot use mpxyd at %s: %s", path, explain(error));
	relay_detach(attachment);
	bool absent = error == ENOENT || error == ECONNREFUSED || error == EACCES || error == EPROTO;
	return absent ? ENODEV : error;
}

void relay_detach(struct attachment *attachment)
{
	struct area *area = &attachment->area;
	fd_close(area->socket);
	if (area->header)
		munmap(area->header, area_bytes(&area->geometry));
	if (attachment->own_relay)
		relay_stop(attachment->own_relay);
}
