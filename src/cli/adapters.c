#include "cli/adapters.h"

#include "base/os/clock.h"
#include "base/settings.h"
#include "cli/output.h"
#include "cli/subprocess.h"
#include "net/contact.h"

#include <err.h>
#include <string.h>

/* What the child finds out. */
struct probe {
	DAT_PROVIDER_INFO entry;
	bool hurried; /* A stopped mpxyd has been waited for once, and may stand behind dozens of entries. */
	DAT_RETURN status;
	bool finished, port_down;
	DAT_IA_ATTR limits;
	DAT_COUNT private_data;
	union address address;
	char provider[DAT_NAME_MAX_LENGTH], transport[64], device[64];
};

const char *adapter_argument(const char *argument, const struct argp_state *state)
{
	if (!*argument)
		argp_error(state, "--ia needs a name; 'dapple info' lists them");
	return argument;
}

char *take_forced_adapter(void)
{
	const char *name = setting_text(SETTING_IA);
	char *copy = name ? format("%s", name) : NULL;
	unsetenv("DAPPLE_IA");
	return copy;
}

struct adapter_list list_adapters(void)
{
	struct adapter_list list = adapter_list_from(dat_registry_list_providers);
	if (!list.entries)
		errx(EXIT_FAILURE, "cannot list the adapters: out of memory");
	return list;
}

DAT_PROVIDER_INFO entry_named(const char *name)
{
	DAT_PROVIDER_INFO entry = {"", DAT_VERSION_MAJOR, DAT_VERSION_MINOR, DAT_THREADSAFE};
	if (!memccpy(entry.ia_name, name, '\0', sizeof entry.ia_name))
		errx(EXIT_FAILURE, "an adapter's name has at most %zu bytes", sizeof entry.ia_name - 1);
	return entry;
}

const char *provider_attribute(const DAT_PROVIDER_ATTR *provider, const char *name)
{
	for (DAT_COUNT i = 0; i < provider->num_provider_specific_attr; i++)
		if (strcmp(provider->provider_specific_attr[i].name, name) == 0)
			return provider->provider_specific_attr[i].value;
	return "";
}

/* A host with only IPv6 publishes an address in 127.0.0.0/8, which would tell its user nothing. */
static void reveal(union address *address)
{
	struct contact contact;
	union address candidates[MAX_CANDIDATES];
	struct host *host =
		address_is_loopback(address) && contact_of(address, &contact) ? host_read() : NULL;
	if (host && contact_is_of(&contact, host) && contact_candidates(&contact, host, candidates))
		*address = candidates[0];
	free(host);
}

static void query(DAT_IA_HANDLE ia, struct probe *probe)
{
	DAT_PROVIDER_ATTR provider = {0};
	DAT_EVD_HANDLE async_evd;
	probe->status = dat_ia_query(ia, &async_evd, DAT_IA_FIELD_ALL, &probe->limits, DAT_PROVIDER_FIELD_ALL,
	                             &provider);
	if (probe->status != DAT_SUCCESS)
		return;
	if (probe->limits.ia_address_ptr)
		address_copy(&probe->address, probe->limits.ia_address_ptr);
	reveal(&probe->address);
	probe->private_data = provider.max_private_data_size;
	probe->port_down = strcmp(provider_attribute(&provider, "DAT_IB_PORT_STATUS"), "DOWN") == 0;
	const char *version = provider_attribute(&provider, "DAPPLE_VERSION");
	(void)snprintf(probe->provider, sizeof probe->provider, *version ? "Dapple %.200s" : "%.255s",
	               *version ? version : provider.provider_name);
	(void)snprintf(probe->transport, sizeof probe->transport, "%s",
	               provider_attribute(&provider, "DAPPLE_TRANSPORTS"));
	(void)snprintf(probe->device, sizeof probe->device, "%s",
	               provider_attribute(&provider, "DAT_IB_DEVICE_NAME"));
}

static int open_and_query(void *argument)
{
	struct probe *probe = argument;
	DAT_PROVIDER_INFO *entry = &probe->entry;
	setenv("DAPPLE_PEER_TIMEOUT_MS", probe->hurried ? "250" : "10000", false);
	DAT_IA_HANDLE ia;
	DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
	probe->status = dat_ia_openv(entry->ia_name, 8, &async_evd, &ia, entry->dapl_version_major,
	                             entry->dapl_version_minor, entry->is_thread_safe);
	if (probe->status == DAT_SUCCESS) {
		query(ia, probe);
		(void)dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG);
	}
	(void)fflush(stdout);
	probe->finished = true;
	return EXIT_SUCCESS;
}

static json_t *unusable(const char *cause, const char *cure)
{
	return json_pack("{sb so so}", "usable", false, "cause", json_text(cause), "cure", json_text(cure));
}

/* The library's last line says why. It often starts with the adapter's name, which we give anyway. */
static json_t *refusal(const struct probe *probe, char *output)
{
	char *last = NULL;
	for (char *line; (line = next_message(&output));)
		last = line;
	if (!last) {
		OWNED_TEXT status = status_text(probe->status);
		OWNED_TEXT cause = format("its provider gives %s", status);
		return unusable(cause, "check its line in dat.conf, and that its device is there");
	}
	size_t length = strlen(probe->entry.ia_name);
	if (strncmp(last, probe->entry.ia_name, length) == 0 && strncmp(last + length, ": ", 2) == 0)
		last += length + 2;
	const char *cure = cut_cure(last);
	return unusable(last, cure ? cure : "mend that, or use another adapter");
}

static json_t *description(const struct probe *probe)
{
	const DAT_IA_ATTR *limits = &probe->limits;
	return json_pack("{sb so so so so s{si si si si si sI si}}", "usable", true, "provider",
	                 json_text(probe->provider), "transport",
	                 json_text(*probe->transport ? probe->transport : NULL), "device",
	                 json_text(*probe->device ? probe->device : NULL), "address",
	                 json_address(&probe->address), "limits", "endpoints", limits->max_eps, "queue_depth",
	                 limits->max_dto_per_ep, "events", limits->max_evd_qlen, "segments",
	                 limits->max_iov_segments_per_dto, "reads", limits->max_rdma_read_per_ep_out,
	                 "message_bytes", (json_int_t)limits->max_message_size, "private_data_bytes",
	                 probe->private_data);
}

static json_t *outcome(const DAT_PROVIDER_INFO *entry)
{
	bool is_1_2 = entry->dapl_version_major == 1 && entry->dapl_version_minor == 2;
	if (entry->dapl_version_major != DAT_VERSION_MAJOR && !is_1_2) {
		OWNED_TEXT cause = format("it is for version %u.%u of the API, and Dapple serves 2.0 and 1.2",
		                          entry->dapl_version_major, entry->dapl_version_minor);
		return unusable(cause, "use an adapter whose line in dat.conf says u2.0 or u1.2");
	}
	static struct probe *probe;
	static bool hurried;
	if (!probe)
		probe = shared_memory(sizeof *probe);
	*probe = (struct probe){.entry = *entry, .hurried = hurried};
	uint64_t start = now_ns();
	OWNED_TEXT output = NULL;
	OWNED_TEXT death = describe_death(run_in_child(open_and_query, probe, &output));
	hurried |= probe->status != DAT_SUCCESS && now_ns() - start >= 10 * NS_PER_S;
	if (!probe->finished) {
		OWNED_TEXT cause =
			format("a process that opened it %s", death ? death : "was ended by its provider");
		return unusable(cause, "repair or remove the library that its line in dat.conf names");
	}
	if (probe->status != DAT_SUCCESS)
		return refusal(probe, output);
	if (probe->port_down)
		return unusable("its port is not active", "check its cable and its subnet manager");
	return description(probe);
}

json_t *probe_adapter(const DAT_PROVIDER_INFO *entry)
{
	json_t *adapter =
		json_pack("{so so sb}", "name", json_text(entry->ia_name), "api",
	                  json_sprintf("%u.%u", entry->dapl_version_major, entry->dapl_version_minor),
	                  "threadsafe", entry->is_thread_safe);
	json_merge(adapter, outcome(entry));
	return adapter;
}

bool is_usable(const json_t *adapter)
{
	return flag_at(adapter, "usable");
}

void group_by_cure(json_t *by_cure, json_t *adapter)
{
	json_group(by_cure, text_at(adapter, "cure"), json_incref(adapter));
}
