#pragma once

#include <stddef.h>

struct import {
	const char *name;
	void *replacement;
};

/* Has the loaded libraries whose file's name matches call other functions. The rest of the process is left
 * alone. */
void imports_replace(const char *pattern, const struct import *imports, size_t count);
