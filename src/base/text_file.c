#include "base/text_file.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum { MAX_FILE_SIZE = 1 << 20 };

static int read_stream(FILE *file, char *text, size_t *size)
{
	*size = fread(text, 1, MAX_FILE_SIZE + 1, file);
	if (ferror(file))
		return errno;
	if (*size > MAX_FILE_SIZE)
		return EFBIG;
	return *size >= 2 && (memcmp(text, "\xff\xfe", 2) == 0 || memcmp(text, "\xfe\xff", 2) == 0) ? EILSEQ
	                                                                                            : 0;
}

int text_file_read(const char *path, char **text, size_t *size)
{
	*text = NULL;
	FILE *file = fopen(path, "rce"); /* No cancellation point, and closed on exec. */
	if (!file)
		return errno;
	char *bytes = malloc(MAX_FILE_SIZE + 1);
	int error = bytes ? read_stream(file, bytes, size) : ENOMEM;
	(void)fclose(file);
	if (error)
		free(bytes);
	else
		*text = bytes;
	return error;
}

struct lines lines_of(char *text, size_t size)
{
	return (struct lines){.next = text, .end = text + size};
}

/* LF, CRLF and CR all end a line. */
char *lines_next(struct lines *lines, const char **cause)
{
	char *line = lines->next, *end = line;
	if (line >= lines->end)
		return NULL;
	while (end < lines->end && *end != '\n' && *end != '\r')
		end++;
	lines->next = end + (end + 1 < lines->end && end[0] == '\r' && end[1] == '\n' ? 2 : 1);
	lines->number++;
	*end = '\0';
	*cause = line + strlen(line) == end ? NULL : "a NUL byte; save the file as plain text in UTF-8";
	/* Files that were joined have a mark in the middle too. */
	size_t mark = strlen(BYTE_ORDER_MARK);
	return strncmp(line, BYTE_ORDER_MARK, mark) == 0 ? line + mark : line;
}
