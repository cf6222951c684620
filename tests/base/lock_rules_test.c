/* The harness's checker finds what it is meant to. */
#include "base/os/futex.h"
#include "base/sync/lock.h"
#include "base/sync/mutex.h"
#include "harness/suite.h"

#include <ifaddrs.h>
#include <poll.h>
#include <sys/wait.h>

static struct fair_lock adapter;
static struct biased_lock domains[2];
static pthread_mutex_t cno = PTHREAD_MUTEX_INITIALIZER;

static void expect_complaint(void (*breach)(void), const char *complaint)
{
	int ends[2], status;
	CHECK(pipe(ends) == 0);
	pid_t child = fork();
	if (child == 0) {
		dup2(ends[1], STDERR_FILENO);
		options.lock_rules = true;
		biased_locks_enable();
		for (size_t i = 0; i < COUNT_OF(domains); i++) {
			biased_renew(&domains[i], LOCK_DOMAIN);
			biased_lock(&domains[i]);
			biased_unlock(&domains[i]);
		}
		breach();
		_exit(EXIT_SUCCESS);
	}
	close(ends[1]);
	char text[256] = "";
	CHECK(read(ends[0], text, sizeof text - 1) >= 0 && waitpid(child, &status, 0) == child);
	close(ends[0]);
	note("%s", text);
	CHECK(strstr(text, complaint) && WEXITSTATUS(status) == EXIT_FAILURE);
}

static void take_domain_under_cno(void)
{
	mutex_lock(&cno, LOCK_CNO);
	biased_lock(&domains[0]);
}

static void take_domains_downwards(void)
{
	biased_lock(&domains[1]);
	biased_lock(&domains[0]);
}

static void need_another_lock(void)
{
	biased_lock(&domains[0]);
	assert_locked(&adapter);
}

TEST(wrong_order_and_missing_lock_are_found)
{
	expect_complaint(take_domain_under_cno, "LOCK_DOMAIN is taken under LOCK_CNO");
	expect_complaint(take_domains_downwards, "LOCK_DOMAIN is taken under LOCK_DOMAIN");
	expect_complaint(need_another_lock, "is not held");
}

static void free_within_libc(void)
{
	struct ifaddrs *interfaces;
	biased_lock(&domains[0]);
	if (getifaddrs(&interfaces) == 0)
		freeifaddrs(interfaces);
}

static void wait_for_descriptors(void)
{
	fair_lock(&adapter);
	poll(NULL, 0, 1);
}

static void wait_after_a_waiver(void)
{
	fair_lock(&adapter);
	{
		WAIVE_LOCK_RULES();
		poll(NULL, 0, 1);
	}
	_Atomic uint32_t word = 0;
	futex_wait(&word, 1, 0);
}

TEST(freeing_and_blocking_under_a_lock_are_found)
{
	expect_complaint(free_within_libc, "free is called under LOCK_DOMAIN");
	expect_complaint(wait_for_descriptors, "poll is called under LOCK_ADAPTER");
	expect_complaint(wait_after_a_waiver, "futex_wait is called under LOCK_ADAPTER");
}
