/*
 * Sixteen processes, in pairs, load and unload a plug-in that uses libdat2, as an MPI does with its
 * transports. This program does not link the library, so only the plug-in holds it.
 */
#include "life.h"

#include <dlfcn.h>
#include <err.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PAIRS = 8 };

static bool is_loaded(const char *name)
{
	return dlopen(name, RTLD_NOW | RTLD_NOLOAD);
}

static _Noreturn void live_many_lives(struct life life)
{
	for (bool more = true; more; life.number++) {
		void *plugin = dlopen(PLUGIN, RTLD_NOW);
		live_function *once = plugin ? (live_function *)dlsym(plugin, "live") : NULL;
		if (!once)
			errx(EXIT_FAILURE, "%s", dlerror());
		more = once(&life);
		if (dlclose(plugin) != 0 || is_loaded(PLUGIN))
			errx(EXIT_FAILURE, "the plug-in cannot be unloaded");
	}
	exit(EXIT_SUCCESS);
}

static void start_pair(char *adapter)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) != 0)
		err(EXIT_FAILURE, "socketpair");
	for (int i = 0; i < 2; i++) {
		pid_t pid = fork();
		if (pid < 0)
			err(EXIT_FAILURE, "fork");
		if (pid == 0) {
			close(ends[!i]);
			live_many_lives((struct life){.adapter = adapter, .partner = ends[i], .listens = i});
		}
	}
	close(ends[0]);
	close(ends[1]);
}

int main(int argc, char **argv)
{
	if (argc != 2)
		errx(EXIT_FAILURE, "usage: %s ADAPTER", argv[0]);
	if (is_loaded("libdat2.so.2"))
		errx(EXIT_FAILURE, "libdat2 is loaded already, so this run would show nothing");
	for (int i = 0; i < PAIRS; i++)
		start_pair(argv[1]);
	int failures = 0;
	for (int status; wait(&status) > 0;) {
		if (status != 0)
			warnx("a process ended with the wait status %#x", (unsigned)status);
		failures += status != 0;
	}
	return failures != 0;
}
