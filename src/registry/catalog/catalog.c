#include "registry/catalog/catalog.h"

#include "base/log.h"
#include "base/settings.h"
#include "base/status.h"
#include "registry/catalog/builtin.h"
#include "registry/catalog/conf_file.h"

#include <search.h>
#include <string.h>

static bool same_version(const DAT_PROVIDER_INFO *a, const DAT_PROVIDER_INFO *b)
{
	return a->dapl_version_major == b->dapl_version_major &&
	       a->dapl_version_minor == b->dapl_version_minor;
}

static bool file_takes_name(const DAT_PROVIDER_INFO *builtin)
{
	list_for_each (node, conf_file_entries()) {
		const DAT_PROVIDER_INFO *info = &entry_of(node)->info;
		if (strcmp(info->ia_name, builtin->ia_name) == 0 && same_version(info, builtin))
			return true;
	}
	return false;
}

static bool has_name(const struct ia_entry *entry, const char *name)
{
	return !name || strcmp(entry->info.ia_name, name) == 0;
}

/* Appends the entries called `name`, or all if that is NULL. False if memory ran out. */
static bool collect(const char *name, struct list *entries)
{
	if (!conf_file_entries())
		return false;
	struct list builtins;
	list_init(&builtins);
	bool ok = builtin_append(&builtins, name);
	list_for_each (node, conf_file_entries())
		if (ok && has_name(entry_of(node), name) && !entry_of(node)->listed_last)
			ok = entries_append(entries, entry_of(node));
	list_for_each (node, &builtins)
		if (ok && has_name(entry_of(node), name) && !file_takes_name(&entry_of(node)->info))
			ok = entries_append(entries, entry_of(node));
	list_for_each (node, conf_file_entries())
		if (ok && has_name(entry_of(node), name) && entry_of(node)->listed_last)
			ok = entries_append(entries, entry_of(node));
	entries_free(&builtins);
	return ok;
}

static bool serves(const struct ia_entry *entry, const DAT_PROVIDER_INFO *wanted)
{
	return same_version(&entry->info, wanted) &&
	       (entry->builtin || entry->info.is_thread_safe == wanted->is_thread_safe);
}

static void move_serving(struct list *from, const DAT_PROVIDER_INFO *wanted, struct list *to)
{
	list_for_each (node, from) {
		if (serves(entry_of(node), wanted)) {
			list_remove(node);
			list_append(to, node);
		}
	}
}

bool catalog_find(const DAT_PROVIDER_INFO *wanted, struct list *found)
{
	struct list named;
	list_init(&named);
	bool ok = collect(wanted->ia_name, &named);
	move_serving(&named, wanted, found);
	if (info_is_dat_1_2(wanted)) { /* libdat.so.1 translates, so 2.0's adapters serve it too. */
		DAT_PROVIDER_INFO translated = {"", DAT_VERSION_MAJOR, DAT_VERSION_MINOR,
		                                wanted->is_thread_safe};
		move_serving(&named, &translated, found);
	}
	entries_free(&named);
	return ok;
}

static const char *threads_word(const DAT_PROVIDER_INFO *info)
{
	return info->is_thread_safe ? "threadsafe" : "nonthreadsafe";
}

void catalog_report_miss(const DAT_PROVIDER_INFO *wanted)
{
	struct list named;
	list_init(&named);
	if (collect(wanted->ia_name, &named) && !list_empty(&named)) {
		const DAT_PROVIDER_INFO *info = &entry_of(named.next)->info;
		log_error("%s: the adapter is u%u.%u %s, but the program asks for u%u.%u %s; add such a line "
		          "to %s",
		          info->ia_name, info->dapl_version_major, info->dapl_version_minor,
		          threads_word(info), wanted->dapl_version_major, wanted->dapl_version_minor,
		          threads_word(wanted), conf_file_path());
	} else {
		log_error("%s: no such adapter in %s or built in; %s", wanted->ia_name, conf_file_path(),
		          setting_text(SETTING_IA) ? "give --ia or DAPPLE_IA a name that 'dapple info' lists"
		                                   : "correct the name, or set DAPPLE_IA=dapple");
	}
	entries_free(&named);
}

/* DAPPLE_IA's adapter is listed even if it does not exist: the open then says what is wrong. */
static bool collect_forced(const char *name, struct list *entries)
{
	if (!collect(name, entries))
		return false;
	if (!list_empty(entries))
		return true;
	struct ia_entry unknown = {.info = {"", DAT_VERSION_MAJOR, DAT_VERSION_MINOR, DAT_THREADSAFE},
	                           .library = "",
	                           .parameters = ""};
	(void)snprintf(unknown.info.ia_name, sizeof unknown.info.ia_name, "%s", name);
	return entries_append(entries, &unknown);
}

static int compare(const void *a, const void *b)
{
	return info_compare(a, b);
}

static void keep(void *info)
{
	(void)info;
}

/* Counts the distinct adapters among `entries`, and copies out the first `capacity`. */
static DAT_RETURN copy_distinct(struct list *entries, DAT_COUNT capacity, DAT_PROVIDER_INFO *list[],
                                DAT_COUNT *total)
{
	DAT_RETURN status = DAT_SUCCESS;
	void *seen = NULL;
	list_for_each (node, entries) {
		const DAT_PROVIDER_INFO *info = &entry_of(node)->info;
		const DAT_PROVIDER_INFO **first = tsearch(info, &seen, compare);
		if (!first) {
			status = DAT_ERROR(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY);
		} else if (*first == info) {
			if (*total < capacity && list[*total])
				*list[*total] = *info;
			else if (*total < capacity)
				status = DAT_ERROR(DAT_INVALID_PARAMETER, DAT_INVALID_ARG3);
			++*total;
		}
	}
	tdestroy(seen, keep);
	return status;
}

DAT_RETURN dat_registry_list_providers(DAT_COUNT capacity, DAT_COUNT *count, DAT_PROVIDER_INFO *list[])
{
	if (!count)
		return DAT_ERROR(DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);

	struct list entries;
	list_init(&entries);
	const char *forced = setting_text(SETTING_IA);
	DAT_RETURN status = DAT_ERROR(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY);
	*count = 0;
	if (forced ? collect_forced(forced, &entries) : collect(NULL, &entries))
		status = copy_distinct(&entries, list ? capacity : 0, list, count);
	entries_free(&entries);
	if (status != DAT_SUCCESS)
		return status;

	/* Programs learn the total from these two failures. */
	if (capacity <= 0)
		return DAT_ERROR(DAT_INVALID_PARAMETER, DAT_INVALID_ARG1);
	if (!list)
		return DAT_ERROR(DAT_INVALID_PARAMETER, DAT_INVALID_ARG3);
	if (*count > capacity)
		*count = capacity;
	return DAT_SUCCESS;
}
