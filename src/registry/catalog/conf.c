#include "registry/catalog/conf.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum field {
	NAME,
	API_VERSION,
	THREADS,
	DEFAULT,
	LIBRARY,
	PROVIDER_VERSION,
	PARAMETERS,
	PLATFORM,
	FIELD_COUNT
};

#define DIGITS "0123456789"

/* Moves a quoted field over its opening quote. Returns what follows, or NULL if it never ends. */
static char *unquote(char *field)
{
	char *from = field + 1;
	for (; *from != '"'; from++) {
		if (*from == '\\')
			from++;
		if (!*from)
			return NULL;
		*field++ = *from;
	}
	*field = '\0';
	return from + 1;
}

/* This and the functions below return what is wrong, or NULL. */
static const char *split(char *line, char *fields[FIELD_COUNT], size_t *count)
{
	for (*count = 0;; ++*count) {
		line += strspn(line, BLANKS);
		if (!*line || *line == '#')
			return NULL;
		if (*count == FIELD_COUNT)
			return "more than 8 fields; put double quotes around a field that contains a blank";
		char *field = fields[*count] = line;
		if (*field == '"') {
			line = unquote(field);
			if (!line)
				return "a quote is not closed";
		} else {
			line += strcspn(line, BLANKS);
			if (*line)
				*line++ = '\0';
			const char *fault = text_field_fault(field);
			if (fault)
				return fault;
		}
	}
}

static bool parse_version(const char *text, DAT_UINT32 *major, DAT_UINT32 *minor)
{
	enum { MOST_DIGITS = 9 };
	size_t first = strspn(text, DIGITS);
	if (first == 0 || first > MOST_DIGITS || text[first] != '.')
		return false;
	const char *rest = text + first + 1;
	size_t second = strspn(rest, DIGITS);
	if (second == 0 || second > MOST_DIGITS || rest[second])
		return false;
	*major = (DAT_UINT32)strtoul(text, NULL, 10);
	*minor = (DAT_UINT32)strtoul(rest, NULL, 10);
	return true;
}

/* Takes `word` and "non" + `word`. */
static bool parse_flag(const char *text, const char *word, bool *value)
{
	*value = strncasecmp(text, "non", 3) != 0;
	return strcasecmp(*value ? text : text + 3, word) == 0;
}

/* The old providers for DAT 1.2 took the same parameters as their successors. Lines give any folder and
 * version. */
static const char *successor_of(const char *library)
{
	const char *slash = strrchr(library, '/'), *file = slash ? slash + 1 : library;
	if (fnmatch("libdaplcma.so*", file, 0) == 0)
		return "libdaplofa.so.2";
	return fnmatch("libdaplscm.so*", file, 0) == 0 ? "libdaploscm.so.2" : library;
}

static const char *interpret(char *const fields[FIELD_COUNT], struct ia_entry *entry, bool *usable)
{
	*entry = (struct ia_entry){.library = fields[LIBRARY], .parameters = fields[PARAMETERS]};
	DAT_PROVIDER_INFO *info = &entry->info;

	if (!*fields[NAME] || !memccpy(info->ia_name, fields[NAME], '\0', sizeof info->ia_name))
		return "field 1, the adapter's name, must have 1 to 255 bytes";

	const char *api = fields[API_VERSION];
	bool for_programs = strncasecmp(api, "u", 1) == 0;
	if ((!for_programs && strncasecmp(api, "k", 1) != 0) ||
	    !parse_version(api + 1, &info->dapl_version_major, &info->dapl_version_minor))
		return "field 2 must be an API version, such as u2.0";

	bool thread_safe, is_default;
	if (!parse_flag(fields[THREADS], "threadsafe", &thread_safe))
		return "field 3 must be threadsafe or nonthreadsafe";
	info->is_thread_safe = thread_safe ? DAT_TRUE : DAT_FALSE;
	if (!parse_flag(fields[DEFAULT], "default", &is_default))
		return "field 4 must be default or nondefault";

	if (!*entry->library)
		return "field 5 must name a library, such as libdapple.so.2";
	if (info_is_dat_1_2(info))
		entry->library = successor_of(entry->library);

	DAT_UINT32 major, minor;
	const char *dot = strchr(fields[PROVIDER_VERSION], '.');
	if (!dot || !parse_version(dot + 1, &major, &minor))
		return "field 6 must be a provider's version, such as dapl.2.0";

	*usable = for_programs && is_default;
	return NULL;
}

static const char *parse_line(char *line, struct ia_entry *entry, bool *usable)
{
	char *fields[FIELD_COUNT];
	size_t count;
	const char *cause = split(line, fields, &count);
	if (cause || count == 0)
		return cause;
	if (count < FIELD_COUNT)
		return "fewer than 8 fields; write NAME u2.0 nonthreadsafe default LIBRARY dapl.2.0 "
		       "\"PARAMETERS\" \"\"";
	return interpret(fields, entry, usable);
}

enum conf_result conf_next(struct lines *lines, struct ia_entry *entry, const char **cause)
{
	for (char *line; (line = lines_next(lines, cause));) {
		bool usable = false;
		if (!*cause)
			*cause = parse_line(line, entry, &usable);
		if (*cause)
			return CONF_WRONG_LINE;
		if (usable)
			return CONF_ENTRY;
	}
	return CONF_END;
}
