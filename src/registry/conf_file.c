#include "registry/conf_file.h"

#include "base/log.h"
#include "base/settings.h"
#include "registry/conf.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

enum { MAX_REPORTED_LINES = 20 };

static struct list entries;

const char *conf_file_path(void)
{
	const char *path = setting_text(SETTING_OVERRIDE);
	return path ? path : "/etc/dat.conf";
}

/* Returns 0 or an errno, as does the next. */
static int parse(const char *path, char *text, size_t size)
{
	struct lines lines = lines_of(text, size);
	struct ia_entry entry;
	const char *cause;
	unsigned wrong_lines = 0;
	for (enum conf_result result; (result = conf_next(&lines, &entry, &cause)) != CONF_END;) {
		if (result == CONF_ENTRY && !entries_append(&entries, &entry))
			return ENOMEM;
		if (result == CONF_WRONG_LINE && ++wrong_lines <= MAX_REPORTED_LINES)
			log_error("%s:%u: line ignored: %s", path, lines.number, cause);
	}
	if (wrong_lines > MAX_REPORTED_LINES)
		log_error("%s: %u more wrong lines ignored", path, wrong_lines - MAX_REPORTED_LINES);
	return 0;
}

static int read_file(const char *path)
{
	char *text;
	size_t size;
	int error = text_file_read(path, &text, &size);
	if (!error)
		error = parse(path, text, size);
	free(text);
	return error;
}

static void load(void)
{
	list_init(&entries);
	const char *path = conf_file_path();
	int error = read_file(path);
	if (error && setting_text(SETTING_OVERRIDE))
		log_error("cannot read %s: %s; correct or unset DAT_OVERRIDE", path, text_file_cause(error));
	else if (error && error != ENOENT)
		log_error("cannot read %s: %s; only the built-in adapters remain", path,
		          text_file_cause(error));
}

struct list *conf_file_entries(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, load);
	return &entries;
}
