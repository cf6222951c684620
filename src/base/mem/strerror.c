/*
 * Stands in for libc's, within Dapple only. Causes are logged under locks, and glibc's calls free() as it
 * looks for a translation: see dispose.h.
 */
#include "base/os/system.h"

#include <string.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's names are reserved. */
__attribute__((visibility("hidden"), used)) char *strerror(int error)
{
	const char *text = strerrordesc_np(error);
	return (char *)(text ? text : "Unknown error");
}
