/* Configuration files, as people save them. */
#pragma once

#include <stddef.h>

#define BLANKS " \t\f\v"

/* Reads it whole, with room for one more byte, for free(). Returns an errno. No cancellation point. */
int text_file_read(const char *path, char **text, size_t *size);

/* For such an errno. */
const char *text_file_cause(int error);

/* Names what only looks like a blank or a quote, in a field that is not quoted. NULL if all is well. */
const char *text_field_fault(const char *field);

struct lines {
	char *next, *end;
	unsigned number; /* Of the last line, from 1. */
};

/* `text` must have room for one byte after its `size`. */
struct lines lines_of(char *text, size_t size);

/* Cuts the next line out in place, or returns NULL. `*cause` says what makes it unusable, or is NULL. */
char *lines_next(struct lines *lines, const char **cause);
