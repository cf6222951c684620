/* What the subcommands share in printing: other people's text, JSON and colour. */
#pragma once

#include "base/address.h"

#include <dat2/udat.h>
#include <jansson.h>
#include <stdint.h>
#include <stdlib.h>

/* Ends the program if an allocation gave NULL. */
void *must_have(void *allocated) __attribute__((returns_nonnull));

static inline void free_text(char **text)
{
	free(*text);
}

/* The type of a variable whose text is freed at the end of its scope. */
#define OWNED_TEXT __attribute__((cleanup(free_text))) char *

/* These give text for free(). */
char *format(const char *pattern, ...) __attribute__((format(printf, 1, 2), returns_nonnull));
char *format_list(const char *pattern, va_list arguments)
	__attribute__((format(printf, 1, 0), returns_nonnull));
char *address_text(const union address *address); /* NULL unless it is IPv4 or IPv6. */
char *bytes_text(uint64_t bytes);
char *duration_text(double microseconds);
char *status_text(DAT_RETURN status);

/* Call before the rest. From then on Jansson cannot run out of memory unnoticed. */
void output_start(void);

/* A JSON string, or null for NULL. Bytes that are not UTF-8 become the four characters \xNN. */
json_t *json_text(const char *text);
json_t *json_address(const union address *address); /* Null unless it is IPv4 or IPv6. */

/* Moves the value into the array that an object has under that key, which is made if need be. */
void json_group(json_t *groups, const char *key, json_t *value);

/* An object's member: "", 0 or false if it has none of that type. */
const char *text_at(const json_t *object, const char *key);
json_int_t number_at(const json_t *object, const char *key);
bool flag_at(const json_t *object, const char *key);

/* Prints the value on standard output, and frees it. */
void print_json(json_t *value);

/* A copy that cannot steer a terminal: control characters become \xNN as well. The caller frees it. */
char *printable(const char *text);

/* Whether standard output is a terminal that takes escape sequences. */
bool is_screen(void);

enum style { PLAIN, BOLD, FAINT, GOOD, DOUBTFUL, BAD };

/*
 * Prints printable text, in its style only on a terminal and without NO_COLOR. A newline at the end of the
 * pattern stays one.
 */
void say(enum style style, const char *pattern, ...) __attribute__((format(printf, 2, 3)));

/* Moves the members of `from` into `object`, and frees it. Jansson has this only from 2.13 on. */
static inline void json_merge(json_t *object, json_t *from)
{
	json_object_update(object, from);
	json_decref(from);
}
