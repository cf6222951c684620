/* The adapters that need no dat.conf. */
#pragma once

#include "registry/catalog/entry.h"

/*
 * Appends them in the order of listing, as the machine is now. Given a `name`, it may leave out others.
 * False if memory ran out.
 */
bool builtin_append(struct list *entries, const char *name);
