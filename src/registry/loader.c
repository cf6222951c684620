#include "registry/loader.h"

#include "base/log.h"
#include "base/os/signals.h"
#include "base/status.h"
#include "base/sync/mutex.h"
#include "base/sync/process_lock.h"
#include "registry/catalog/catalog.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>

#define NOT_FOUND DAT_ERROR(DAT_PROVIDER_NOT_FOUND, DAT_NAME_NOT_REGISTERED)

/*
 * Held over a provider's init and fini, so that an open never overlaps the unloading of its adapter. Never
 * held over dlopen() or dlclose(), whose own lock a caller may have. Taken before the list's lock.
 */
static pthread_mutex_t lifecycle_lock = PTHREAD_MUTEX_INITIALIZER;

static struct list adapters = {&adapters, &adapters};

/*
 * Guards the list and each adapter's users. Providers take it from within init and fini. fork() cannot wait
 * for lifecycle_lock too: its holder may need a lock that a provider's fork handler has taken.
 */
PROCESS_LOCK(pthread_mutex_init(&lifecycle_lock, NULL))

/* Needs the list's lock. */
static struct loaded_adapter *find(const DAT_PROVIDER_INFO *info)
{
	list_for_each (node, &adapters) {
		struct loaded_adapter *adapter = container_of(node, struct loaded_adapter, node);
		if (info_compare(&adapter->info, info) == 0)
			return adapter;
	}
	return NULL;
}

DAT_RETURN dat_registry_add_provider(const DAT_PROVIDER *table, const DAT_PROVIDER_INFO *info)
{
	if (!table || !info)
		return DAT_ERROR(DAT_INVALID_PARAMETER, table ? DAT_INVALID_ARG2 : DAT_INVALID_ARG1);
	struct loaded_adapter *adapter = malloc(sizeof *adapter);
	if (!adapter)
		return DAT_ERROR(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY);
	*adapter = (struct loaded_adapter){.info = *info, .table = table};

	lock();
	bool taken = find(info);
	if (!taken)
		list_append(&adapters, &adapter->node);
	unlock();
	if (!taken)
		return DAT_SUCCESS;
	free(adapter);
	return DAT_ERROR(DAT_PROVIDER_ALREADY_REGISTERED, DAT_NO_SUBTYPE);
}

DAT_RETURN dat_registry_remove_provider(const DAT_PROVIDER *table, const DAT_PROVIDER_INFO *info)
{
	if (!table || !info)
		return DAT_ERROR(DAT_INVALID_PARAMETER, table ? DAT_INVALID_ARG2 : DAT_INVALID_ARG1);
	DAT_RETURN status = DAT_SUCCESS;
	lock();
	struct loaded_adapter *adapter = find(info);
	if (!adapter) {
		status = NOT_FOUND;
	} else if (adapter->users) {
		status = DAT_ERROR(DAT_PROVIDER_IN_USE, DAT_NO_SUBTYPE);
	} else {
		list_remove(&adapter->node);
	}
	unlock();
	if (status == DAT_SUCCESS)
		free(adapter);
	return status;
}

/* Needs lifecycle_lock. NULL if there is no such adapter. */
static struct loaded_adapter *add_user(const DAT_PROVIDER_INFO *info)
{
	lock();
	struct loaded_adapter *adapter = find(info);
	if (adapter)
		adapter->users++;
	unlock();
	return adapter;
}

/* As dlopen("$ORIGIN/FILE"), which looks in the wrong place where a sanitizer or tracer wraps dlopen(). */
static void *open_beside_registry(const char *file, int flags)
{
	Dl_info unused;
	void *registry;
	char folder[PATH_MAX], path[PATH_MAX + NAME_MAX + 1];
	if (!dladdr1(&adapters, &unused, &registry, RTLD_DL_LINKMAP) ||
	    dlinfo(registry, RTLD_DI_ORIGIN, folder) != 0)
		return NULL;
	(void)snprintf(path, sizeof path, "%s/%s", folder, file);
	return dlopen(path, flags);
}

/* What a provider links with is none of the program's business. */
static void *open_library(const struct ia_entry *entry)
{
	KEEP_SIGNAL_HANDLERS();
	const int flags = RTLD_NOW | RTLD_LOCAL;
	return entry->builtin ? open_beside_registry(entry->library, flags) : dlopen(entry->library, flags);
}

/* Why an entry's library was of no use. */
struct failure {
	char text[512];
};

static struct loaded_adapter *load(const struct ia_entry *entry, struct failure *failure)
{
	void *library = open_library(entry);
	DAT_PROVIDER_INIT_FUNC init =
		library ? (DAT_PROVIDER_INIT_FUNC)dlsym(library, DAT_PROVIDER_INIT_FUNC_STR) : NULL;
	if (!init) {
		(void)snprintf(failure->text, sizeof failure->text, "%s", dlerror());
		if (library)
			dlclose(library);
		return NULL;
	}
	DAT_PROVIDER_FINI_FUNC fini = (DAT_PROVIDER_FINI_FUNC)dlsym(library, DAT_PROVIDER_FINI_FUNC_STR);

	mutex_lock(&lifecycle_lock, LOCK_PROVIDERS);
	struct loaded_adapter *adapter = add_user(&entry->info); /* Another thread may have been quicker. */
	if (!adapter) {
		init(&entry->info, entry->parameters);
		adapter = add_user(&entry->info);
		if (adapter) {
			adapter->fini = fini;
			adapter->library = library;
			library = NULL;
		}
	}
	mutex_unlock(&lifecycle_lock);

	if (library)
		dlclose(library);
	if (!adapter)
		(void)snprintf(failure->text, sizeof failure->text, "%s offers no adapter for \"%s\"",
		               entry->library, entry->parameters);
	return adapter;
}

static struct loaded_adapter *load_first(const DAT_PROVIDER_INFO *wanted, struct list *entries)
{
	if (list_empty(entries)) {
		catalog_report_miss(wanted);
		return NULL;
	}
	struct failure failure;
	list_for_each (node, entries) {
		struct loaded_adapter *adapter = load(entry_of(node), &failure);
		if (adapter)
			return adapter;
		log_debug("%s: %s", wanted->ia_name, failure.text);
	}
	log_error("%s: cannot load the provider: %s; %s", wanted->ia_name, failure.text,
	          entry_of(entries->next)->builtin
	                  ? "install Dapple's libraries together, in one folder"
	                  : "install it, correct the entry in dat.conf, or set DAPPLE_IA=dapple");
	return NULL;
}

DAT_RETURN adapter_acquire(const DAT_PROVIDER_INFO *wanted, struct loaded_adapter **adapter)
{
	mutex_lock(&lifecycle_lock, LOCK_PROVIDERS);
	*adapter = add_user(wanted);
	mutex_unlock(&lifecycle_lock);
	if (*adapter)
		return DAT_SUCCESS;

	struct list entries;
	list_init(&entries);
	DAT_RETURN status = DAT_ERROR(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY);
	if (catalog_find(wanted, &entries)) {
		*adapter = load_first(wanted, &entries);
		status = *adapter ? DAT_SUCCESS : NOT_FOUND;
	}
	entries_free(&entries);
	return status;
}

void adapter_release(struct loaded_adapter *adapter)
{
	mutex_lock(&lifecycle_lock, LOCK_PROVIDERS);
	lock();
	adapter->users--;
	struct loaded_adapter last = *adapter; /* With no users, its provider may free it at any time. */
	unlock();

	bool unload = last.users == 0 && last.library;
	if (unload) {
		if (last.fini)
			last.fini(&last.info);
		/* The table goes with the library, even if fini forgot to say so. */
		(void)dat_registry_remove_provider(last.table, &last.info);
	}
	mutex_unlock(&lifecycle_lock);
	if (unload)
		dlclose(last.library);
}
