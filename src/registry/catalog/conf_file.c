#include "registry/catalog/conf_file.h"

#include "base/log.h"
#include "base/settings.h"
#include "registry/catalog/conf.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_REPORTED_LINES = 20 };

static struct list *_Atomic loaded;

/* Returns 0 or an errno, as does the next. */
static int parse(const char *path, char *text, size_t size, struct list *entries)
{
	struct lines lines = lines_of(text, size);
	struct ia_entry entry;
	const char *cause;
	unsigned wrong_lines = 0;
	for (enum conf_result result; (result = conf_next(&lines, &entry, &cause)) != CONF_END;) {
		entry.listed_last = strcmp(path, RED_HATS_DAT_1_2_FILE) == 0;
		if (result == CONF_ENTRY && !entries_append(entries, &entry))
			return ENOMEM;
		if (result == CONF_WRONG_LINE && ++wrong_lines <= MAX_REPORTED_LINES)
			log_error("%s:%u: line ignored: %s", path, lines.number, cause);
	}
	if (wrong_lines > MAX_REPORTED_LINES)
		log_error("%s: %u more wrong lines ignored", path, wrong_lines - MAX_REPORTED_LINES);
	return 0;
}

static int read_file(const char *path, struct list *entries)
{
	char *text;
	size_t size;
	int error = text_file_read(path, &text, &size);
	if (!error)
		error = parse(path, text, size, entries);
	free(text);
	return error;
}

static void discard(struct list *entries)
{
	entries_free(entries);
	free(entries);
}

/* A shortage passes, so it leaves the file for the next call to read. */
static void load(void)
{
	struct list *entries = malloc(sizeof *entries), *none = NULL;
	if (!entries)
		return;
	list_init(entries);
	const char *path = conf_file_path();
	int error = read_file(path, entries);
	if ((!error || error == ENOENT) && !setting_text(SETTING_OVERRIDE) &&
	    !is_absent(RED_HATS_DAT_1_2_FILE)) {
		path = RED_HATS_DAT_1_2_FILE;
		error = read_file(path, entries);
	}
	bool shortage = error == ENOMEM || error == EMFILE || error == ENFILE;
	if (shortage || !atomic_compare_exchange_strong_explicit(&loaded, &none, entries,
	                                                         memory_order_release, memory_order_relaxed))
		discard(entries);
	if (shortage)
		log_error("cannot read %s for now: %s", path, text_file_cause(error));
	else if (error && setting_text(SETTING_OVERRIDE))
		log_error("cannot read %s: %s; correct or unset DAT_OVERRIDE", path, text_file_cause(error));
	else if (error && error != ENOENT)
		log_error("cannot read %s: %s; its adapters are left out", path, text_file_cause(error));
}

struct list *conf_file_entries(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, load);
	if (!atomic_load_explicit(&loaded, memory_order_acquire))
		load();
	return atomic_load_explicit(&loaded, memory_order_acquire);
}
