/* mpxyd: RDMA for processes that have no device. */
#include "base/adapter_list.h"
#include "base/log.h"
#include "mpxyd/process.h"
#include "mpxyd/server.h"

#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

static const char usage[] = "usage: mpxyd [-P | -d] [-O FILE]\n"
			    "       mpxyd -k | -s [-d] [-O FILE]\n"
			    "Gives RDMA to the programs that open dapple-mcm.\n"
			    "  -O FILE  read this instead of " DEFAULT_CONFIG_PATH "\n"
			    "  -P       stay in the foreground\n"
			    "  -d       the same, with the log and the lock file beside the socket\n"
			    "  -k       stop the running daemon\n"
			    "  -s       print its counters and clients\n"
			    "mpxyd(8) and mpxyd.conf(5) say more.\n";

struct options {
	const char *file;
	bool foreground, debug, stop, status;
};

static atomic_bool adapter_failed;

static void stop_for_failure(void)
{
	atomic_store_explicit(&adapter_failed, true, memory_order_relaxed);
	kill(getpid(), SIGTERM);
}

/* Beside the socket, in a folder that the daemon has to be able to write anyway. */
static void choose_files(const struct options *options, struct config *config)
{
	if (options->debug || (!*config->log_file && !options->foreground))
		(void)snprintf(config->log_file, PATH_MAX, "%.200s.log", config->socket_path);
	if (!*config->log_file)
		(void)snprintf(config->log_file, PATH_MAX, "stderr");
	if (options->debug || !*config->lock_file)
		(void)snprintf(config->lock_file, PATH_MAX, "%.200s.pid", config->socket_path);
}

static void choose_adapter(struct config *config)
{
	struct adapter_list list = adapter_list_from(dat_registry_list_providers);
	const char *name = "dapple-tcp";
	for (DAT_COUNT i = list.count; i--;)
		if (strncmp(list.entries[i].ia_name, "dapple-ucm-", strlen("dapple-ucm-")) == 0)
			name = list.entries[i].ia_name;
	(void)snprintf(config->adapter, sizeof config->adapter, "%s", name);
	free(list.entries);
}

/* Each client takes a descriptor, and a device pins each one's pool. */
static void raise_limits(void)
{
	static const __rlimit_resource_t resources[] = {RLIMIT_NOFILE, RLIMIT_MEMLOCK};
	for (size_t i = 0; i < sizeof resources / sizeof *resources; i++) {
		struct rlimit limit;
		if (getrlimit(resources[i], &limit) == 0)
			setrlimit(resources[i], &(struct rlimit){limit.rlim_max, limit.rlim_max});
	}
}

static int catch_signals(void)
{
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, SIGTERM);
	sigaddset(&set, SIGINT);
	sigprocmask(SIG_BLOCK, &set, NULL);
	(void)signal(SIGPIPE, SIG_IGN);
	(void)signal(SIGHUP, SIG_IGN);
	int signals = signalfd(-1, &set, SFD_CLOEXEC);
	if (signals < 0)
		log_error("cannot wait for signals: %s", strerror(errno));
	return signals;
}

static bool serve(struct config *config, int signals)
{
	make_parent_folder(config->socket_path); /* The log may lie in it too. */
	int log = process_open_log(config->log_file);
	struct relay *relay;
	unsetenv("DAPPLE_IA");                        /* It is meant for the clients, */
	setenv("DAPPLE_CONNECT_RETRY_MS", "0", true); /* and each of them retries for as long as it likes. */
	/* A sleeper is woken at once, while a spinner queues for its core. */
	setenv("DAPPLE_SPIN_US", "0", false);
	if (*config->key_file && setenv("DAPPLE_KEY_FILE", config->key_file, true) != 0)
		return false;
	if (!*config->adapter)
		choose_adapter(config);
	config->relay.failed = stop_for_failure;
	config->relay.hang_up = server_hang_up;
	raise_limits();
	if (log < 0 || !process_pin(config) || relay_start(config->adapter, &config->relay, &relay) != 0)
		return false;

	struct server server;
	bool opened = server_open(&server, config);
	if (opened) {
		process_announce(log);
		log_error("mpxyd is ready at %s, on %s", config->socket_path, config->adapter);
		server_run(&server, relay, signals);
		server_close(&server);
	}
	relay_stop(relay);
	return opened && !atomic_load_explicit(&adapter_failed, memory_order_relaxed);
}

static bool run(const struct options *options)
{
	static struct config config;
	int null; /* Fills in any standard stream that is closed, or a socket would get its number. */
	while ((null = open("/dev/null", O_RDWR)) >= 0 && null <= STDERR_FILENO)
		;
	if (null >= 0)
		close(null);
	if (!config_read(options->file, &config))
		return false;
	choose_files(options, &config);
	if (options->stop)
		return process_stop_holder(config.lock_file);
	if (options->status)
		return server_print_status(&config);
	if (!options->foreground && !process_detach())
		return false;
	int signals = catch_signals();
	if (signals < 0 || !process_lock(config.lock_file))
		return false;
	bool served = serve(&config, signals);
	unlink(config.lock_file);
	return served;
}

int main(int count, char **arguments)
{
	static const struct option words[] = {{"help", .val = 'h'}, {"version", .val = 'V'}, {0}};
	struct options options = {0};
	bool understood = true;
	for (int flag; (flag = getopt_long(count, arguments, "O:PVdhks", words, NULL)) != -1;) {
		if (flag == 'h' || flag == 'V')
			return fputs(flag == 'h' ? usage : "mpxyd " DAPPLE_VERSION "\n", stdout) < 0 ||
			       fflush(stdout) != 0;
		options.file = flag == 'O' ? optarg : options.file;
		options.foreground |= flag == 'P' || flag == 'd';
		options.debug |= flag == 'd';
		options.stop |= flag == 'k';
		options.status |= flag == 's';
		understood &= flag != '?';
	}
	if (understood && optind == count && !(options.stop && options.status))
		return run(&options) ? EXIT_SUCCESS : EXIT_FAILURE;
	(void)fputs(usage, stderr);
	return EXIT_FAILURE;
}
