#include "base/os/thread.h"

#include "base/log.h"
#include "base/os/clock.h"
#include "base/os/system.h"

#include <link.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/*
 * The usual limit for a stack, as the program's own code runs on these threads: its allocator, and CNO
 * agents. By default they would get `ulimit -s`, which jobs raise to gigabytes.
 */
enum { STACK_BYTES = 8 << 20 };

static int add_thread_locals(struct dl_phdr_info *object, size_t size, void *total)
{
	(void)size;
	for (size_t i = 0; i < object->dlpi_phnum; i++)
		if (object->dlpi_phdr[i].p_type == PT_TLS)
			*(size_t *)total += object->dlpi_phdr[i].p_memsz + object->dlpi_phdr[i].p_align;
	return 0;
}

/* glibc takes the program's thread-local variables out of a thread's stack. */
static size_t stack_bytes(void)
{
	size_t total = STACK_BYTES;
	dl_iterate_phdr(add_thread_locals, &total);
	return total;
}

int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument)
{
	size_t stack = stack_bytes();
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, stack);
	sigset_t blocked, before;
	sigfillset(&blocked);
	sigdelset(&blocked, SIGSEGV); /* A fault in the program's memory belongs to its handler. */
	sigdelset(&blocked, SIGBUS);
	pthread_sigmask(SIG_SETMASK, &blocked, &before);
	int error = pthread_create(thread, &attributes, run, argument);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	pthread_attr_destroy(&attributes);
	if (error)
		log_error("cannot start a thread with a stack of %zu MiB: %s; raise ulimit -v or ulimit -u",
		          stack >> 20, strerror(error));
	else
		pthread_setname_np(*thread, name);
	return error;
}

/* This model never allocates, and so cannot fail. */
static _Thread_local pid_t own_id __attribute__((tls_model("initial-exec")));

static void forget_id(void)
{
	own_id = 0;
}

__attribute__((constructor)) static void watch_forks(void)
{
	pthread_atfork(NULL, NULL, forget_id);
}

pid_t thread_id(void)
{
	if (!own_id)
		own_id = gettid();
	return own_id;
}

void thread_prefer_short_turns(void)
{
	/* The kernel's struct sched_attr, whose header clashes with glibc's. */
	struct {
		uint32_t size, policy;
		uint64_t flags;
		int32_t nice;
		uint32_t priority;
		uint64_t runtime_ns, deadline_ns, period_ns;
	} attributes = {0};
	if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) == 0 &&
	    attributes.policy == SCHED_OTHER) {
		/* Linux 6.12 and later take this as the time slice; earlier ones favour sleepers anyway. */
		attributes.runtime_ns = 100 * NS_PER_US;
		syscall(SYS_sched_setattr, 0, &attributes, 0);
	}
}
