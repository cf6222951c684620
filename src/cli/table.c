#include "cli/table.h"

#include "cli/output.h"

#include <string.h>
#include <sys/param.h>
#include <wchar.h>

void table_add(struct table *table, const char *pattern, ...)
{
	va_list arguments;
	va_start(arguments, pattern);
	OWNED_TEXT text = format_list(pattern, arguments);
	va_end(arguments);
	OWNED_TEXT safe = printable(text);
	if (!table->cells)
		table->cells = json_array();
	json_array_append_new(table->cells, json_string(safe));
}

void table_add_bytes(struct table *table, json_int_t bytes)
{
	OWNED_TEXT text = bytes_text((uint64_t)bytes);
	table_add(table, "%s", text);
}

void table_add_texts(struct table *table, ...)
{
	va_list arguments;
	va_start(arguments, table);
	for (const char *text; (text = va_arg(arguments, const char *));)
		table_add(table, "%s", text);
	va_end(arguments);
}

static const char *cell(const struct table *table, size_t number)
{
	return json_string_value(json_array_get(table->cells, number));
}

static int width_of(const char *text)
{
	int width = 0;
	wchar_t character;
	for (int length; (length = mbtowc(&character, text, MB_CUR_MAX)) > 0; text += length)
		width += MAX(wcwidth(character), 0);
	return width;
}

void table_print(struct table *table)
{
	size_t columns = strlen(table->alignments), count = json_array_size(table->cells);
	int widths[MOST_COLUMNS] = {0};
	for (size_t i = 0; i < count; i++)
		widths[i % columns] = MAX(widths[i % columns], width_of(cell(table, i)));
	for (size_t first = 0; count > columns && first < count; first += columns) {
		printf("%s", table->indent);
		int owed = 0; /* Spaces, of which none are to end a line. */
		for (size_t column = 0; column < columns; column++) {
			const char *text = cell(table, first + column);
			int spare = widths[column] - width_of(text);
			int before = table->alignments[column] == '>' ? spare : 0;
			if (*text) {
				say(first ? PLAIN : FAINT, "%*s%s", owed + before, "", text);
				owed = -before;
			}
			owed += spare + 2;
		}
		putchar('\n');
	}
	json_decref(table->cells);
}
