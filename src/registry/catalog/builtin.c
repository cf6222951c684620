#include "registry/catalog/builtin.h"

#include "net/host.h"
#include "registry/catalog/devices.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* `library` is a file beside libdat2. The strings are copied. */
static bool append(struct list *entries, const char *name, const char *library, const char *parameters)
{
	struct ia_entry entry = {
		.info = {.dapl_version_major = DAT_VERSION_MAJOR,
	                 .dapl_version_minor = DAT_VERSION_MINOR,
	                 .is_thread_safe = DAT_THREADSAFE},
		.library = library,
		.parameters = parameters,
		.builtin = true,
	};
	(void)snprintf(entry.info.ia_name, sizeof entry.info.ia_name, "%s", name);
	return entries_append(entries, &entry);
}

static bool append_cma_interface(void *entries, const char *interface)
{
	char name[32], parameters[32];
	(void)snprintf(name, sizeof name, "dapple-cma-%s", interface);
	(void)snprintf(parameters, sizeof parameters, "%s 0", interface);
	return append(entries, name, "libdaplofa.so.2", parameters);
}

/* Those of one connection manager. */
struct device_entries {
	struct list *entries;
	const char *manager;
};

static bool append_port(void *context, const char *device, const char *port)
{
	const struct device_entries *to = context;
	char name[96], library[32], parameters[96];
	(void)snprintf(name, sizeof name, "dapple-%s-%s-%s", to->manager, device, port);
	(void)snprintf(library, sizeof library, "libdaplo%s.so.2", to->manager);
	(void)snprintf(parameters, sizeof parameters, "%s %s", device, port);
	return append(to->entries, name, library, parameters);
}

static bool append_software(struct list *entries)
{
	return append(entries, "dapple", "libdapple.so.2", "auto") &&
	       append(entries, "dapple-shm", "libdapple.so.2", "shm") &&
	       append(entries, "dapple-tcp", "libdapple.so.2", "tcp");
}

static bool introduces_label(const struct host *host, const struct host_address *own)
{
	const struct host_address *first = host->addresses;
	while (strcmp(first->label, own->label) != 0)
		first++;
	return first == own;
}

static bool append_interfaces(struct list *entries, const char *transport)
{
	struct host *host = host_read();
	if (!host)
		return errno != ENOMEM;
	bool appended = true;
	host_for_each (own, host) {
		char name[32], parameters[32];
		(void)snprintf(name, sizeof name, "dapple-%s-%s", transport, own->label);
		(void)snprintf(parameters, sizeof parameters, "%s %s", transport, own->label);
		if (appended && introduces_label(host, own))
			appended = append(entries, name, "libdapple.so.2", parameters);
	}
	free(host);
	return appended;
}

static bool append_plain(struct list *entries)
{
	return append(entries, "dapple-iwarp", "libdapple.so.2", "iwarp") &&
	       append_interfaces(entries, "iwarp");
}

/* Such an adapter opens even where its device cannot be seen, as it then goes through the daemon. */
static bool append_named_mcm(struct list *entries, const char *name)
{
	char device[68], *dash = sscanf(name, "dapple-mcm-%67s", device) == 1 ? strrchr(device, '-') : NULL;
	if (!dash)
		return true;
	*dash = '\0';
	return append_port(&(struct device_entries){entries, "mcm"}, device, dash + 1);
}

static bool append_fabric(void *entries, const char *provider)
{
	char name[64];
	(void)snprintf(name, sizeof name, "dapple-ofi-%s", provider);
	return append(entries, name, "libdappleofi.so.2", provider);
}

/* Any of libfabric's providers opens by name. A list has those whose hardware is there. */
static bool append_fabrics(struct list *entries, const char *name)
{
	char provider[32];
	if (!name)
		return !DAPPLE_OFI || devices_each_fabric(append_fabric, entries);
	return sscanf(name, "dapple-ofi-%31s", provider) != 1 || append_fabric(entries, provider);
}

/* That spares an open the search for devices that it does not name. */
static bool may_name(const char *name, const char *prefix)
{
	return !name || strncmp(name, prefix, strlen(prefix)) == 0;
}

static bool append_devices(struct list *entries, const char *name, bool ready)
{
	struct device_entries scm = {entries, "scm"}, ucm = {entries, "ucm"}, mcm = {entries, "mcm"};
	return (!may_name(name, "dapple-cma-") ||
	        devices_each_interface(ready, append_cma_interface, entries)) &&
	       (!may_name(name, "dapple-scm-") || devices_each_port(ready, append_port, &scm)) &&
	       (!may_name(name, "dapple-ucm-") || devices_each_port(ready, append_port, &ucm)) &&
	       (!may_name(name, "dapple-mcm-") || devices_each_port(ready, append_port, &mcm));
}

/* Programs take the first, so devices that cannot work come last. */
bool builtin_append(struct list *entries, const char *name)
{
	return append_devices(entries, name, true) &&
	       (!may_name(name, "dapple") || append_software(entries)) && append_fabrics(entries, name) &&
	       (!may_name(name, "dapple-tcp-") || append_interfaces(entries, "tcp")) &&
	       (!may_name(name, "dapple-mcm") || append(entries, "dapple-mcm", "libdaplomcm.so.2", "")) &&
	       (!may_name(name, "dapple-iwarp") || append_plain(entries)) &&
	       append_devices(entries, name, false) && (!name || append_named_mcm(entries, name));
}
