/* The adapter names that libdat2 has asked this library to serve. */
#include "core/adapter/provider.h"
#include "base/log.h"
#include "base/sync/process_lock.h"
#include "core/calls.h"

#include <stdlib.h>
#include <string.h>

static struct list registrations = {&registrations, &registrations};

PROCESS_LOCK()

void provider_register(const DAT_PROVIDER_INFO *info,
                       const struct transport_ops *const transports[MAX_TRANSPORTS], const char *parameters)
{
	size_t parameters_size = strlen(parameters) + 1;
	struct registration *registration = malloc(sizeof *registration + parameters_size);
	if (!registration) {
		log_error("%s: out of memory", info->ia_name);
		return;
	}
	registration->calls = core_calls;
	registration->calls.device_name = registration->info.ia_name;
	registration->info = *info;
	memcpy(registration->transports, transports, sizeof registration->transports);
	memcpy(registration->parameters, parameters, parameters_size);
	lock();
	list_append(&registrations, &registration->node);
	unlock();
	if (dat_registry_add_provider(&registration->calls, &registration->info) != DAT_SUCCESS) {
		lock();
		list_remove(&registration->node);
		unlock();
		free(registration);
	}
}

static bool same_entry(const DAT_PROVIDER_INFO *a, const DAT_PROVIDER_INFO *b)
{
	return strcmp(a->ia_name, b->ia_name) == 0 && a->dapl_version_major == b->dapl_version_major &&
	       a->dapl_version_minor == b->dapl_version_minor && a->is_thread_safe == b->is_thread_safe;
}

void provider_unregister(const DAT_PROVIDER_INFO *info)
{
	struct registration *found = NULL;
	lock();
	list_for_each (node, &registrations) {
		struct registration *registration = container_of(node, struct registration, node);
		if (!found && same_entry(&registration->info, info)) {
			list_remove(node);
			found = registration;
		}
	}
	unlock();
	if (found)
		dat_registry_remove_provider(&found->calls, &found->info);
	free(found);
}

struct registration *registration_copy(const char *name)
{
	struct registration *copy = NULL;
	lock();
	for (struct list *node = registrations.previous; node != &registrations; node = node->previous) {
		const struct registration *registration = container_of(node, struct registration, node);
		if (strcmp(registration->info.ia_name, name) != 0)
			continue;
		size_t size = sizeof *copy + strlen(registration->parameters) + 1;
		copy = malloc(size);
		if (copy)
			memcpy(copy, registration, size);
		break;
	}
	unlock();
	return copy;
}
