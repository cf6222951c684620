#include "tools.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>

void shell(const char *format, ...)
{
	char command[2048] = "PATH=$PATH:/usr/sbin:/sbin; set -e; ";
	size_t start = strlen(command);
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(command + start, sizeof command - start, format, arguments);
	va_end(arguments);
	if (system(command) != 0)
		fail_test("failed: %s", command + start);
}

void make_network(void)
{
	isolate_network(true);
	shell("ip link set lo mtu 1500 gso_max_segs 1");
}

void drop_packets(const char *match)
{
	shell("nft 'add table inet faults; add chain inet faults in { type filter hook input priority 0; }; "
	      "add rule inet faults in %s counter drop'",
	      match);
}

void heal(void)
{
	shell("nft list table inet faults | grep -q 'packets [1-9]'; nft delete table inet faults");
}

static int real_stderr;

void hear_complaints(void)
{
	int file = scratch_file();
	real_stderr = dup(STDERR_FILENO);
	CHECK(file >= 0 && real_stderr >= 0 && dup2(file, STDERR_FILENO) >= 0);
	close(file);
}

void expect_complaints(const char *const *texts, size_t count)
{
	char heard[2048] = "";
	ssize_t length = pread(STDERR_FILENO, heard, sizeof heard - 1, 0);
	CHECK(dup2(real_stderr, STDERR_FILENO) >= 0);
	close(real_stderr);
	size_t lines = 0;
	for (ssize_t i = 0; i < length; i++)
		lines += heard[i] == '\n' || i == length - 1;
	for (size_t i = 0; i < count; i++)
		if (!strstr(heard, texts[i]))
			fail_test("wanted a line with \"%s\" on stderr, but got: %s", texts[i], heard);
	if (lines != count)
		fail_test("wanted %zu lines on stderr, but got: %s", count, heard);
}

void expect_complaint(const char *text)
{
	expect_complaints(&text, 1);
}
