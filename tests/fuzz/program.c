#include "program.h"

#include "fuzz.h"
#include "memory.h"
#include "world.h"

#include <dat2/dat_ib_extensions.h>
#include <dat2/dat_registry.h>
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#define ADAPTER "fuzzed"

enum { MOST_POSTS = 200, MOST_STEPS = 400, DEPTH = 32, DATAGRAM_BYTES = 1024, CONNECT_TIMEOUT_US = 20000000 };

enum plan { PROGRAM_CALLS = 1, PEER_LEAVES_FIRST = 2, JUST_CLOSES = 4, NO_RECEIVES = 8, DATAGRAMS = 0x70 };
enum { HANDSHAKE_ROUNDS = 6 };

struct endpoint {
	DAT_EP_HANDLE handle;
	enum { IDLE, PENDING, CONNECTED, OVER } stage; /* As its events have told. */
};

struct program_facts program;

static struct {
	const struct peer *peer;
	DAT_IA_HANDLE ia;
	DAT_PZ_HANDLE zone;
	DAT_EVD_HANDLE async_evd, evd, dto_evd;
	DAT_CR_HANDLE unanswered;
	DAT_IB_ADDR_HANDLE address; /* Of the latest UD peer. */
	struct endpoint endpoints[ENDPOINTS], *current;
	unsigned post_count;
	struct post {
		struct endpoint *endpoint; /* NULL once it is over. */
		enum op op;
		uint32_t length;
		struct pieces pieces;
	} posts[MOST_POSTS];
} self;

static uint8_t private_data[MAX_PRIVATE_DATA];

static DAT_PROVIDER_INFO info_of(const char *name)
{
	DAT_PROVIDER_INFO info = {"", DAT_VERSION_MAJOR, DAT_VERSION_MINOR, DAT_THREADSAFE};
	(void)snprintf(info.ia_name, sizeof info.ia_name, "%s", name);
	return info;
}

static void *function_in(const char *library, const char *name)
{
	char path[PATH_MAX];
	(void)snprintf(path, sizeof path, LIBRARY_FOLDER "/%s.so.2", library);
	void *handle = dlopen(path, RTLD_NOW);
	REQUIRE(handle);
	return dlsym(handle, name);
}

void adapter_offer(const char *name, const char *library, const char *parameters)
{
	DAT_PROVIDER_INFO info = info_of(name);
	((DAT_PROVIDER_INIT_FUNC)function_in(library, DAT_PROVIDER_INIT_FUNC_STR))(&info, parameters);
}

void adapter_withdraw(const char *name, const char *library)
{
	DAT_PROVIDER_INFO info = info_of(name);
	((DAT_PROVIDER_FINI_FUNC)function_in(library, DAT_PROVIDER_FINI_FUNC_STR))(&info);
}

union address loopback_address(uint16_t port)
{
	return (union address){
		.v4 = {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}}};
}

/* Posts. */

static DAT_RETURN hand_over(struct post *post, DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags)
{
	DAT_EP_HANDLE ep = self.current->handle;
	DAT_COUNT count = post->pieces.count;
	DAT_LMR_TRIPLET *local = post->pieces.list;
	DAT_RMR_TRIPLET remote = {PEER_ADDRESS, post->length, PEER_KEY};
	switch (post->op) {
	case OP_SEND:
		return program.datagrams ? dat_ib_post_send_ud(ep, count, local, &self.address, cookie, flags)
		                         : dat_ep_post_send(ep, count, local, cookie, flags);
	case OP_WRITE:
		return dat_ep_post_rdma_write(ep, count, local, cookie, &remote, flags);
	case OP_WRITE_IMMEDIATE:
		return dat_ib_post_rdma_write_immed(ep, count, local, cookie, &remote, 1, flags);
	case OP_READ:
		return dat_ep_post_rdma_read(ep, count, local, cookie, &remote, flags);
	case OP_FETCH_ADD:
		return dat_ib_post_fetch_and_add(ep, 1, local, cookie, &remote, flags);
	case OP_COMPARE_SWAP:
		return dat_ib_post_cmp_and_swap(ep, 0, 1, local, cookie, &remote, flags);
	case OP_RECEIVE:
		return dat_ep_post_recv(ep, count, local, cookie, DAT_COMPLETION_DEFAULT_FLAG);
	case OP_BIND:
		break;
	}
	return memory_bind_window(ep, cookie);
}

static void finish(struct post *post)
{
	memory_take_back(&post->pieces, op_fills_local_memory(post->op));
	post->endpoint = NULL;
}

static void post_one(enum op op, uint32_t length, unsigned pieces, DAT_COMPLETION_FLAGS flags)
{
	if (self.post_count == MOST_POSTS)
		return;
	bool atomic = op == OP_FETCH_ADD || op == OP_COMPARE_SWAP;
	struct post *post = &self.posts[self.post_count];
	*post = (struct post){.endpoint = self.current, .op = op, .length = atomic ? ATOMIC_BYTES : length};
	if (!memory_lend(&post->pieces, post->length, atomic ? 1 : pieces))
		return;
	if (hand_over(post, (DAT_DTO_COOKIE){.as_64 = self.post_count}, flags) == DAT_SUCCESS)
		self.post_count++;
	else
		finish(post);
}

static void post_some(enum op op)
{
	static const DAT_COMPLETION_FLAGS flags[8] = {
		[6] = DAT_COMPLETION_BARRIER_FENCE_FLAG, [7] = DAT_COMPLETION_SOLICITED_WAIT_FLAG};
	uint32_t length = take_length(MOST_BYTES);
	unsigned shape = take_below(256);
	for (unsigned times = shape < 224 ? 1 : 12; times; times--)
		post_one(op, length, 1 + shape / COUNT_OF(flags) % MOST_PIECES,
		         flags[shape % COUNT_OF(flags)]);
}

static void take_completion(DAT_DTO_COOKIE cookie, DAT_DTO_COMPLETION_STATUS status, uint32_t length)
{
	REQUIRE(cookie.as_64 < self.post_count);
	struct post *post = &self.posts[cookie.as_64];
	REQUIRE(post->endpoint);
	for (const struct post *earlier = self.posts; earlier < post && !program.datagrams; earlier++)
		REQUIRE(earlier->endpoint != post->endpoint ||
		        (earlier->op == OP_RECEIVE) != (post->op == OP_RECEIVE));
	REQUIRE(status != DAT_DTO_SUCCESS || length <= post->length);
	successes += status == DAT_DTO_SUCCESS;
	finish(post);
}

/* Connections. */

static void create_endpoint(struct endpoint *endpoint)
{
	DAT_EP_ATTR attributes = {
		.service_type =
			program.datagrams ? (DAT_SERVICE_TYPE)DAT_IB_SERVICE_TYPE_UD : DAT_SERVICE_TYPE_RC,
		.max_message_size = program.datagrams ? DATAGRAM_BYTES : MOST_BYTES,
		.max_rdma_size = program.datagrams ? 0 : MOST_BYTES,
		.max_recv_dtos = DEPTH,
		.max_request_dtos = DEPTH,
		.max_recv_iov = MOST_PIECES,
		.max_request_iov = MOST_PIECES,
		.max_rdma_read_in = 4,
		.max_rdma_read_out = 4,
	};
	OK(dat_ep_create(self.ia, self.zone, self.dto_evd, self.dto_evd, self.evd, &attributes,
	                 &endpoint->handle));
}

/* Turns to one that can take a new connection, if there is one. */
static bool find_idle_endpoint(void)
{
	for (struct endpoint *endpoint = self.endpoints; endpoint < self.endpoints + ENDPOINTS; endpoint++) {
		if (endpoint->stage == OVER)
			OK(dat_ep_reset(endpoint->handle));
		if (endpoint->stage == OVER || endpoint->stage == IDLE) {
			endpoint->stage = IDLE;
			self.current = endpoint;
			return true;
		}
	}
	return false;
}

static void note_attempt(DAT_RETURN status)
{
	if (status == DAT_SUCCESS && !program.datagrams)
		self.current->stage = PENDING;
}

static void call_peer(void)
{
	if (!find_idle_endpoint())
		return;
	union address address;
	DAT_CONN_QUAL qualifier = self.peer->locate(&address);
	note_attempt(dat_ep_connect(self.current->handle, &address.any, qualifier, CONNECT_TIMEOUT_US, 5,
	                            private_data, DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
}

static void read_private_data(const void *bytes, DAT_COUNT size)
{
	REQUIRE(size >= 0 && size <= MAX_PRIVATE_DATA);
	if (size)
		memcpy(private_data, bytes, (size_t)size);
}

static void answer(DAT_CR_HANDLE request)
{
	DAT_CR_PARAM details;
	OK(dat_cr_query(request, DAT_CR_FIELD_ALL, &details));
	read_private_data(details.private_data, details.private_data_size);
	enum { POSTPONE = 6, REJECT, CHOICES };
	unsigned choice = take_below(CHOICES);
	if (choice == POSTPONE)
		self.unanswered = request;
	else if (choice == REJECT || !find_idle_endpoint())
		dat_cr_reject(request, 3, private_data);
	else
		note_attempt(dat_cr_accept(request, self.current->handle, 7, private_data));
}

static void take_connection_event(const DAT_EVENT *event)
{
	const DAT_CONNECTION_EVENT_DATA *data = &event->event_data.connect_event_data;
	read_private_data(data->private_data, data->private_data_size);
	if (program.datagrams)
		return;
	struct endpoint *endpoint = self.endpoints;
	while (endpoint->handle != data->ep_handle)
		REQUIRE(++endpoint < self.endpoints + ENDPOINTS);
	bool established = event->event_number == DAT_CONNECTION_EVENT_ESTABLISHED;
	REQUIRE(endpoint->stage == PENDING || (endpoint->stage == CONNECTED && !established));
	endpoint->stage = established ? CONNECTED : OVER;
}

static void take_event(const DAT_EVENT *event)
{
	const DAT_DTO_COMPLETION_EVENT_DATA *dto = &event->event_data.dto_completion_event_data;
	const DAT_RMR_BIND_COMPLETION_EVENT_DATA *bind = &event->event_data.rmr_completion_event_data;
	DAT_IB_EXTENSION_EVENT_DATA extension;
	memcpy(&extension, event->event_extension_data, sizeof extension);
	switch ((unsigned)event->event_number) {
	case DAT_DTO_COMPLETION_EVENT:
		take_completion(dto->user_cookie, dto->status, dto->transfered_length);
		break;
	case DAT_IB_DTO_EVENT: /* A write with immediate data may be longer than its receive. */
		take_completion(dto->user_cookie, dto->status,
		                extension.type == DAT_IB_RDMA_WRITE_IMMED_DATA ? 0 : dto->transfered_length);
		break;
	case DAT_RMR_BIND_COMPLETION_EVENT:
		take_completion(bind->user_cookie, bind->status, 0);
		break;
	case DAT_CONNECTION_REQUEST_EVENT:
	case DAT_IB_UD_CONNECTION_REQUEST_EVENT:
		answer(event->event_data.cr_arrival_event_data.cr_handle);
		break;
	case DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED:
		self.address = extension.remote_ah;
		__attribute__((fallthrough));
	default:
		take_connection_event(event);
	}
}

static void take_events(void)
{
	DAT_EVENT event;
	while (dat_evd_dequeue(self.dto_evd, &event) == DAT_SUCCESS ||
	       dat_evd_dequeue(self.evd, &event) == DAT_SUCCESS)
		take_event(&event);
}

/* The script. */

static void take_rare_step(void)
{
	DAT_CR_HANDLE request = self.unanswered;
	switch (take_below(8)) {
	case 0:
		self.current = &self.endpoints[take_below(ENDPOINTS)];
		break;
	case 1:
		call_peer();
		break;
	case 2:
		self.peer->call();
		break;
	case 3:
		self.unanswered = NULL;
		if (request)
			answer(request);
		break;
	case 4:
		dat_ep_disconnect(self.current->handle, DAT_CLOSE_GRACEFUL_FLAG);
		break;
	case 5:
		dat_ep_disconnect(self.current->handle, DAT_CLOSE_ABRUPT_FLAG);
		break;
	case 6:
		memory_revoke(take_one_in(2));
		break;
	default:
		if (program.datagrams)
			dat_ib_ud_ah_free(self.current->handle, &self.address);
	}
}

static void take_own_step(void)
{
	static const uint64_t pauses_ms[] = {2, 20, 600, 6000, 40000};
	enum { WAIT = OP_BIND + 1, RARE, CHOICES = 12 };
	unsigned choice = take_below(CHOICES);
	if (choice == WAIT)
		world_pass_time(pauses_ms[take_below(COUNT_OF(pauses_ms))] * NS_PER_MS);
	else if (choice == RARE)
		take_rare_step();
	else
		post_some(choice < WAIT ? choice : OP_RECEIVE);
}

static void react(bool threads_run, bool polls)
{
	if (threads_run)
		world_settle();
	if (polls)
		take_events();
	self.peer->hear();
}

static void begin_connection(unsigned plan)
{
	find_idle_endpoint();
	for (unsigned i = 0; i < 3 && !(plan & NO_RECEIVES); i++)
		post_one(OP_RECEIVE, i == 1 ? MOST_BYTES : DATAGRAM_BYTES, 1, DAT_COMPLETION_DEFAULT_FLAG);
	if (plan & PROGRAM_CALLS)
		call_peer();
	else
		self.peer->call();
	for (unsigned i = 0; i < HANDSHAKE_ROUNDS; i++)
		react(true, true);
}

static void open_adapter(void)
{
	self.async_evd = DAT_HANDLE_NULL;
	OK(dat_ia_open(ADAPTER, 8, &self.async_evd, &self.ia));
	DAT_IA_ATTR attributes;
	OK(dat_ia_query(self.ia, NULL, DAT_IA_FIELD_ALL, &attributes, 0, NULL));
	REQUIRE(address_copy(&program.address, attributes.ia_address_ptr));
	OK(dat_pz_create(self.ia, &self.zone));
	OK(dat_evd_create(self.ia, MOST_STEPS, NULL, DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG, &self.evd));
	OK(dat_evd_create(self.ia, MOST_POSTS, NULL, DAT_EVD_DTO_FLAG | DAT_EVD_RMR_BIND_FLAG,
	                  &self.dto_evd));
	memory_register(self.ia, self.zone);
	for (size_t i = 0; i < ENDPOINTS; i++)
		create_endpoint(&self.endpoints[i]);
	self.current = self.endpoints;
	DAT_PSP_HANDLE listener;
	OK(dat_psp_create_any(self.ia, &program.qualifier, self.evd, DAT_PSP_CONSUMER_FLAG, &listener));
}

/* Whatever state the peer has left them in, an abrupt disconnect ends all at once. */
static void end_connections(void)
{
	take_events();
	for (size_t i = 0; i < ENDPOINTS; i++)
		dat_ep_disconnect(self.endpoints[i].handle, DAT_CLOSE_ABRUPT_FLAG);
	take_events();
	for (size_t i = 0; i < ENDPOINTS; i++)
		REQUIRE(self.endpoints[i].stage == IDLE || self.endpoints[i].stage == OVER);
	for (const struct post *post = self.posts; post < self.posts + self.post_count; post++)
		REQUIRE(!post->endpoint || post->endpoint->stage == IDLE);
}

void program_run(const struct peer *peer)
{
	unsigned plan = take_below(256);
	memset(&self, 0, sizeof self);
	self.peer = peer;
	program.datagrams = (plan & DATAGRAMS) == DATAGRAMS;
	adapter_offer(ADAPTER, peer->library, peer->parameters);
	open_adapter();
	begin_connection(plan);

	for (unsigned steps = 0; input_left() && steps < MOST_STEPS; steps++) {
		unsigned choice = take_below(256);
		bool ended =
			self.current->stage == OVER || (self.current->stage == IDLE && !program.datagrams);
		if (ended && choice % 4 == 0) /* Or the first offence would waste the rest of the input. */
			begin_connection(plan);
		else if (choice % 3 == 1)
			take_own_step();
		else
			peer->step();
		react((choice & 0x30) != 0x30, (choice & 0xC0) != 0xC0);
	}

	if (plan & PEER_LEAVES_FIRST) {
		peer->leave();
		world_settle();
	}
	if (!(plan & JUST_CLOSES))
		end_connections();
	OK(dat_ia_close(self.ia, DAT_CLOSE_ABRUPT_FLAG));
	peer->leave();
	adapter_withdraw(ADAPTER, peer->library);
	for (struct post *post = self.posts; post < self.posts + self.post_count; post++)
		if (post->endpoint)
			finish(post);
	memory_check();
}
