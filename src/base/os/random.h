#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Up to 256 bytes that nobody can guess. Failure sets errno. It is no cancellation point. */
bool random_fill(void *bytes, size_t size);
