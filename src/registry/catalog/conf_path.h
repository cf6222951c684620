/* Which file is the process's dat.conf. The dapple command needs to know too. */
#pragma once

#include "base/settings.h"

#include <errno.h>
#include <unistd.h>

#define RED_HATS_CONF_FILE "/etc/rdma/dat.conf"
#define RED_HATS_DAT_1_2_FILE                                                                                \
	"/etc/rdma/compat-dapl/dat.conf" /* Read as well, unless DAT_OVERRIDE is set.                        \
	                                  */

static inline bool is_absent(const char *path)
{
	return access(path, F_OK) != 0 && (errno == ENOENT || errno == ENOTDIR);
}

/* It need not exist. */
static inline const char *conf_file_path(void)
{
	const char *given = setting_text(SETTING_OVERRIDE);
	const char *usual = "/etc/dat.conf", *red_hats = RED_HATS_CONF_FILE;
	if (given)
		return given;
	return is_absent(usual) && !is_absent(red_hats) ? red_hats : usual;
}
