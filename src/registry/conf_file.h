/* The process's dat.conf. */
#pragma once

#include "registry/entry.h"

const char *conf_file_path(void);

/*
 * In file order, and never changed. The first call reads the file and reports what is wrong with it. NULL
 * while memory or descriptors are too short for that.
 */
struct list *conf_file_entries(void);
