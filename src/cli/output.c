#include "cli/output.h"

#include <err.h>
#include <inttypes.h>
#include <locale.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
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

char *format(const char *pattern, ...)
{
	va_list arguments;
	va_start(arguments, pattern);
	char *text = format_list(pattern, arguments);
	va_end(arguments);
	return text;
}

char *format_list(const char *pattern, va_list arguments)
{
	char *text;
	return must_have(vasprintf(&text, pattern, arguments) < 0 ? NULL : text);
}

char *address_text(const union address *address)
{
	char text[INET6_ADDRSTRLEN];
	return address_format(address, text) ? format("%s", text) : NULL;
}

char *bytes_text(uint64_t bytes)
{
	if (bytes < 1024)
		return format("%" PRIu64 " B", bytes);
	int power = (63 - __builtin_clzll(bytes)) / 10;
	uint64_t unit = UINT64_C(1) << 10 * power;
	return format("%.*f %ciB", bytes % unit != 0, (double)bytes / (double)unit, " KMGTPE"[power]);
}

char *duration_text(double microseconds)
{
	if (microseconds < 1e3)
		return format("%.*f us", microseconds < 10, microseconds);
	return microseconds < 1e6 ? format("%.*f ms", microseconds < 1e4, microseconds / 1e3)
	                          : format("%.*f s", microseconds < 1e7, microseconds / 1e6);
}

char *status_text(DAT_RETURN status)
{
	const char *type, *subtype;
	(void)dat_strerror(status, &type, &subtype);
	return format("%s%s%s", type, *subtype ? ", " : "", subtype);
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

json_t *json_address(const union address *address)
{
	char text[INET6_ADDRSTRLEN];
	return json_text(address_format(address, text));
}

void json_group(json_t *groups, const char *key, json_t *value)
{
	if (!json_object_get(groups, key))
		json_object_set_new(groups, key, json_array());
	json_array_append_new(json_object_get(groups, key), value);
}

const char *text_at(const json_t *object, const char *key)
{
	const char *text = json_string_value(json_object_get(object, key));
	return text ? text : "";
}

json_int_t number_at(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

bool flag_at(const json_t *object, const char *key)
{
	return json_is_true(json_object_get(object, key));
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

bool is_screen(void)
{
	const char *terminal = secure_getenv("TERM");
	return terminal && strcmp(terminal, "dumb") != 0 && isatty(STDOUT_FILENO);
}

static bool has_colour(void)
{
	const char *refusal = secure_getenv("NO_COLOR");
	return !(refusal && *refusal) && is_screen();
}

void say(enum style style, const char *pattern, ...)
{
	static const char *const codes[] = {
		[BOLD] = "1", [FAINT] = "2", [GOOD] = "32", [DOUBTFUL] = "33", [BAD] = "1;31"};
	va_list arguments;
	va_start(arguments, pattern);
	OWNED_TEXT text = format_list(pattern, arguments);
	va_end(arguments);
	bool ends_line = *pattern && pattern[strlen(pattern) - 1] == '\n';
	if (ends_line)
		text[strlen(text) - 1] = '\0';
	char *safe = printable(text);
	if (style != PLAIN && has_colour())
		printf("\033[%sm%s\033[0m", codes[style], safe);
	else
		printf("%s", safe);
	free(safe);
	if (ends_line)
		putchar('\n');
}
