/* Within libdapple-crypto. */
#pragma once

#include <stddef.h>

/* realloc() for what dapple_secret_new() gave. */
void *secret_resize(void *secret, size_t size);
