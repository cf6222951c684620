/* The process's dat.conf. */
#pragma once

#include "registry/catalog/conf_path.h"
#include "registry/catalog/entry.h"

/*
 * In file order, and never changed. The first call reads the file and reports what is wrong with it. NULL
 * while memory or descriptors are too short for that.
 */
struct list *conf_file_entries(void);
