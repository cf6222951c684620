#include "base/text_file.h"

#include "base/sync/cancel.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum { MAX_FILE_SIZE = 1 << 20 };

static int read_whole(int file, char *text, size_t *size)
{
	/* What these give depends on the moment, even if they do not block. */
	struct stat status;
	if ((fstat(file, &status) == 0 && S_ISFIFO(status.st_mode)) || isatty(file))
		return EAGAIN;
	*size = 0;
	for (ssize_t count; (count = read(file, text + *size, MAX_FILE_SIZE + 1 - *size));) {
		if (count < 0 && errno != EINTR)
			return errno;
		if (count > 0 && (*size += (size_t)count) > MAX_FILE_SIZE)
			return EFBIG;
	}
	bool utf16 = *size >= 2 && (memcmp(text, "\xff\xfe", 2) == 0 || memcmp(text, "\xfe\xff", 2) == 0);
	return utf16 ? EILSEQ : 0;
}

static int open_and_read(const char *path, char *text, size_t *size)
{
	int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	if (file < 0)
		return errno;
	int error = read_whole(file, text, size);
	close(file);
	return error;
}

int text_file_read(const char *path, char **text, size_t *size)
{
	struct cancellation cancellation = cancellation_forbid();
	*text = malloc(MAX_FILE_SIZE + 1);
	int error = *text ? open_and_read(path, *text, size) : ENOMEM;
	if (error) {
		free(*text);
		*text = NULL;
	}
	cancellation_restore(cancellation);
	return error;
}

const char *text_file_cause(int error)
{
	switch (error) {
	case EFBIG:
		return "it is larger than 1 MiB";
	case EILSEQ:
		return "it is in UTF-16; save it as UTF-8";
	case EAGAIN:
		return "it is a pipe or a device, which could block; save the text in a file";
	default:
		return strerror(error);
	}
}

const char *text_field_fault(const char *field)
{
	static const char *const quotes[] = {"\u201c", "\u201d", "\u201e", "\u2018", "\u2019", "'"};
	for (size_t i = 0; i < sizeof quotes / sizeof *quotes; i++)
		if (strncmp(field, quotes[i], strlen(quotes[i])) == 0)
			return "single or typographic quotes; use plain double ones (\")";
	return strstr(field, "\u00a0") ? "a no-break space; use a plain one" : NULL;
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
