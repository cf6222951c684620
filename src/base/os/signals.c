#include "base/os/signals.h"

#include "base/sync/process_lock.h"

#include <stddef.h>

static const int fatal[FATAL_SIGNALS] = {SIGINT, SIGILL, SIGABRT, SIGBUS, SIGSEGV, SIGTERM};

/* Scopes of several threads may overlap, and a later one must not save what a library has just set. */
static unsigned scopes;
static struct signal_handlers first;

PROCESS_LOCK(scopes = 0)

struct signal_handlers signal_handlers_save(void)
{
	lock();
	for (size_t i = 0; i < FATAL_SIGNALS && !scopes; i++)
		sigaction(fatal[i], NULL, &first.actions[i]);
	scopes++;
	struct signal_handlers saved = first;
	unlock();
	return saved;
}

void signal_handlers_restore(const struct signal_handlers *saved)
{
	lock();
	for (size_t i = 0; i < FATAL_SIGNALS; i++) {
		struct sigaction now;
		if (sigaction(fatal[i], NULL, &now) == 0 && now.sa_handler != saved->actions[i].sa_handler)
			sigaction(fatal[i], &saved->actions[i], NULL);
	}
	scopes--;
	unlock();
}
