#include "base/log.h"

#include "base/settings.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { OLD_ERRORS_AND_WARNINGS = 3 }; /* In DAPL_DBG_TYPE. */

__attribute__((format(printf, 1, 0))) static void write_line(const char *format, va_list arguments)
{
	int saved_errno = errno;
	char line[1024] = "dapple: ";
	size_t length = strlen(line);
	(void)vsnprintf(line + length, sizeof line - length, format, arguments);
	for (; line[length]; length++)
		if ((unsigned char)line[length] < ' ' || line[length] == 0x7f)
			line[length] = '?';
	line[length++] = '\n';
	/* Callers hold locks, and write() is a cancellation point. */
	syscall(SYS_write, STDERR_FILENO, line, length);
	errno = saved_errno;
}

void log_error(const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	write_line(format, arguments);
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
	write_line(format, arguments);
	va_end(arguments);
}
