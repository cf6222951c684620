/* What the kernel shows in /sys and /proc. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Reads the file that the pattern names, without its last newline. Returns `text`, which is empty on failure.
 */
__attribute__((format(printf, 3, 4))) char *sysfs_read(char *text, size_t size, const char *pattern, ...);

/* A container sees the host's RDMA devices in /sys, whether or not it was given their files in /dev. */
bool sysfs_may_open_device(const char *device);
