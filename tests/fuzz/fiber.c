#include "fiber.h"

#include "asan.h"
#include "base/os/clock.h"
#include "fuzz.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <ucontext.h>

enum { STACK_BYTES = 512 * 1024 };

static struct fiber {
	enum { UNUSED, RUNNING, ENDED } state;
	void *(*run)(void *);
	void *argument;
	uint64_t deadline_ns;
	ucontext_t context;
	const void *stack;
	size_t stack_size;
} fibers[8], main_fiber, *current = &main_fiber;

static bool stirred;
bool fibers_are_on;
uint64_t clock_ns;

static void arrive(void *saved)
{
	bool from_main = current != &main_fiber;
	__sanitizer_finish_switch_fiber(saved, from_main ? &main_fiber.stack : NULL,
	                                from_main ? &main_fiber.stack_size : NULL);
}

/* Not with swapcontext(), of which AddressSanitizer warns. */
static void switch_to(struct fiber *next)
{
	struct fiber *self = current;
	void *saved = NULL;
	current = next;
	__sanitizer_start_switch_fiber(self->state == ENDED ? NULL : &saved, next->stack, next->stack_size);
	volatile bool resumed = false;
	getcontext(&self->context);
	if (!resumed) {
		resumed = true;
		setcontext(&next->context);
	}
	arrive(saved);
}

static void begin(void)
{
	arrive(NULL);
	current->run(current->argument);
	current->state = ENDED;
	stirred = true;
	switch_to(&main_fiber);
}

static void prepare(struct fiber *fiber)
{
	if (!fiber->stack)
		fiber->stack =
			mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	REQUIRE(fiber->stack != MAP_FAILED);
	fiber->stack_size = STACK_BYTES;
	__asan_unpoison_memory_region(fiber->stack, STACK_BYTES); /* The last user's frames never returned. */
	getcontext(&fiber->context);
	fiber->context.uc_stack = (stack_t){.ss_sp = (void *)fiber->stack, .ss_size = STACK_BYTES};
	makecontext(&fiber->context, begin, 0);
}

pthread_t fiber_self(void)
{
	return current == &main_fiber ? COUNT_OF(fibers) : (pthread_t)(current - fibers);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved ones. */

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *), void *argument)
{
	if (!fibers_are_on) /* libFuzzer has a thread of its own. */
		return __interceptor_pthread_create(thread, attributes, run, argument);
	for (*thread = 0; fibers[*thread].state != UNUSED;)
		REQUIRE(++*thread < COUNT_OF(fibers));
	struct fiber *fiber = &fibers[*thread];
	prepare(fiber);
	fiber->state = RUNNING;
	fiber->run = run;
	fiber->argument = argument;
	return 0;
}

int pthread_setname_np(pthread_t thread, const char *name)
{
	(void)thread, (void)name;
	return 0;
}

int pthread_join(pthread_t thread, void **result)
{
	(void)result;
	AWAIT(fibers[thread].state == ENDED, NEVER);
	fibers[thread].state = UNUSED;
	return 0;
}

int pthread_mutex_lock(pthread_mutex_t *mutex)
{
	if (pthread_mutex_trylock(mutex) != 0)
		AWAIT(pthread_mutex_trylock(mutex) == 0, NEVER);
	return 0;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

void fiber_stir(void)
{
	stirred = true;
}

bool fibers_run(void)
{
	stirred = false;
	for (size_t i = 0; i < COUNT_OF(fibers); i++)
		if (fibers[i].state == RUNNING)
			switch_to(&fibers[i]);
	return stirred;
}

void fiber_wait(uint64_t deadline_ns)
{
	if (current != &main_fiber) {
		current->deadline_ns = deadline_ns;
		switch_to(&main_fiber);
	} else if (!fibers_run()) {
		for (size_t i = 0; i < COUNT_OF(fibers); i++)
			if (fibers[i].state == RUNNING)
				deadline_ns = MIN(deadline_ns, fibers[i].deadline_ns);
		bool deadlock = deadline_ns == NEVER;
		REQUIRE(!deadlock);
		clock_ns = MAX(clock_ns, deadline_ns);
	}
}

bool fibers_are_gone(void)
{
	for (size_t i = 0; i < COUNT_OF(fibers); i++)
		if (fibers[i].state != UNUSED)
			return false;
	return true;
}
