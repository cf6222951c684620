#include "transport/verbs/port/removal.h"

#include "base/os/fd.h"

#include <linux/netlink.h>
#include <string.h>
#include <sys/socket.h>

enum { KERNEL_GROUP = 1 };

int removal_listen(void)
{
	int fd =
		fd_own(socket(AF_NETLINK, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_KOBJECT_UEVENT));
	struct sockaddr_nl group = {.nl_family = AF_NETLINK, .nl_groups = KERNEL_GROUP};
	if (fd < 0 || bind(fd, (struct sockaddr *)&group, sizeof group) == 0)
		return fd;
	fd_close(fd);
	return -1;
}

/* Its first string is as in "remove@/devices/virtual/infiniband_verbs/uverbs0". */
bool removal_is_announced(int fd, const struct ibv_device *device)
{
	static const char action[] = "remove@";
	char text[IBV_SYSFS_PATH_MAX] = "";
	struct sockaddr_nl sender = {0};
	if (recvfrom(fd, text, sizeof text - 1, 0, (struct sockaddr *)&sender, &(socklen_t){sizeof sender}) <
	            0 ||
	    sender.nl_pid != 0)
		return false;
	return strncmp(text, action, strlen(action)) == 0 && strcmp(basename(text), device->dev_name) == 0;
}
