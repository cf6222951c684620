#include "base/settings.h"
#include "cli/adapters.h"
#include "cli/doctor/checks.h"
#include "cli/output.h"
#include "cli/subprocess.h"
#include "registry/catalog/conf_path.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PROXY "dapple-mcm"

static void list(void *catalog)
{
	*(struct adapter_list *)catalog = list_adapters();
}

static bool is_same_file(const char *one, const char *other)
{
	struct stat a, b;
	return stat(one, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

static struct adapter_list check_file(struct findings *findings)
{
	static const char example[] = "correct the line, or start it with #. A right one: "
				      "NAME u2.0 nonthreadsafe default libdapple.so.2 dapl.2.0 \"auto\" \"\"";
	const char *path = conf_file_path();
	struct adapter_list catalog;
	OWNED_TEXT complaints = capture_stderr(list, &catalog);
	if (!*complaints && access(path, F_OK) == 0)
		find(findings, FINE, "dat.conf", NULL, "%s has no wrong line", path);
	else if (!*complaints)
		find(findings, FINE, "dat.conf", NULL, "there is no %s, and the built-in adapters need none",
		     path);
	if (!setting_text(SETTING_OVERRIDE) && !is_absent(RED_HATS_CONF_FILE) &&
	    !is_same_file(path, RED_HATS_CONF_FILE))
		find(findings, WARNING, "dat.conf",
		     "merge the two, or export DAT_OVERRIDE=" RED_HATS_CONF_FILE,
		     RED_HATS_CONF_FILE " is not read, as there is %s", path);
	for (char *rest = complaints, *line; (line = next_message(&rest));) {
		if (strstr(line, "line ignored") || strstr(line, "lines ignored"))
			find(findings, WARNING, "dat.conf", example, "%s", line);
		else
			find(findings, WARNING, "dat.conf",
			     "make it a readable text file, or name another in DAT_OVERRIDE", "%s", line);
	}
	return catalog;
}

static void report_unusable(struct findings *findings, enum level level, const json_t *adapter, size_t others)
{
	OWNED_TEXT more = others ? format(" (and %zu more, which 'dapple info' lists)", others) : NULL;
	bool has_stand_in = strcmp(text_at(adapter, "name"), "dapple") != 0;
	OWNED_TEXT cure = format(
		"%s%s%s", level == PROBLEM ? "" : "if a program asks for it, ", text_at(adapter, "cure"),
		has_stand_in ? "; or start the program with 'dapple run', which gives it another" : "");
	find(findings, level, "adapter", cure, "the adapter %s%s cannot be used: %s",
	     text_at(adapter, "name"), more ? more : "", text_at(adapter, "cause"));
}

/* Most hosts have no daemon and need none. */
static void report_proxy(struct findings *findings, const json_t *adapter, bool chosen)
{
	enum level level = chosen ? PROBLEM : setting_text(SETTING_MPXYD_SOCKET) ? WARNING : NOTE;
	if (is_usable(adapter))
		find(findings, FINE, "mpxyd", NULL, "mpxyd answers, and runs on %s",
		     text_at(adapter, "device"));
	else
		find(findings, level, "mpxyd", text_at(adapter, "cure"),
		     "%s; only the adapter " PROXY " needs it", text_at(adapter, "cause"));
}

static void report_usable(struct findings *findings, const json_t *adapter)
{
	find(findings, FINE, "adapter", NULL, "the adapter %s opens, and has the address %s",
	     text_at(adapter, "name"), text_at(adapter, "address"));
}

/* Returns whether it can be used. */
static bool check_main_adapter(struct findings *findings, const char *name)
{
	DAT_PROVIDER_INFO entry = entry_named(name);
	json_auto_t *adapter = probe_adapter(&entry);
	if (strcmp(name, PROXY) == 0)
		report_proxy(findings, adapter, true);
	else if (is_usable(adapter))
		report_usable(findings, adapter);
	else
		report_unusable(findings, PROBLEM, adapter, 0);
	return is_usable(adapter);
}

/* `dapple` has tried shared memory, and nobody has asked for a listener in plain text. */
static bool is_worth_trying(const char *transport, bool has_key)
{
	if (strstr(transport, "ofi"))
		return has_key;
	return !strstr(transport, "shm") && !strstr(transport, "iwarp") &&
	       (has_key || !strstr(transport, "tcp"));
}

json_t *check_adapters(struct findings *findings, const char *chosen, bool has_key)
{
	struct adapter_list catalog = check_file(findings);
	const char *main_name = chosen ? chosen : "dapple";
	json_t *to_try = json_array();
	if (check_main_adapter(findings, main_name))
		json_array_append_new(to_try, json_string_nocheck(main_name));

	json_auto_t *by_cure = json_object(), *by_transport = json_object();
	for (DAT_COUNT i = 0; i < catalog.count && !chosen; i++) {
		const DAT_PROVIDER_INFO *entry = &catalog.entries[i];
		if (strcmp(entry->ia_name, main_name) == 0)
			continue;
		json_auto_t *adapter = probe_adapter(entry);
		const char *transport = text_at(adapter, "transport");
		if (strcmp(entry->ia_name, PROXY) == 0)
			report_proxy(findings, adapter, false);
		else if (!is_usable(adapter))
			group_by_cure(by_cure, adapter);
		if (is_usable(adapter) && !entry->is_thread_safe && is_worth_trying(transport, has_key) &&
		    !json_object_get(by_transport, transport)) {
			json_object_set(by_transport, transport, adapter);
			json_array_append_new(to_try, json_string_nocheck(entry->ia_name));
		}
	}
	const char *cure;
	json_t *adapters;
	json_object_foreach (by_cure, cure, adapters)
		report_unusable(findings, WARNING, json_array_get(adapters, 0),
		                json_array_size(adapters) - 1);
	free(catalog.entries);
	return to_try;
}
