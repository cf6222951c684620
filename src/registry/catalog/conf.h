/* The syntax of dat.conf. No I/O and no allocation: fields are cut out of the caller's text, in place. */
#pragma once

#include "base/text_file.h"
#include "registry/catalog/entry.h"

enum conf_result { CONF_ENTRY, CONF_WRONG_LINE, CONF_END };

/*
 * Fills `entry`, whose strings point into the text, or sets `cause` to a constant string. Passes over
 * comments and the entries that programs cannot open: kernel and nondefault ones.
 */
enum conf_result conf_next(struct lines *lines, struct ia_entry *entry, const char **cause);
