/* Some libraries take over the signals that end a process, as they are loaded or first used. */
#pragma once

#include <signal.h>

enum { FATAL_SIGNALS = 6 };

struct signal_handlers {
	struct sigaction actions[FATAL_SIGNALS];
};

struct signal_handlers signal_handlers_save(void);
void signal_handlers_restore(const struct signal_handlers *saved);

/* At the end of the scope, the program has its own again. */
#define KEEP_SIGNAL_HANDLERS()                                                                               \
	__attribute__((cleanup(signal_handlers_restore), unused)) const struct signal_handlers handlers =    \
		signal_handlers_save()
