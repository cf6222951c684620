/* mpxyd.conf. docs/mpxyd.md describes every key. */
#pragma once

#include "relay/relay.h"

#include <limits.h>
#include <sys/types.h>

#define DEFAULT_CONFIG_PATH "/etc/mpxyd.conf"
#define STATUS_SUFFIX ".status" /* To the socket's path. */

/* An empty text stands for a default that depends on other things. */
struct config {
	char socket_path[PATH_MAX], lock_file[PATH_MAX], log_file[PATH_MAX], adapter[PATH_MAX],
		key_file[PATH_MAX];
	gid_t socket_group;
	uint32_t socket_mode, backlog;
	uint32_t affinity, first_core;
	uint32_t pool_mb, tx_depth, rx_depth;
	struct relay_config relay;
};

/*
 * `path` is NULL for the default file, which may be absent. Keys that are the adapter's business are put in
 * the environment. Reports each wrong line, and returns false if there was one.
 */
bool config_read(const char *path, struct config *config);

/* The same for the file's text, which it cuts up, and which must have room for one more byte. */
bool config_parse(const char *path, char *text, size_t size, struct config *config);
