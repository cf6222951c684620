#include "base/os/memory_file.h"

#include "base/os/fd.h"
#include "base/os/system.h"
#include "base/sync/cancel.h"

#include <limits.h>

#define MEMFD_PREFIX "/memfd:"
#define FOLDER "/dev/shm/"

/* Flags that no kernel knows make this a mere question. */
static bool kernel_lacks_memfd(void)
{
	int error = errno;
	bool lacks = memfd_create("", UINT_MAX) < 0 && errno == ENOSYS;
	errno = error;
	return lacks;
}

static int create_deleted_file(const char *label)
{
	char path[NAME_MAX];
	(void)snprintf(path, sizeof path, FOLDER "%s.XXXXXX", label);
	struct cancellation cancellation = cancellation_forbid();
	int file = mkostemp(path, O_CLOEXEC);
	if (file >= 0)
		unlink(path);
	cancellation_restore(cancellation);
	return file;
}

int memory_file_create(const char *label)
{
	int file = memfd_create(label, MFD_CLOEXEC | MFD_ALLOW_SEALING);
	return fd_own(file < 0 && errno == ENOSYS ? create_deleted_file(label) : file);
}

bool memory_file_seal(int file, bool may_grow)
{
	return fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL | (may_grow ? 0 : F_SEAL_GROW)) == 0 ||
	       kernel_lacks_memfd();
}

bool memory_file_is_safe(int file, struct stat *status)
{
	int seals = fcntl(file, F_GET_SEALS);
	if ((seals < 0 && errno == ENOMEM) || fstat(file, status) != 0)
		return false;
	if (seals >= 0 && seals & F_SEAL_SHRINK)
		return true;
	errno = EPROTO;
	/* A process of the same user could as well send a signal. */
	return kernel_lacks_memfd() && S_ISREG(status->st_mode) && status->st_uid == geteuid();
}

const char *memory_file_label(const char *link)
{
	if (strncmp(link, MEMFD_PREFIX, strlen(MEMFD_PREFIX)) == 0)
		return link + strlen(MEMFD_PREFIX);
	return strncmp(link, FOLDER, strlen(FOLDER)) == 0 ? link + strlen(FOLDER) : NULL;
}
