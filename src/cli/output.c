#include "cli/output.h"

#include <err.h>
#include <locale.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

enum { LAST_CODE_POINT = 0x10ffff };

void *must_have(void *allocated)
{
	if (!allocated)
		errx(EXIT_FAILURE, "out of memory");
	return allocated;
}

static void *allocate(size_t size)
{
	return must_have(malloc(size));
}

void output_start(void)
{
	(void)setlocale(LC_CTYPE, "C.UTF-8");
	json_set_alloc_funcs(allocate, free);
}

static char *escape(const char *text, bool controls_too)
{
	size_t left = strlen(text);
	char *copy = allocate(left * strlen("\\xNN") + 1), *end = copy;
	for (size_t length; left > 0; text += length, left -= length) {
		wchar_t character;
		length = mbrtowc(&character, text, left, &(mbstate_t){0});
		if (length <= left && character <= LAST_CODE_POINT &&
		    !(controls_too && iswcntrl((wint_t)character))) {
			end = mempcpy(end, text, length);
		} else {
			end += sprintf(end, "\\x%02x", (unsigned char)*text);
			length = 1;
		}
	}
	*end = '\0';
	return copy;
}

json_t *json_text(const char *text)
{
	if (!text)
		return json_null();
	char *valid = escape(text, false);
	json_t *string = json_string(valid);
	free(valid);
	return string;
}

void print_json(json_t *value)
{
	(void)json_dumpf(must_have(value), stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(10));
	putchar('\n');
	json_decref(value);
}

char *printable(const char *text)
{
	return escape(text, true);
}
