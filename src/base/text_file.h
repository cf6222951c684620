/* Configuration files, as people save them. */
#pragma once

#include <stddef.h>

/*
 * Reads it whole, with room for one more byte, for free(). Returns an errno: EFBIG past 1 MiB, and EILSEQ
 * for UTF-16. No cancellation point.
 */
int text_file_read(const char *path, char **text, size_t *size);

struct lines {
	char *next, *end;
	unsigned number; /* Of the last line, from 1. */
};

/* `text` must have room for one byte after its `size`. */
struct lines lines_of(char *text, size_t size);

/* Cuts the next line out in place, or returns NULL. `*cause` says what makes it unusable, or is NULL. */
char *lines_next(struct lines *lines, const char **cause);
