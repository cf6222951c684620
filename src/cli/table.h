/* Text in columns, each as wide as its widest cell. */
#pragma once

#include <jansson.h>

enum { MOST_COLUMNS = 16 };

struct table {
	const char *alignments; /* '<' or '>' for each column. */
	const char *indent;
	json_t *cells; /* Starts as NULL. */
};

/* Each of these adds cells, from left to right and row by row. */
void table_add(struct table *table, const char *pattern, ...) __attribute__((format(printf, 2, 3)));
void table_add_bytes(struct table *table, json_int_t bytes);
void table_add_texts(struct table *table, ...) __attribute__((sentinel));

/* Prints it, unless it has only headings, and frees the cells. */
void table_print(struct table *table);
