#include "base/log.h"

#include "base/log_file.h"
#include "base/os/clock.h"
#include "base/settings.h"

#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

enum { OLD_ERRORS_AND_WARNINGS = 3 }; /* In DAPL_DBG_TYPE. */
enum { ERRORS_AT_ONCE = 1000 };
enum outlet { TO_STDERR = 1, TO_FILE = 2 };

char *log_origin(char text[static LOG_ORIGIN_SIZE])
{
	struct utsname host;
	uname(&host);
	(void)snprintf(text, LOG_ORIGIN_SIZE, "dapple: %s[%d]", host.nodename, getpid());
	return text;
}

__attribute__((format(printf, 2, 0))) static void write_line(unsigned outlets, const char *format,
                                                             va_list arguments)
{
	int saved_errno = errno;
	char origin[LOG_ORIGIN_SIZE], line[1024];
	size_t start = (size_t)snprintf(line, sizeof line, "%s: ", log_origin(origin)), length;
	(void)vsnprintf(line + start, sizeof line - start, format, arguments);
	for (length = 0; line[length]; length++)
		if ((unsigned char)line[length] < ' ' || line[length] == 0x7f)
			line[length] = '?';
	line[length++] = '\n';
	/* Callers hold locks, and write() is a cancellation point. */
	if (outlets & TO_STDERR && !file_is_full(STDERR_FILENO))
		syscall(SYS_write, STDERR_FILENO, line, length);
	if (outlets & TO_FILE)
		log_file_write(line + start, length - start);
	errno = saved_errno;
}

void log_asked(const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	write_line(TO_STDERR | TO_FILE, format, arguments);
	va_end(arguments);
}

void log_keep(const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	write_line(TO_FILE, format, arguments);
	va_end(arguments);
}

/* Each line is a debt of one second. Needs no lock, which a forked child could find taken. */
static bool may_report(void)
{
	static _Atomic uint64_t paid_at_ns, left_out;
	uint64_t now = now_ns(), paid_at = atomic_load_explicit(&paid_at_ns, memory_order_relaxed);
	do {
		if (paid_at >= now + ERRORS_AT_ONCE * NS_PER_S) {
			if (atomic_fetch_add_explicit(&left_out, 1, memory_order_relaxed) == 0)
				log_asked("too many errors; some are left out");
			return false;
		}
	} while (!atomic_compare_exchange_weak_explicit(&paid_at_ns, &paid_at, MAX(paid_at, now) + NS_PER_S,
	                                                memory_order_relaxed, memory_order_relaxed));
	if (paid_at <= now)
		atomic_store_explicit(&left_out, 0, memory_order_relaxed);
	return true;
}

void log_error(const char *format, ...)
{
	if (!may_report())
		return;
	va_list arguments;
	va_start(arguments, format);
	write_line(TO_STDERR | TO_FILE, format, arguments);
	va_end(arguments);
}

static bool debugging;

/* As the library loads: its own threads must not read the environment, which the program may be changing. */
__attribute__((constructor)) static void read_settings(void)
{
	uint64_t old_mask = setting_number(SETTING_DBG_TYPE) | setting_number(SETTING_DBG_LEVEL);
	debugging = setting_number(SETTING_DEBUG) || old_mask > OLD_ERRORS_AND_WARNINGS;
}

void log_debug(const char *format, ...)
{
	if (!debugging)
		return;
	va_list arguments;
	va_start(arguments, format);
	write_line(TO_STDERR, format, arguments);
	va_end(arguments);
}
