#include "base/os/sysfs.h"

#include <glob.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

char *sysfs_read(char *text, size_t size, const char *pattern, ...)
{
	char path[PATH_MAX];
	va_list arguments;
	va_start(arguments, pattern);
	(void)vsnprintf(path, sizeof path, pattern, arguments);
	va_end(arguments);
	FILE *file = fopen(path, "re");
	size_t length = file ? fread(text, 1, size - 1, file) : 0;
	if (file)
		(void)fclose(file);
	text[length && text[length - 1] == '\n' ? length - 1 : length] = '\0';
	return text;
}

bool sysfs_may_open_device(const char *device)
{
	glob_t files;
	if (glob("/sys/class/infiniband_verbs/uverbs*", 0, NULL, &files) != 0)
		return false;
	bool allowed = false;
	for (size_t i = 0; i < files.gl_pathc && !allowed; i++) {
		char served[64], node[64];
		sysfs_read(served, sizeof served, "%s/ibdev", files.gl_pathv[i]);
		(void)snprintf(node, sizeof node, "/dev/infiniband%.32s", strrchr(files.gl_pathv[i], '/'));
		allowed = strcmp(served, device) == 0 && access(node, R_OK | W_OK) == 0;
	}
	globfree(&files);
	return allowed;
}
