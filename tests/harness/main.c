/* Chooses the tests, and runs each in a process of its own while cmocka keeps the score. */
#include "process.h"
#include "suite.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <err.h>
#include <errno.h>
#include <fnmatch.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum { MAX_TESTS = 512, WATCHDOG_PATIENCES = 6 };

static struct test {
	char name[128];
	void (*run)(void);
} tests[MAX_TESTS];
static size_t test_count;

const char *__tsan_default_options(void);
const char *__tsan_default_options(void)
{
	return "detect_deadlocks=1 second_deadlock_stack=1 halt_on_error=1 atexit_sleep_ms=0";
}

/* Tests look at the library's descriptors from outside, which seems to race with their opening and closing.
 */
const char *__tsan_default_suppressions(void);
const char *__tsan_default_suppressions(void)
{
	return "race:count_entries\nrace:^fd_close$\nrace:nothing_has_a_name_in_the_file_system\n"
	       "race:^open_library$"; /* It cannot see the loader's lock, which orders a provider's
	                                 constructors. */
}

/* Cancellation leaves a thread's stack poisoned, and AddressSanitizer's own clean-up trips over that. */
const char *__asan_default_suppressions(void);
const char *__asan_default_suppressions(void)
{
	return "interceptor_name:sigaltstack";
}

/* Version 1.17 leaks a little for each endpoint and connection. tests/ofi/layer.c checks that Dapple closes
 * all. */
const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void)
{
	return "leak:libfabric.so";
}

void register_test(const char *file, const char *behaviour, void (*run)(void))
{
	CHECK(test_count < MAX_TESTS);
	struct test *test = &tests[test_count++];
	snprintf(test->name, sizeof(test->name), "%.*s.%s", (int)strcspn(file, "."), file, behaviour);
	test->run = run;
}

static void open_and_close(void)
{
	DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
	DAT_IA_HANDLE ia;
	CHECK_OK(dat_ia_open(options.adapter, 1, &async, &ia));
	CHECK_OK(dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG));
}

static int run_here(void (*run)(void))
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	trace_fatal_signals();
	if (options.refuse_process_vm)
		refuse_process_vm();
	if (traits.keeps_device)
		open_and_close();
	struct usage before = usage_at_start();
	run();
	expect_released(before);
	return EXIT_SUCCESS;
}

static void run_apart(void **state)
{
	struct test *test = *state;
	uint64_t start = now_us();
	uint64_t limit =
		(uint64_t)options.patience_us * WATCHDOG_PATIENCES * (1 + options.scale_percent / 200);
	int status = process_reap(process_start("--here", test->name, -1), options.duration_us + limit);
	if (now_us() - start > 1000000)
		report("took %.1f s", (double)(now_us() - start) / 1e6);
	if (WIFSIGNALED(status))
		fail_msg("%s", strsignal(WTERMSIG(status)));
	else if (WEXITSTATUS(status) == EXIT_SKIPPED)
		skip();
	else
		assert_int_equal(WEXITSTATUS(status), EXIT_SUCCESS);
}

/* The last pattern that matches decides. */
static bool is_chosen(const char *name, char **patterns)
{
	bool chosen = !*patterns || **patterns == '-';
	for (; *patterns; patterns++) {
		bool excludes = **patterns == '-';
		if (fnmatch(*patterns + excludes, name, 0) == 0)
			chosen = !excludes;
	}
	return chosen;
}

/* A test that was renamed would otherwise drop out of a run unseen. */
static void expect_match(const char *pattern)
{
	for (const struct test *test = tests; test < tests + test_count; test++)
		if (fnmatch(pattern + (*pattern == '-'), test->name, 0) == 0)
			return;
	errx(EXIT_FAILURE, "no test matches %s; --list shows their names", pattern);
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 && argv[1][0] == '-' ? *++argv : "";
	bool peer = !strcmp(mode, "--peer"), here = !strcmp(mode, "--here"), list = !strcmp(mode, "--list");
	if (!argv[1] || (*mode && !peer && !here && !list))
		errx(EXIT_FAILURE, "usage: %s [--list | --here] ADAPTER [[-]PATTERN...]",
		     program_invocation_short_name);
	read_options(argv[1]);
	if (peer)
		return run_here(peer_serve);

	for (char **pattern = argv + 2; *pattern; pattern++)
		expect_match(*pattern);
	static struct CMUnitTest chosen[MAX_TESTS];
	size_t count = 0;
	for (struct test *test = tests; test < tests + test_count; test++) {
		if (!is_chosen(test->name, argv + 2))
			continue;
		if (here)
			return run_here(test->run);
		if (list)
			puts(test->name);
		chosen[count++] = (struct CMUnitTest){test->name, run_apart, .initial_state = test};
	}
	if (!count)
		errx(EXIT_FAILURE, "the patterns leave no test");
	return !list && _cmocka_run_group_tests(options.adapter, chosen, count, NULL, NULL);
}
