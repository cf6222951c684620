/* What grows with a job: connections, ranks, threads and regions. Runs one test, and prints JSON. */
#include "base/os/clock.h"
#include "host.h"

#include <err.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	THOUSAND = 1000, /* The first and the last so many connections are timed apart. */
	STEPS = 64,      /* Between looks at the clock. */
	LONE_FREES = 10,
	LONE_PAUSE_US = 5000,
	MOST_RANKS = 512,
	RANK_MESSAGE = 8192,
	RANK_ROUNDS = 4,
	SHORT_MESSAGE = 224, /* So many of these go once round a ring, as any long job does. */
	SHORT_ROUNDS = 32,
};

/* An EVD for any number of endpoints, and the words that they send and receive. */
struct stream {
	_Alignas(128) DAT_EVD_HANDLE evd;
	DAT_LMR_CONTEXT key;
	uint64_t sent, received;
};

static void open_stream(struct stream *stream, const struct host *host)
{
	*stream = (struct stream){.evd = create_evd(host, DEPTH, DAT_EVD_DTO_FLAG)};
	register_memory(host, stream, sizeof *stream, &stream->key);
}

static void post_send(DAT_EP_HANDLE ep, struct stream *stream)
{
	DAT_LMR_TRIPLET from = {(uintptr_t)&stream->sent, sizeof stream->sent, stream->key};
	MUST(dat_ep_post_send, ep, 1, &from, (DAT_DTO_COOKIE){0}, DAT_COMPLETION_DEFAULT_FLAG);
}

static void post_receive(DAT_EP_HANDLE ep, struct stream *stream)
{
	DAT_LMR_TRIPLET to = {(uintptr_t)&stream->received, sizeof stream->received, stream->key};
	MUST(dat_ep_post_recv, ep, 1, &to, (DAT_DTO_COOKIE){0}, DAT_COMPLETION_DEFAULT_FLAG);
}

/* Takes completions up to the next of a receive, which it posts again. Returns its endpoint. */
static DAT_EP_HANDLE await_message(struct stream *stream, bool polling)
{
	DAT_EVENT event;
	const DAT_DTO_COMPLETION_EVENT_DATA *done = &event.event_data.dto_completion_event_data;
	do {
		if (!polling)
			event = expect(stream->evd, DAT_DTO_COMPLETION_EVENT);
		while (polling && dat_evd_dequeue(stream->evd, &event) != DAT_SUCCESS)
			continue;
		if (done->status != DAT_DTO_SUCCESS)
			errx(EXIT_FAILURE, "a transfer failed with %s", dapple_dto_status_name(done->status));
	} while (done->operation != DAT_DTO_RECEIVE);
	post_receive(done->ep_handle, stream);
	return done->ep_handle;
}

static double seconds_since(uint64_t start_ns)
{
	return (double)(now_ns() - start_ns) / (double)NS_PER_S;
}

/* The time of one step, after a warm-up that takes as long as the measurement. */
static double time_steps(void (*step)(void *), void *argument, double seconds)
{
	double each = 0;
	for (int pass = 0; pass < 2; pass++) {
		uint64_t start = now_ns(), steps = 0;
		do {
			for (int i = 0; i < STEPS; i++, steps++)
				step(argument);
		} while (seconds_since(start) < seconds);
		each = seconds_since(start) / (double)steps;
	}
	return each;
}

struct footprint {
	double resident, shared; /* Bytes. The second is part of the first. */
};

static struct footprint footprint_since(struct footprint before)
{
	char line[128], *rest = line;
	FILE *file = fopen("/proc/self/statm", "r");
	if (!file || !fgets(line, sizeof line, file) || fclose(file) != 0)
		err(EXIT_FAILURE, "/proc/self/statm");
	(void)strtod(line, &rest);
	double resident = strtod(rest, &rest) * getpagesize(), shared = strtod(rest, NULL) * getpagesize();
	return (struct footprint){resident - before.resident, shared - before.shared};
}

/* Endpoints that send from the first and receive on the second, or both on one. */
struct talk {
	struct stream stream;
	DAT_EP_HANDLE from;
	const struct request *request;
	int cpu;
	double seconds;
};

static void exchange(void *argument)
{
	struct talk *talk = argument;
	talk->stream.sent++;
	post_send(talk->from, &talk->stream);
	await_message(&talk->stream, true);
	if (talk->stream.received != talk->stream.sent)
		errx(EXIT_FAILURE, "a message arrived with the wrong contents");
}

struct registration {
	struct host host;
	void *memory;
	size_t size;
};

static void register_and_free(void *argument)
{
	const struct registration *self = argument;
	DAT_LMR_CONTEXT key;
	MUST(dat_lmr_free, register_memory(&self->host, self->memory, self->size, &key));
}

static void lead_connections(const struct request *request, const struct partner *partner, struct host *host,
                             struct talk *talk)
{
	size_t count = request->number, part = MIN(count, (size_t)THOUSAND);
	DAT_EP_HANDLE *eps = calloc(count, sizeof *eps);
	uint64_t *times = calloc(count + 1, sizeof *times);
	if (!eps || !times)
		err(EXIT_FAILURE, "calloc");
	struct place place;
	partner_hear(partner, &place, sizeof place);
	struct footprint before = footprint_since((struct footprint){0}), followers;
	times[0] = now_ns();
	for (size_t asked = 0, made = 0; made < count; times[++made] = now_ns()) {
		for (; asked < MIN(count, made + DEPTH); asked++)
			eps[asked] = dial(host, talk->stream.evd, place);
		expect(host->connections, DAT_CONNECTION_EVENT_ESTABLISHED);
	}
	talk->stream.sent = 1;
	for (size_t i = 0; i < count; i++) {
		post_receive(eps[i], &talk->stream);
		post_send(eps[i], &talk->stream);
		await_message(&talk->stream, false);
	}
	partner_hear(partner, &followers, sizeof followers);
	struct footprint own = footprint_since(before),
			 growth = own.resident > followers.resident ? own : followers;

	/* Alone, as a cache of registrations frees them. */
	struct registration spare = {*host, times, sizeof *times};
	uint64_t freeing_ns = 0;
	for (int i = 0; i < LONE_FREES; i++) {
		usleep(LONE_PAUSE_US);
		uint64_t start = now_ns();
		register_and_free(&spare);
		freeing_ns += now_ns() - start;
	}

	talk->from = eps[0];
	double round_trip = time_steps(exchange, talk, request->seconds);
	printf("{\"first_us\": %g, \"last_us\": %g, \"each_us\": %g, \"bytes\": %g, "
	       "\"shared_bytes\": %g, \"latency_us\": %g, \"free_us\": %g}\n",
	       (double)(times[part] - times[0]) / 1e3 / (double)part,
	       (double)(times[count] - times[count - part]) / 1e3 / (double)part,
	       (double)(times[count] - times[0]) / 1e3 / (double)count, growth.resident / (double)count,
	       growth.shared / (double)count, round_trip / 2 * 1e6, (double)freeing_ns / 1e3 / LONE_FREES);
	talk->stream.sent = 0;
	post_send(eps[0], &talk->stream);
	await_message(&talk->stream, false);
	free(times);
	free(eps);
}

static void echo(struct stream *stream, bool polling)
{
	DAT_EP_HANDLE ep = await_message(stream, polling);
	stream->sent = stream->received;
	post_send(ep, stream);
}

static void follow_connections(size_t count, const struct partner *partner, struct host *host,
                               struct stream *stream)
{
	struct footprint before = footprint_since((struct footprint){0});
	partner_tell(partner, &host->place, sizeof host->place);
	for (size_t i = 0; i < count; i++) {
		post_receive(answer(host, stream->evd), stream);
		for (DAT_EVENT event; dat_evd_dequeue(host->connections, &event) == DAT_SUCCESS;)
			continue;
	}
	for (size_t i = 0; i < count; i++)
		echo(stream, false);
	struct footprint growth = footprint_since(before);
	partner_tell(partner, &growth, sizeof growth);
	while (stream->sent)
		echo(stream, true);
}

/* So many, each when the last is established. The first is not timed. */
static void connects(const struct request *request)
{
	struct partner partner = fork_pair(request);
	struct host host = open_host(request->ia_name);
	struct stream stream;
	open_stream(&stream, &host);
	struct place place = host.place;
	if (partner.follower)
		partner_hear(&partner, &place, sizeof place);
	else
		partner_tell(&partner, &place, sizeof place);
	uint64_t start = 0;
	for (size_t i = 0; i <= request->number; i++) {
		start = i == 1 ? now_ns() : start;
		if (partner.follower)
			dial(&host, stream.evd, place);
		else
			answer(&host, stream.evd);
		expect(host.connections, DAT_CONNECTION_EVENT_ESTABLISHED);
	}
	if (partner.follower) {
		printf("{\"each_us\": %g}\n", seconds_since(start) * 1e6 / (double)request->number);
		partner_tell(&partner, &place, sizeof place);
		partner_join(&partner);
	} else {
		partner_hear(&partner, &place, sizeof place);
	}
	MUST(dat_ia_close, host.ia, DAT_CLOSE_ABRUPT_FLAG);
}

/* Makes so many on one EVD, sends a message each way on each, and then plays ping-pong on the first. */
static void connections(const struct request *request)
{
	struct partner partner = fork_pair(request);
	struct host host = open_host(request->ia_name);
	struct talk talk;
	open_stream(&talk.stream, &host);
	char finished = 0;
	if (partner.follower) {
		lead_connections(request, &partner, &host, &talk);
		partner_tell(&partner, &finished, sizeof finished);
		partner_join(&partner);
	} else {
		follow_connections(request->number, &partner, &host, &talk.stream);
		partner_hear(&partner, &finished, sizeof finished);
	}
	MUST(dat_ia_close, host.ia, DAT_CLOSE_ABRUPT_FLAG);
}

static void *talk_alone(void *argument)
{
	struct talk *talk = argument;
	cpu_set_t set;
	CPU_ZERO(&set);
	CPU_SET((size_t)talk->cpu, &set);
	if (sched_setaffinity(0, sizeof set, &set) != 0)
		err(EXIT_FAILURE, "cannot run on CPU %d", talk->cpu);
	talk->seconds = time_steps(exchange, talk, talk->request->seconds);
	return NULL;
}

/* One or two threads of one adapter, each with an EVD and both ends of a connection to itself. */
static void threads(const struct request *request)
{
	struct host host = open_host(request->ia_name);
	struct talk talks[2];
	pthread_t ids[2];
	size_t count = MIN(request->number, 2U);
	for (size_t i = 0; i < count; i++) {
		talks[i] = (struct talk){.request = request, .cpu = request->cpus[i]};
		open_stream(&talks[i].stream, &host);
		talks[i].from = dial(&host, talks[i].stream.evd, host.place);
		post_receive(answer(&host, talks[i].stream.evd), &talks[i].stream);
		expect(host.connections, DAT_CONNECTION_EVENT_ESTABLISHED);
		expect(host.connections, DAT_CONNECTION_EVENT_ESTABLISHED);
	}
	for (size_t i = 0; i < count; i++)
		if (pthread_create(&ids[i], NULL, talk_alone, &talks[i]) != 0)
			errx(EXIT_FAILURE, "cannot start a thread");
	double mean = 0;
	for (size_t i = 0; i < count; i++) {
		pthread_join(ids[i], NULL);
		mean += talks[i].seconds / (double)count;
	}
	printf("{\"each_us\": %g}\n", mean * 1e6);
	MUST(dat_ia_close, host.ia, DAT_CLOSE_ABRUPT_FLAG);
}

/* So many bytes, all resident. */
static void registration(const struct request *request)
{
	struct registration self = {open_host(request->ia_name), .size = request->number};
	self.memory = mmap(NULL, self.size, PROT_READ | PROT_WRITE,
	                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
	if (self.memory == MAP_FAILED)
		err(EXIT_FAILURE, "mmap");
	printf("{\"each_us\": %g}\n", time_steps(register_and_free, &self, request->seconds) * 1e6);
	MUST(dat_ia_close, self.host.ia, DAT_CLOSE_ABRUPT_FLAG);
	munmap(self.memory, self.size);
}

/* What the ranks of a job share, as they would through a launcher. */
struct job {
	pthread_barrier_t barrier;
	struct place places[MOST_RANKS];
	double address_kib[MOST_RANKS], memory_kib[MOST_RANKS];
};

static double kib_in(const char *path, const char *label)
{
	FILE *file = fopen(path, "r");
	for (char line[256]; file && fgets(line, sizeof line, file);)
		if (strncmp(line, label, strlen(label)) == 0 && fclose(file) == 0)
			return strtod(line + strlen(label), NULL);
	errx(EXIT_FAILURE, "%s has no %s", path, label);
}

static void be_rank(struct job *job, const char *ia_name, size_t rank, size_t count)
{
	struct host host = open_host(ia_name);
	MUST(dat_evd_resize, host.requests, MOST_RANKS);
	struct stream stream;
	open_stream(&stream, &host);
	static uint8_t buffers[2][RANK_MESSAGE];
	DAT_LMR_TRIPLET from = {(uintptr_t)buffers[0], RANK_MESSAGE, 0};
	register_memory(&host, buffers, sizeof buffers, &from.lmr_context);
	DAT_LMR_TRIPLET to = {(uintptr_t)buffers[1], RANK_MESSAGE, from.lmr_context};
	job->places[rank] = host.place;
	pthread_barrier_wait(&job->barrier);

	DAT_EP_HANDLE eps[MOST_RANKS];
	for (size_t i = 0; i + 1 < count; i++)
		eps[i] = i < rank ? dial(&host, stream.evd, job->places[i]) : answer(&host, stream.evd);
	for (size_t i = 0; i + 1 < count; i++)
		expect(host.connections, DAT_CONNECTION_EVENT_ESTABLISHED);

	for (int round = 0; round < SHORT_ROUNDS + RANK_ROUNDS; round++) {
		from.segment_length = round < SHORT_ROUNDS ? SHORT_MESSAGE : RANK_MESSAGE;
		for (size_t i = 0; i + 1 < count; i++)
			MUST(dat_ep_post_recv, eps[i], 1, &to, (DAT_DTO_COOKIE){0}, 0);
		for (size_t i = 0; i + 1 < count; i++)
			MUST(dat_ep_post_send, eps[i], 1, &from, (DAT_DTO_COOKIE){0}, 0);
		for (size_t i = 0; i < 2 * (count - 1); i++)
			if (expect(stream.evd, DAT_DTO_COMPLETION_EVENT)
			            .event_data.dto_completion_event_data.status)
				errx(EXIT_FAILURE, "a transfer failed");
	}

	pthread_barrier_wait(&job->barrier);
	job->address_kib[rank] = kib_in("/proc/self/status", "VmPeak:");
	job->memory_kib[rank] =
		kib_in("/proc/self/smaps_rollup", "Pss:") + kib_in("/proc/self/status", "VmPTE:");
	pthread_barrier_wait(&job->barrier);
}

/* So many processes send 8 KiB all to all. Memory is that of the whole processes, with their page tables. */
static void ranks(const struct request *request)
{
	size_t count = MIN(request->number, (size_t)MOST_RANKS);
	struct job *job = mmap(NULL, sizeof *job, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (job == MAP_FAILED)
		err(EXIT_FAILURE, "mmap");
	pthread_barrierattr_t shared;
	pthread_barrierattr_init(&shared);
	pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
	pthread_barrier_init(&job->barrier, &shared, (unsigned)count);
	for (size_t rank = 0; rank < count; rank++) {
		if (fork() == 0) {
			prctl(PR_SET_PDEATHSIG, SIGKILL);
			be_rank(job, request->ia_name, rank, count);
			_exit(EXIT_SUCCESS);
		}
	}
	for (int status; wait(&status) > 0;)
		if (status)
			errx(EXIT_FAILURE, "a rank failed");

	double address_kib = 0, memory_kib = 0;
	for (size_t rank = 0; rank < count; rank++) {
		address_kib = MAX(address_kib, job->address_kib[rank]);
		memory_kib += job->memory_kib[rank];
	}
	printf("{\"address_mib\": %g, \"memory_mib\": %g}\n", address_kib / 1024, memory_kib / 1024);
}

int main(int argc, char **argv)
{
	static const struct test tests[] = {
		{"connections", connections}, {"connects", connects},         {"ranks", ranks},
		{"threads", threads},         {"registration", registration}, {0}};
	run_test(tests, argc, argv);
}
