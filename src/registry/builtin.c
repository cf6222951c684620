#include "registry/builtin.h"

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

static bool append_software(struct list *entries)
{
	return append(entries, "dapple", "libdapple.so.2", "auto") &&
	       append(entries, "dapple-shm", "libdapple.so.2", "shm");
}

/* In the order of listing. The prefix spares an open the search for devices that it does not name. */
static const struct family {
	const char *prefix; /* Of every name in the family. */
	bool (*append)(struct list *entries);
} families[] = {
	{"dapple", append_software},
};

bool builtin_append(struct list *entries, const char *name)
{
	for (size_t i = 0; i < sizeof families / sizeof *families; i++) {
		const struct family *family = &families[i];
		bool wanted = !name || strncmp(name, family->prefix, strlen(family->prefix)) == 0;
		if (wanted && !family->append(entries))
			return false;
	}
	return true;
}
