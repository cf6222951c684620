/* What the subcommands share in printing: other people's text, JSON and colour. */
#pragma once

#include <jansson.h>

/* Ends the program if an allocation gave NULL. */
void *must_have(void *allocated) __attribute__((returns_nonnull));

/* Call before the rest. From then on Jansson cannot run out of memory unnoticed. */
void output_start(void);

/* A JSON string, or null for NULL. Bytes that are not UTF-8 become the four characters \xNN. */
json_t *json_text(const char *text);

/* Prints the value on standard output, and frees it. */
void print_json(json_t *value);

/* A copy that cannot steer a terminal: control characters become \xNN as well. The caller frees it. */
char *printable(const char *text);
