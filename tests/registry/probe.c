/*
 * Uses the registry as its arguments say, and prints the outcomes. Each is an action and its subject:
 * list MAX, open NAME, open-threadsafe NAME, query NAME, chdir FOLDER, count FOLDER (of /proc, say),
 * or settings all, which shows those that are seen.
 */
#include "base/settings.h"

#include <dat2/dat_ib_extensions.h>
#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

static DAT_RETURN list(DAT_COUNT capacity)
{
	enum { MOST = 1000 };
	static DAT_PROVIDER_INFO infos[MOST];
	DAT_PROVIDER_INFO *pointers[MOST];
	for (size_t i = 0; i < MOST; i++)
		pointers[i] = &infos[i];

	DAT_COUNT count;
	DAT_RETURN status = dat_registry_list_providers(capacity < MOST ? capacity : MOST, &count, pointers);
	if (status != DAT_SUCCESS)
		printf("total %d\n", count);
	for (DAT_COUNT i = 0; status == DAT_SUCCESS && i < count; i++)
		printf("%s u%u.%u %sthreadsafe\n", infos[i].ia_name, infos[i].dapl_version_major,
		       infos[i].dapl_version_minor, infos[i].is_thread_safe ? "" : "non");
	return status;
}

static DAT_RETURN open_and_close(char *name, DAT_BOOLEAN thread_safe)
{
	DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
	DAT_IA_HANDLE ia;
	DAT_RETURN status = dat_ia_openv(name, 8, &evd, &ia, 2, 0, thread_safe);
	return status == DAT_SUCCESS ? dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG) : status;
}

static DAT_RETURN query(char *name)
{
	DAT_HANDLE handle;
	DAT_IA_ATTR ia_attr;
	DAT_PROVIDER_ATTR provider_attr;
	DAT_RETURN status = dat_ib_open_query(name, &handle, DAT_IA_FIELD_ALL, &ia_attr,
	                                      DAT_PROVIDER_FIELD_ALL, &provider_attr);
	return status == DAT_SUCCESS ? dat_ib_close_query(handle) : status;
}

static DAT_RETURN count_files(const char *path)
{
	DIR *folder = opendir(path);
	if (!folder)
		return DAT_INVALID_PARAMETER;
	int count = 0;
	while (readdir(folder))
		count++;
	closedir(folder);
	printf("%d in %s\n", count, path);
	return DAT_SUCCESS;
}

static DAT_RETURN show_settings(void)
{
	printf("set-uid %lu\n", getauxval(AT_SECURE));
	for (enum setting setting = 0; setting < SETTING_COUNT; setting++)
		if (setting_text(setting))
			printf("%s %lu\n", setting_text(setting), (unsigned long)setting_number(setting));
	return DAT_SUCCESS;
}

static DAT_RETURN act(const char *action, char *subject)
{
	if (strcmp(action, "list") == 0)
		return list((DAT_COUNT)strtol(subject, NULL, 10));
	if (strcmp(action, "open") == 0)
		return open_and_close(subject, DAT_FALSE);
	if (strcmp(action, "open-threadsafe") == 0)
		return open_and_close(subject, DAT_TRUE);
	if (strcmp(action, "query") == 0)
		return query(subject);
	if (strcmp(action, "settings") == 0)
		return show_settings();
	if (strcmp(action, "count") == 0)
		return count_files(subject);
	return strcmp(action, "chdir") == 0 && chdir(subject) == 0 ? DAT_SUCCESS : DAT_INVALID_PARAMETER;
}

int main(int argc, char **argv)
{
	for (int i = 1; i + 1 < argc; i += 2) {
		const char *type, *subtype;
		dat_strerror(act(argv[i], argv[i + 1]), &type, &subtype);
		printf("= %s%s%s\n", type, *subtype ? " " : "", subtype);
	}
	return 0;
}
