/* The syntax of dat.conf. */
#include "registry/catalog/conf.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define FIRST "a u2.0 nonthreadsafe default liba.so dapl.2.0 \"ib0 0\" \"\""
#define SECOND "b u1.2 threadsafe default libb.so mv_dapl.1.2 \"\" \"\""
#define BOTH "<a 2.0 0 liba.so|ib0 0><b 1.2 1 libb.so|>"

/* Entries as <...> and wrong lines as {LINE: CAUSE}. The caller frees it. */
static char *describe(const char *text, size_t size)
{
	char *description;
	size_t length;
	FILE *out = open_memstream(&description, &length);
	char *copy = malloc(size + 1); /* No larger than promised, so that ASan sees an overrun. */
	if (!out || !copy)
		abort();
	memcpy(copy, text, size);

	struct lines lines = lines_of(copy, size);
	struct ia_entry entry;
	const char *cause;
	for (enum conf_result result; (result = conf_next(&lines, &entry, &cause)) != CONF_END;) {
		if (result == CONF_WRONG_LINE)
			(void)fprintf(out, "{%u: %s}", lines.number, cause);
		else
			(void)fprintf(out, "<%s %u.%u %d %s|%s>", entry.info.ia_name,
			              entry.info.dapl_version_major, entry.info.dapl_version_minor,
			              entry.info.is_thread_safe, entry.library, entry.parameters);
	}
	free(copy);
	(void)fclose(out);
	return description;
}

static void expect(const char *text, const char *expected)
{
	char *description = describe(text, strlen(text));
	assert_string_equal(description, expected);
	free(description);
}

static void files_as_people_save_them_read_like_clean_ones(void **state)
{
	(void)state;
	expect(FIRST "\n" SECOND "\n", BOTH);
	expect(FIRST "\n" SECOND, BOTH);
	expect(FIRST "\r\n" SECOND "\r\n", BOTH);
	expect(FIRST "\r" SECOND "\r", BOTH);
	expect("\ufeff" FIRST "\n\ufeff# joined\n" SECOND, BOTH);
	expect("\n \t\n# caf\xe9 \"\n  " FIRST " \t\n\n\t#\u00a0\u201c\n" SECOND " # why\n\n", BOTH);
	expect("a\tU2.0\t\tNonThreadSafe DEFAULT  liba.so DAPL.2.0 \"ib0 0\" \"\"#\n" SECOND, BOTH);
	expect("", "");
}

static void any_field_may_be_quoted(void **state)
{
	(void)state;
	expect("\"my #1\" \"u2.0\" \"threadsafe\" \"default\" \"/a b/c.so\" \"x.1.0\" \"say \\\"\\\\\\\"\" "
	       "none",
	       "<my #1 2.0 1 /a b/c.so|say \"\\\">");
	expect("n#1 u2.0 threadsafe default c.so x.1.0 shm none", "<n#1 2.0 1 c.so|shm>");
}

static void kernel_and_nondefault_entries_are_passed_over(void **state)
{
	(void)state;
	expect("k k2.0 threadsafe default k.so x.1.0 \"\" \"\"\n" FIRST
	       "\nn u2.0 threadsafe nondefault n.so x.1.0 \"\" \"\"\n" SECOND,
	       BOTH);
}

static void expect_wrong(const char *line, size_t length, const char *cause)
{
	char text[1024] = FIRST "\r\n\r\n";
	char *end = mempcpy(text + strlen(text), line, length);
	end = stpcpy(end, "\n" SECOND);
	char *description = describe(text, (size_t)(end - text));

	char expected[256];
	int prefix = snprintf(expected, sizeof expected, "<a 2.0 0 liba.so|ib0 0>{3: %s", cause);
	assert_string_equal(strchr(description, '}'), "}<b 1.2 1 libb.so|>");
	description[prefix] = '\0';
	assert_string_equal(description, expected);
	free(description);
}

#define EXPECT_WRONG(line, cause) expect_wrong(line, sizeof(line) - 1, cause)

static void a_wrong_line_is_named_and_the_others_work(void **state)
{
	(void)state;
	EXPECT_WRONG("x u2.0 threadsafe default l x.1.0 \"\"", "fewer than 8 fields");
	EXPECT_WRONG("x u2.0 threadsafe default l x.1.0 ib0 0 \"\"", "more than 8 fields");
	EXPECT_WRONG("x u2.0 threadsafe default l x.1.0 \"\" \"", "a quote is not closed");
	EXPECT_WRONG("x u2.0 threadsafe default l x.1.0 \"\" \"\\", "a quote is not closed");
	EXPECT_WRONG("x u2.0 threadsafe default l x.1.0 \u201cshm\u201d \u201c\u201d",
	             "single or typographic");
	EXPECT_WRONG("x u2.0 threadsafe default l x.1.0 'shm' ''", "single or typographic quotes");
	EXPECT_WRONG("x\u00a0u2.0 threadsafe default l x.1.0 \"\" \"\"", "a no-break space");
	EXPECT_WRONG("x u2.0 threadsafe default l x.1.0 \"\" \"\"\0", "a NUL byte");
	EXPECT_WRONG("\"\" u2.0 threadsafe default l x.1.0 \"\" \"\"", "field 1");
	EXPECT_WRONG("x 2.0 threadsafe default l x.1.0 \"\" \"\"", "field 2");
	EXPECT_WRONG("x \"\" threadsafe default l x.1.0 \"\" \"\"", "field 2");
	EXPECT_WRONG("x u2 threadsafe default l x.1.0 \"\" \"\"", "field 2");
	EXPECT_WRONG("x u4294967298.0 threadsafe default l x.1.0 \"\" \"\"", "field 2");
	EXPECT_WRONG("x u2.0 non default l x.1.0 \"\" \"\"", "field 3");
	EXPECT_WRONG("x u2.0 threadsafe yes l x.1.0 \"\" \"\"", "field 4");
	EXPECT_WRONG("x u2.0 threadsafe default \"\" x.1.0 \"\" \"\"", "field 5");
	EXPECT_WRONG("x u2.0 threadsafe default l 1.0 \"\" \"\"", "field 6");
}

static void a_name_has_at_most_255_bytes(void **state)
{
	(void)state;
	char line[512], expected[512];
	int length = snprintf(line, sizeof line, "%0256d u2.0 threadsafe default l x.1.0 p q", 0);
	expect_wrong(line, (size_t)length, "field 1");
	(void)snprintf(expected, sizeof expected, "<%0255d 2.0 1 l|p>", 0);
	expect(line + 1, expected);
}

static void damage_to_one_line_never_reaches_the_next(void **state)
{
	(void)state;
	static const char troublesome[] = "\"\\# \t\r\n.\xef\xff";
	unsigned seed = 1;
	for (int round = 0; round < 20000; round++) {
		char text[] = FIRST "\n" SECOND;
		for (int i = 0; i <= round % 4; i++)
			text[(size_t)rand_r(&seed) % strlen(FIRST)] =
				troublesome[(size_t)rand_r(&seed) % sizeof troublesome];
		char *description = describe(text, sizeof text - 1);
		assert_non_null(strstr(description, "<b 1.2 1 libb.so|>"));
		free(description);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(files_as_people_save_them_read_like_clean_ones),
		cmocka_unit_test(any_field_may_be_quoted),
		cmocka_unit_test(kernel_and_nondefault_entries_are_passed_over),
		cmocka_unit_test(a_wrong_line_is_named_and_the_others_work),
		cmocka_unit_test(a_name_has_at_most_255_bytes),
		cmocka_unit_test(damage_to_one_line_never_reaches_the_next),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
