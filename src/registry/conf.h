/* The syntax of dat.conf. No I/O and no allocation: fields are cut out of the caller's text, in place. */
#pragma once

#include "registry/entry.h"

struct conf_parser {
	char *next, *end;
	unsigned line; /* Of the last result, from 1. */
};

enum conf_result { CONF_ENTRY, CONF_WRONG_LINE, CONF_END };

/* `text` must have room for one byte after its `size`. */
struct conf_parser conf_start(char *text, size_t size);

/*
 * Fills `entry`, whose strings point into the text, or sets `cause` to a constant string. Passes over
 * comments and the entries that programs cannot open: kernel and nondefault ones.
 */
enum conf_result conf_next(struct conf_parser *parser, struct ia_entry *entry, const char **cause);
