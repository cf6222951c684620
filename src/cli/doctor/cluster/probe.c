#include "cli/doctor/cluster/probe.h"

#include "base/os/clock.h"
#include "base/settings.h"
#include "cli/doctor/thorough/pair.h"
#include "cli/output.h"
#include "cli/status/status.h"
#include "cli/subprocess.h"

#include <dapple.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <unistd.h>

enum {
	WORD_BYTES = 8,
	CHECKED_BYTES = 64 * 1024, /* Many packets of any MTU. */
	STREAMED_BYTES = 256 * 1024,
	DEPTH = 16,
	MOST_CALLERS = 256,
	MOST_CALLS = 16, /* At once. */
	ROUND_TRIPS = 200,
	ROUND_TRIPS_MS = 20,
	STREAM_MS = 100,
};

/* A child tells each finding as it is made, as a line of JSON among whatever else is printed. */
static void tell(json_t *news)
{
	OWNED_TEXT line = must_have(json_dumps(news, JSON_COMPACT));
	dprintf(STDOUT_FILENO, "%s\n", line);
	json_decref(news);
}

/* The library's own words come before the child's, and say more. */
static json_t *gather(char *output)
{
	json_t *result = json_object();
	for (char *line; (line = next_message(&output));) {
		json_t *news = json_loads(line, 0, NULL);
		if (news)
			json_merge(result, news);
		else if (!json_object_get(result, "cause") && !strstr(line, " is ignored: "))
			json_object_set_new(result, "cause", json_text(line));
	}
	return result;
}

static json_t *bytes_json(const void *bytes, size_t size)
{
	json_t *array = json_array();
	for (size_t i = 0; i < size; i++)
		json_array_append_new(array, json_integer(((const uint8_t *)bytes)[i]));
	return array;
}

/* A firewall may let in the kernel's free ports, and not those that a program chooses. 0 if there is none. */
static DAT_CONN_QUAL listen_on_chosen(const struct end *end)
{
	enum { FIRST = 1024, SPREAD = 16384, TRIES = 100 };
	if (setting_ports(&(uint32_t){0}, &(uint32_t){0}))
		return 0;
	DAT_CONN_QUAL first = FIRST + (DAT_CONN_QUAL)getpid() % SPREAD;
	for (DAT_CONN_QUAL qualifier = first; qualifier < first + TRIES; qualifier++) {
		DAT_RETURN status = dat_psp_create(end->ia, qualifier, end->calls, DAT_PSP_CONSUMER_FLAG,
		                                   &(DAT_PSP_HANDLE){0});
		if (DAT_GET_TYPE(status) != DAT_CONN_QUAL_IN_USE)
			return status == DAT_SUCCESS ? qualifier : 0;
	}
	return 0;
}

/* Callers only write and read, which takes no more of this process than accepting them. */
static int serve(void *ia_name)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	struct end end = {0};
	trying("listening");
	open_end(&end, ia_name);
	DAT_CONN_QUAL qualifier;
	MUST(dat_psp_create_any(end.ia, &qualifier, end.calls, DAT_PSP_CONSUMER_FLAG, &(DAT_PSP_HANDLE){0}));
	tell(json_pack("{sI}", "chosen_port", (json_int_t)listen_on_chosen(&end)));
	union address address = {0};
	address_copy(&address, end.limits.ia_address_ptr);
	tell(json_pack("{so sI sI sI}", "address", bytes_json(&address, sizeof address), "port",
	               (json_int_t)qualifier, "memory", (json_int_t)(uintptr_t)end.memory.bytes, "key",
	               (json_int_t)end.memory.remote_key));
	int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
	if (nowhere < 0 || dup2(nowhere, STDOUT_FILENO) < 0 || dup2(nowhere, STDERR_FILENO) < 0)
		return EXIT_FAILURE;
	alarm(0);
	for (int callers = 0; callers < MOST_CALLERS;) {
		DAT_EVENT event;
		DAT_RETURN status = dat_evd_wait(end.calls, DAT_TIMEOUT_INFINITE, 1, &event, &(DAT_COUNT){0});
		if (DAT_GET_TYPE(status) == DAT_INTERRUPTED_CALL)
			continue;
		must(status, "dat_evd_wait");
		create_endpoint(&end, DEPTH, 1);
		(void)dat_cr_accept(event.event_data.cr_arrival_event_data.cr_handle, end.ep, 0, NULL);
		callers++;
	}
	return EXIT_FAILURE;
}

json_t *probe_listen(const char *ia_name, pid_t *process)
{
	struct child child = child_start(serve, (void *)ia_name);
	OWNED_TEXT output = child_output(child);
	*process = child.pid;
	return gather(output);
}

struct call {
	const char *ia_name;
	const json_t *listener;
	bool measuring;
	uint32_t patience_ms;
	struct end end;
};

static DAT_EVENT await_event(const struct call *call, DAT_EVD_HANDLE evd, uint32_t patience_ms)
{
	DAT_EVENT event;
	DAT_RETURN status = dat_evd_wait(evd, patience_ms * 1000, 1, &event, &(DAT_COUNT){0});
	if (DAT_GET_TYPE(status) == DAT_TIMEOUT_EXPIRED)
		fail("no answer within %g s", call->patience_ms / 1e3);
	must(status, "dat_evd_wait");
	return event;
}

/* With a new endpoint, to the qualifier in that member. */
static DAT_EVENT_NUMBER connect_to(struct call *call, const char *port)
{
	union address address;
	for (size_t i = 0; i < sizeof address; i++)
		((uint8_t *)&address)[i] = (uint8_t)json_integer_value(
			json_array_get(json_object_get(call->listener, "address"), i));
	create_endpoint(&call->end, DEPTH, 1);
	MUST(dat_ep_connect(call->end.ep, &address.any, (DAT_CONN_QUAL)number_at(call->listener, port),
	                    call->patience_ms * 1000, 0, NULL, DAT_QOS_BEST_EFFORT,
	                    DAT_CONNECT_DEFAULT_FLAG));
	return await_event(call, call->end.connections, 2 * call->patience_ms).event_number;
}

/* No DAT call tells which way a connection has taken, but this process's status does. */
static json_t *describe_way(void)
{
	json_auto_t *adapters = json_array(), *networks = json_object(), *ends = json_object();
	read_adapters(&(struct subject){getpid(), networks, .ends = ends}, adapters);
	json_t *connection = json_array_get(json_object_get(json_array_get(adapters, 0), "connections"), 0);
	return json_pack("{si sO? sO?}", "stage", STAGE_SMALL_WORKS, "path",
	                 json_object_get(connection, "transport"), "address",
	                 json_object_get(json_object_get(connection, "tcp"), "address"));
}

static void post(const struct call *call, bool reading, size_t offset, size_t size)
{
	DAT_LMR_TRIPLET own = local(&call->end.memory, reading ? STREAMED_BYTES : 0, size);
	DAT_RMR_TRIPLET far = {(DAT_VADDR)number_at(call->listener, "memory") + offset, (DAT_SEG_LENGTH)size,
	                       (DAT_RMR_CONTEXT)number_at(call->listener, "key")};
	if (reading)
		MUST(dat_ep_post_rdma_read(call->end.ep, 1, &own, cookie(0), &far, 0));
	else
		MUST(dat_ep_post_rdma_write(call->end.ep, 1, &own, cookie(0), &far, 0));
}

static void complete(const struct call *call)
{
	DAT_EVENT event = await_event(call, call->end.requests, call->patience_ms);
	if (event.event_data.dto_completion_event_data.status != DAT_DTO_SUCCESS)
		fail("%s", dapple_dto_status_name(event.event_data.dto_completion_event_data.status));
}

/* All callers write the same there. */
static void write_and_read_back(const struct call *call, size_t size)
{
	trying("writing %zu bytes and reading them back", size);
	post(call, false, 0, size);
	post(call, true, 0, size);
	complete(call);
	complete(call);
	check_filled(call->end.memory.bytes + STREAMED_BYTES, size, 0);
}

static double round_trip_us(const struct call *call)
{
	uint64_t began = now_ns(), count = 0;
	do {
		post(call, true, 0, WORD_BYTES);
		complete(call);
	} while (++count < ROUND_TRIPS && now_ns() - began < ROUND_TRIPS_MS * NS_PER_MS);
	return (double)(now_ns() - began) / 1e3 / (double)count;
}

/* Each completion allows one more under way, so that a slow link has little to drain at the end. */
static double stream_mib_per_s(const struct call *call)
{
	uint64_t began = now_ns(), posted = 0, completed = 0;
	for (bool going = true; going || completed < posted; completed++) {
		for (; going && posted - completed < MIN(completed + 1, DEPTH); posted++)
			post(call, false, STREAMED_BYTES, STREAMED_BYTES);
		complete(call);
		going = now_ns() - began < STREAM_MS * NS_PER_MS;
	}
	return (double)(completed * STREAMED_BYTES) / (1 << 20) * 1e9 / (double)(now_ns() - began);
}

static int make_call(void *argument)
{
	struct call *call = argument;
	tell(json_pack("{si}", "stage", STAGE_CALLED));
	trying("connecting");
	open_end(&call->end, call->ia_name);
	DAT_EVENT_NUMBER event = connect_to(call, "port");
	if (event != DAT_CONNECTION_EVENT_ESTABLISHED)
		fail("%s", dapple_event_name(event));
	tell(json_pack("{si}", "stage", STAGE_CONNECTED));
	fill(call->end.memory.bytes, CHECKED_BYTES, 0);
	write_and_read_back(call, WORD_BYTES);
	tell(describe_way());
	write_and_read_back(call, CHECKED_BYTES);
	if (call->measuring) {
		trying("measuring");
		tell(json_pack("{sf}", "rtt_us", round_trip_us(call)));
		tell(json_pack("{sf}", "mib_per_s", stream_mib_per_s(call)));
	}
	tell(json_pack("{si}", "stage", STAGE_WORKS));
	if (!call->measuring && number_at(call->listener, "chosen_port")) {
		trying("connecting to a chosen port");
		tell(json_pack("{sb}", "chosen_blocked",
		               connect_to(call, "chosen_port") != DAT_CONNECTION_EVENT_ESTABLISHED));
	}
	(void)dat_ia_close(call->end.ia, DAT_CLOSE_ABRUPT_FLAG);
	return EXIT_SUCCESS;
}

json_t *probe_call(const char *ia_name, const json_t *listeners, bool measuring, uint32_t patience_ms)
{
	struct child children[MOST_CALLS];
	size_t count = MIN(json_array_size(listeners), (size_t)MOST_CALLS);
	for (size_t i = 0; i < count; i++)
		children[i] = child_start(make_call, &(struct call){ia_name, json_array_get(listeners, i),
		                                                    measuring, .patience_ms = patience_ms});
	json_t *results = json_array();
	for (size_t i = 0; i < count; i++) {
		OWNED_TEXT output = child_output(children[i]);
		OWNED_TEXT death = describe_death(child_wait(children[i].pid));
		json_t *result = gather(output);
		if (death)
			json_object_set_new(result, "cause", json_sprintf("the caller %s", death));
		json_array_append_new(results, result);
	}
	return results;
}
