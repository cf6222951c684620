#include "waiter.h"

#include "options.h"

#include <string.h>
#include <time.h>
#include <unistd.h>

pthread_t start_thread(void *(*run)(void *), void *argument)
{
	pthread_t thread;
	CHECK_EQ(pthread_create(&thread, NULL, run, argument), 0);
	return thread;
}

void *join_thread(pthread_t thread)
{
	void *result;
	CHECK_EQ(pthread_join(thread, &result), 0);
	return result;
}

static void *wait_for_ever(void *argument)
{
	struct waiter *waiter = argument;
	pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
	waiter->tid = gettid();
	if (waiter->threshold)
		waiter->status = dat_evd_wait(waiter->handle, DAT_TIMEOUT_INFINITE, waiter->threshold,
		                              &waiter->event, &waiter->more);
	else
		waiter->status = dat_cno_wait(waiter->handle, DAT_TIMEOUT_INFINITE, &waiter->notifier);
	waiter->returned = true;
	return NULL;
}

bool is_blocked(int tid)
{
	char path[40], state = 0;
	snprintf(path, sizeof(path), "/proc/self/task/%d/stat", tid);
	FILE *file = fopen(path, "re");
	if (!file)
		return false;
	int fields = fscanf(file, "%*d (%*[^)]) %c", &state);
	fclose(file);
	return fields == 1 && state == 'S';
}

/* With no other thread in the library, it cannot be blocked on a lock for long. */
static bool is_asleep(const struct waiter *waiter)
{
	CHECK(!waiter->returned);
	for (int look = 0; look < 3; look++) {
		if (!is_blocked(waiter->tid))
			return false;
		sleep_us(500);
	}
	return true;
}

void begin_waiting(struct waiter *waiter, DAT_EVD_HANDLE evd, DAT_COUNT threshold)
{
	*waiter = (struct waiter){.handle = evd, .threshold = threshold};
	waiter->thread = start_thread(wait_for_ever, waiter);
	SPIN_UNTIL(waiter->tid);
}

void wait_on_evd(struct waiter *waiter, DAT_EVD_HANDLE evd, DAT_COUNT threshold)
{
	begin_waiting(waiter, evd, threshold);
	EVENTUALLY(is_asleep(waiter));
}

void wait_on_cno(struct waiter *waiter, DAT_CNO_HANDLE cno)
{
	wait_on_evd(waiter, cno, 0);
}

void expect_still_waiting(struct waiter *waiter)
{
	sleep_us(options.moment_us);
	CHECK(!waiter->returned);
}

DAT_RETURN waiter_result(struct waiter *waiter)
{
	EVENTUALLY(waiter->returned);
	join_thread(waiter->thread);
	return waiter->status;
}

struct rival {
	void (*run)(struct side *);
	struct side *side;
	uint64_t handicap_us;
	atomic_int *ready;
};

static void *run_rival(void *argument)
{
	struct rival *rival = argument;
	++*rival->ready;
	SPIN_UNTIL(*rival->ready == 2);
	uint64_t start = now_us() + rival->handicap_us;
	while (now_us() < start)
		;
	rival->run(rival->side);
	return NULL;
}

void race(void (*first)(struct side *), struct side *a, void (*second)(struct side *), struct side *b)
{
	atomic_int ready = 0;
	struct rival rivals[] = {{first, a, 0, &ready}, {second, b, 0, &ready}};
	rivals[random_below(2)].handicap_us = random_below(1U << random_below(9));
	pthread_t thread = start_thread(run_rival, &rivals[1]);
	run_rival(&rivals[0]);
	join_thread(thread);
}
