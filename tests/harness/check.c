#include "check.h"

#include "options.h"

#include <backtrace.h>
#include <inttypes.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static _Thread_local char latest_note[200];

static int print_frame(void *unused, uintptr_t address, const char *file, int line, const char *function)
{
	(void)unused;
	(void)address;
	if (file && function)
		dprintf(STDERR_FILENO, "    %s:%d: %s\n", file, line, function);
	return 0;
}

static void print_trouble(void *unused, const char *message, int error)
{
	(void)unused;
	dprintf(STDERR_FILENO, "    no call stack: %s (error %d)\n", message, error);
}

static void print_context(void)
{
	if (*latest_note)
		dprintf(STDERR_FILENO, "  case: %s\n", latest_note);
	backtrace_full(backtrace_create_state(NULL, true, print_trouble, NULL), 1, print_frame, print_trouble,
	               NULL);
}

void fail_test(const char *format, ...)
{
	char message[500];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	dprintf(STDERR_FILENO, "  process %d, seed %" PRIu64 ": %s\n", getpid(), options.seed, message);
	print_context();
	_exit(EXIT_FAILURE);
}

void skip_test(const char *heading, const char *why)
{
	report("%s: %s", heading, why);
	_exit(EXIT_SKIPPED);
}

void note(const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(latest_note, sizeof(latest_note), format, arguments);
	va_end(arguments);
}

void report(const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	printf("  ");
	vprintf(format, arguments);
	printf("\n");
	va_end(arguments);
	fflush(stdout);
}

static void trace_and_die(int number)
{
	print_context();
	raise(number);
}

void trace_fatal_signals(void)
{
	struct sigaction action = {.sa_handler = trace_and_die, .sa_flags = (int)SA_RESETHAND};
	sigaction(SIGABRT, &action, NULL);
	if (!SANITIZED) { /* The sanitizers' own reports say more. */
		sigaction(SIGSEGV, &action, NULL);
		sigaction(SIGBUS, &action, NULL);
	}
}

void check_equal(const char *what, uint64_t actual, uint64_t expected)
{
	if (actual != expected)
		fail_test("%s is %" PRId64 " (%#" PRIx64 "), not %" PRId64 " (%#" PRIx64 ")", what, actual,
		          actual, expected, expected);
}

void check_status(const char *call, DAT_RETURN actual, DAT_RETURN expected, DAT_RETURN mask)
{
	if ((actual & mask) == expected)
		return;
	const char *type = "?", *subtype = "?", *expected_type = "?";
	dat_strerror(actual, &type, &subtype);
	dat_strerror(expected, &expected_type, NULL);
	fail_test("%s gave %#x (%s %s), not %#x (%s)", call, actual, type, subtype, expected, expected_type);
}

uint64_t now_us(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

void sleep_us(uint64_t duration)
{
	struct timespec left = {(time_t)(duration / 1000000), (long)(duration % 1000000 * 1000)};
	while (nanosleep(&left, &left))
		;
}

static void give_up_if_late(struct poll_state *state, const char *awaited)
{
	if (!state->deadline_us)
		state->deadline_us = now_us() + options.patience_us;
	else if (now_us() > state->deadline_us)
		fail_test("never came true: %s", awaited);
}

void nap_or_give_up(struct poll_state *state, const char *awaited)
{
	give_up_if_late(state, awaited);
	sleep_us(500);
}

void spin_or_give_up(struct poll_state *state, const char *awaited)
{
	if (++state->turns % 512)
		return;
	give_up_if_late(state, awaited);
	sched_yield(); /* There may be more spinners than cores. */
}
