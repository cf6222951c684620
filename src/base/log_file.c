#include "base/log_file.h"

#include "base/os/clock.h"
#include "base/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/utsname.h>
#include <unistd.h>

/* Callers hold locks, so libc's cancellation points are avoided throughout. */

static char folder[PATH_MAX];
static _Atomic uint64_t held; /* A process id above a descriptor: a forked child has a file of its own. */

/* As the library loads: its own threads must not read the environment, which the program may be changing. */
__attribute__((constructor)) static void read_folder(void)
{
	(void)snprintf(folder, sizeof folder, "%s", setting_text(SETTING_LOG_DIR) ?: "");
}

bool log_file_is_wanted(void)
{
	return *folder;
}

bool file_is_full(int file)
{
	struct rlimit limit;
	struct stat status;
	return getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY &&
	       fstat(file, &status) == 0 && S_ISREG(status.st_mode) &&
	       (rlim_t)status.st_size >= limit.rlim_cur;
}

/* The name can be guessed, and others may write to the folder. Gives -1 and errno on failure. */
static int open_file(void)
{
	struct utsname names;
	uname(&names);
	char path[PATH_MAX];
	errno = ENAMETOOLONG;
	if (snprintf(path, sizeof path, "%s/%s.%d.log", folder, names.nodename, getpid()) >= PATH_MAX)
		return -1;
	mkdir(folder, 0700);
	const int flags = O_WRONLY | O_APPEND | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY;
	int file = (int)syscall(SYS_openat, AT_FDCWD, path, flags | O_CREAT | O_EXCL, 0600);
	if (file >= 0 || errno != EEXIST)
		return file;
	file = (int)syscall(SYS_openat, AT_FDCWD, path, flags);
	struct stat status;
	if (file < 0 || (fstat(file, &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink == 1 &&
	                 status.st_uid == geteuid()))
		return file;
	syscall(SYS_close, file);
	errno = EEXIST;
	return -1;
}

static int file_in(uint64_t word)
{
	return word >> 32 == (uint64_t)getpid() ? (int)(uint32_t)word : -1;
}

int log_file_hold(void)
{
	uint64_t before = atomic_load_explicit(&held, memory_order_relaxed);
	if (!*folder || file_in(before) >= 0)
		return 0;
	int file = open_file();
	if (file < 0)
		return errno;
	if (!atomic_compare_exchange_strong_explicit(&held, &before,
	                                             (uint64_t)getpid() << 32 | (uint32_t)file,
	                                             memory_order_release, memory_order_relaxed))
		syscall(SYS_close, file);
	return 0;
}

static unsigned days_in(unsigned year, unsigned month)
{
	bool leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
	return month == 2 ? 28U + leap : 30 + (month + month / 8) % 2;
}

/* Not by gmtime_r(), which takes a lock, reads the environment and frees memory. */
static size_t format_time(char *text, size_t size)
{
	enum { DAY_S = 24 * 60 * 60 };
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	unsigned day = (unsigned)(now.tv_sec / DAY_S), second = (unsigned)(now.tv_sec % DAY_S), months = 0;
	for (unsigned days; day >= (days = days_in(1970 + months / 12, months % 12 + 1)); months++)
		day -= days;
	return (size_t)snprintf(text, size, "%u-%02u-%02uT%02u:%02u:%02u.%03uZ ", 1970 + months / 12,
	                        months % 12 + 1, day + 1, second / 3600, second / 60 % 60, second % 60,
	                        (unsigned)((uint64_t)now.tv_nsec / NS_PER_MS));
}

void log_file_write(const char *line, size_t length)
{
	if (!*folder)
		return;
	int kept = file_in(atomic_load_explicit(&held, memory_order_acquire));
	int file = kept >= 0 ? kept : open_file();
	if (file < 0)
		return;
	char time[64];
	struct iovec parts[] = {{time, format_time(time, sizeof time)}, {(void *)line, length}};
	if (!file_is_full(file))
		syscall(SYS_writev, file, parts, 2);
	if (kept < 0)
		syscall(SYS_close, file);
}
