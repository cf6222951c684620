#include "cli/locate.h"

#include "cli/output.h"

#include <dlfcn.h>
#include <err.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

char *find_program(const char *name)
{
	if (strchr(name, '/'))
		return access(name, F_OK) == 0 ? format("%s", name) : NULL;
	const char *path = secure_getenv("PATH");
	OWNED_TEXT folders = format("%s", path ? path : "/bin:/usr/bin");
	for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));) {
		char *candidate = format("%s/%s", *folder ? folder : ".", name);
		struct stat status;
		if (stat(candidate, &status) == 0 && S_ISREG(status.st_mode) && access(candidate, X_OK) == 0)
			return candidate;
		free(candidate);
	}
	return NULL;
}

char *folder_of_loaded(const char *library)
{
	char origin[PATH_MAX];
	void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
	char *folder = handle && dlinfo(handle, RTLD_DI_ORIGIN, origin) == 0 ? realpath(origin, NULL) : NULL;
	if (!folder)
		errx(EXIT_FAILURE, "cannot tell where %s was loaded from", library);
	return folder;
}
