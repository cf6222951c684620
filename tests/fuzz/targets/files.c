/* dat.conf and mpxyd.conf. The input is the file, and must mean the same when it is saved another way. */
#include "fuzz.h"
#include "mpxyd/config.h"
#include "registry/catalog/conf.h"
#include "relay/area/area.h"
#include "world.h"

#include <stdlib.h>
#include <string.h>
#include <sys/un.h>

struct text {
	char *bytes;
	size_t size;
};

/* With just the room that the parsers ask for, so that a sanitizer sees any step past it. */
static struct text trimmed(struct text text)
{
	REQUIRE((text.bytes = realloc(text.bytes, text.size + 1)));
	return text;
}

static struct text take_text(void)
{
	struct text text = trimmed((struct text){.size = input_left()});
	take_bytes(text.bytes, text.size);
	return text;
}

/* A byte order mark, a comment with accents on a line of its own, CRLF, and one more line end. */
static struct text as_on_windows(struct text text)
{
	struct text saved;
	FILE *stream = open_memstream(&saved.bytes, &saved.size);
	(void)fputs("\ufeff\t# Caf\u00e9\u00a0\u201c\xe9\r\n", stream);
	for (size_t i = 0; i < text.size; i++) {
		if (text.bytes[i] == '\n' && (i == 0 || text.bytes[i - 1] != '\r'))
			(void)fputc('\r', stream);
		(void)fputc(text.bytes[i], stream);
	}
	(void)fputs("\r\n", stream);
	REQUIRE(fclose(stream) == 0);
	return trimmed(saved);
}

static bool same_entry(const struct ia_entry *a, const struct ia_entry *b)
{
	return info_compare(&a->info, &b->info) == 0 && strcmp(a->library, b->library) == 0 &&
	       strcmp(a->parameters, b->parameters) == 0;
}

static void put_quoted(const char *field, FILE *stream)
{
	(void)fputs(" \"", stream);
	for (; *field; field++)
		(void)fprintf(stream, strchr("\\\"", *field) ? "\\%c" : "%c", *field);
	(void)fputs("\" ", stream);
}

/* After a wrong line, and in upper case. */
static void check_written_again(const struct ia_entry *entry)
{
	struct text text;
	FILE *stream = open_memstream(&text.bytes, &text.size);
	(void)fputs("\"wrong\n", stream);
	put_quoted(entry->info.ia_name, stream);
	(void)fprintf(stream, "U%u.%u\t%sTHREADSAFE\tDEFAULT", entry->info.dapl_version_major,
	              entry->info.dapl_version_minor, entry->info.is_thread_safe ? "" : "NON");
	put_quoted(entry->library, stream);
	(void)fputs("DAPL.2.0", stream);
	put_quoted(entry->parameters, stream);
	put_quoted("", stream);
	REQUIRE(fclose(stream) == 0);

	struct lines lines = lines_of(text.bytes, text.size);
	struct ia_entry again;
	const char *cause;
	REQUIRE(conf_next(&lines, &again, &cause) == CONF_WRONG_LINE);
	REQUIRE(conf_next(&lines, &again, &cause) == CONF_ENTRY && same_entry(entry, &again));
	free(text.bytes);
}

void fuzz_dat_conf(void)
{
	struct text text = take_text(), saved = as_on_windows(text);
	struct lines lines = lines_of(text.bytes, text.size), saved_lines = lines_of(saved.bytes, saved.size);
	for (;;) {
		struct ia_entry entry, twin;
		const char *cause, *twins_cause;
		enum conf_result result = conf_next(&lines, &entry, &cause);
		REQUIRE(conf_next(&saved_lines, &twin, &twins_cause) == result);
		if (result == CONF_END)
			break;
		REQUIRE(saved_lines.number == lines.number + 1);
		if (result == CONF_WRONG_LINE) {
			REQUIRE(cause && cause == twins_cause);
			continue;
		}
		REQUIRE(*entry.info.ia_name && *entry.library && same_entry(&entry, &twin));
		check_written_again(&entry);
		successes++;
	}
	free(text.bytes);
	free(saved.bytes);
}

void fuzz_mpxyd_conf(void)
{
	static struct config config, twin;
	struct text text = take_text(), saved = as_on_windows(text);
	bool valid = config_parse("file", text.bytes, text.size, &config);
	unsigned complaints = world_complaints;
	REQUIRE(valid || complaints);
	REQUIRE(config_parse("file", saved.bytes, saved.size, &twin) == valid);
	REQUIRE(world_complaints == 2 * complaints);
	if (valid) {
		REQUIRE(geometry_valid(&config.relay.geometry));
		REQUIRE(config.relay.max_transfers && config.relay.max_transfers <= MAX_TRANSFERS);
		REQUIRE(*config.socket_path && strlen(config.socket_path) + sizeof STATUS_SUFFIX <=
		                                       sizeof(struct sockaddr_un){0}.sun_path);
		REQUIRE(strcmp(config.socket_path, twin.socket_path) == 0 &&
		        strcmp(config.adapter, twin.adapter) == 0);
		REQUIRE(memcmp(&config.relay.geometry, &twin.relay.geometry, sizeof twin.relay.geometry) ==
		        0);
		successes += text.size > 0 && !complaints;
	}
	free(text.bytes);
	free(saved.bytes);
}
