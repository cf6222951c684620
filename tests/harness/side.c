#include "side.h"

#include "options.h"

#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void side_enter(const struct side *side)
{
	if (!options.second_namespace)
		return;
	/* The parent never moves if it is the runner, and a peer is always a second side. */
	char home[40];
	snprintf(home, sizeof(home), "/proc/%d/ns/net", getppid());
	int fd = open(side->second ? options.second_namespace : home, O_RDONLY | O_CLOEXEC);
	CHECK(fd >= 0 && setns(fd, CLONE_NEWNET) == 0);
	close(fd);
}

void side_open(struct side *side, bool second)
{
	*side = (struct side){.second = second};
	side_enter(side);
	CHECK_OK(dat_ia_open(second ? options.second_adapter : options.adapter, 64, &side->async_evd,
	                     &side->ia));
	CHECK_OK(dat_pz_create(side->ia, &side->pz));
	side->cr_evd = new_evd(side, EVD_LENGTH, DAT_EVD_CR_FLAG);
	side->connect_evd = new_evd(side, 2 * EVD_LENGTH, DAT_EVD_CONNECTION_FLAG);
	side->request_evd = new_evd(side, EVD_LENGTH, DAT_EVD_DTO_FLAG);
	side->recv_evd = new_evd(side, EVD_LENGTH, DAT_EVD_DTO_FLAG);
	replace_ep(side, usual_ep_attributes());
	side->memory = new_region(side, calloc(1, MEMORY_SIZE), MEMORY_SIZE, ALL_RIGHTS);

	const struct sockaddr *address = ia_attributes(side).ia_address_ptr;
	memcpy(&side->address, address,
	       address->sa_family == AF_INET ? sizeof(*address) : sizeof(side->address));
}

void side_close(struct side *side)
{
	DAT_EVD_HANDLE evds[] = {side->cr_evd, side->connect_evd, side->request_evd, side->recv_evd};
	for (size_t i = 0; i < sizeof(evds) / sizeof(*evds); i++)
		expect_empty(evds[i]);
	expect_empty(side->async_evd);
	stop_listening(side);
	free_ep(side);
	if (side->memory.lmr)
		CHECK_OK(dat_lmr_free(side->memory.lmr));
	free(side->memory.bytes);
	for (size_t i = 0; i < sizeof(evds) / sizeof(*evds); i++)
		CHECK_OK(dat_evd_free(evds[i]));
	CHECK_OK(dat_pz_free(side->pz));
	CHECK_OK(dat_ia_close(side->ia, DAT_CLOSE_GRACEFUL_FLAG));
}

void side_abandon(struct side *side)
{
	CHECK_OK(dat_ia_close(side->ia, DAT_CLOSE_ABRUPT_FLAG));
	free(side->memory.bytes);
}

DAT_IA_ATTR ia_attributes(const struct side *side)
{
	DAT_IA_ATTR attributes;
	CHECK_OK(dat_ia_query(side->ia, NULL, DAT_IA_FIELD_ALL, &attributes, 0, NULL));
	return attributes;
}

DAT_PROVIDER_ATTR provider_attributes(const struct side *side)
{
	DAT_PROVIDER_ATTR attributes = {0};
	CHECK_OK(dat_ia_query(side->ia, NULL, 0, NULL, DAT_PROVIDER_FIELD_ALL, &attributes));
	return attributes;
}

static const char *look_up(const DAT_NAMED_ATTR *list, DAT_COUNT count, const char *name)
{
	for (DAT_COUNT i = 0; i < count; i++)
		if (strcmp(list[i].name, name) == 0)
			return list[i].value;
	return NULL;
}

const char *named_attribute(const struct side *side, const char *name)
{
	DAT_IA_ATTR ia = ia_attributes(side);
	DAT_PROVIDER_ATTR provider = provider_attributes(side);
	const char *value =
		look_up(provider.provider_specific_attr, provider.num_provider_specific_attr, name);
	if (!value)
		value = look_up(ia.transport_attr, ia.num_transport_attr, name);
	return value ? value : look_up(ia.vendor_attr, ia.num_vendor_attr, name);
}

bool has_feature(const struct side *side, const char *name)
{
	const char *value = named_attribute(side, name);
	return value && strcmp(value, "TRUE") == 0;
}

DAT_EVD_HANDLE new_evd(const struct side *side, DAT_COUNT length, DAT_EVD_FLAGS flags)
{
	DAT_EVD_HANDLE evd;
	CHECK_OK(dat_evd_create(side->ia, length, NULL, flags, &evd));
	return evd;
}

struct region new_region(const struct side *side, void *bytes, size_t size, DAT_MEM_PRIV_FLAGS rights)
{
	struct region region;
	CHECK_OK(try_register(side->ia, side->pz, bytes, size, rights, &region));
	return region;
}

DAT_EP_ATTR usual_ep_attributes(void)
{
	return (DAT_EP_ATTR){
		.service_type = DAT_SERVICE_TYPE_RC,
		.max_message_size = MEMORY_SIZE,
		.max_rdma_size = MEMORY_SIZE,
		.max_recv_dtos = QUEUE_DEPTH,
		.max_request_dtos = QUEUE_DEPTH,
		.max_recv_iov = SEGMENTS,
		.max_request_iov = SEGMENTS,
		.max_rdma_read_in = READS_IN_FLIGHT,
		.max_rdma_read_out = READS_IN_FLIGHT,
	};
}

DAT_RETURN try_new_ep(const struct side *side, const DAT_EP_ATTR *attributes, DAT_EP_HANDLE *ep)
{
	return dat_ep_create(side->ia, side->pz, side->recv_evd, side->request_evd, side->connect_evd,
	                     attributes, ep);
}

void replace_ep(struct side *side, DAT_EP_ATTR attributes)
{
	free_ep(side);
	CHECK_OK(try_new_ep(side, &attributes, &side->ep));
}

void free_ep(struct side *side)
{
	if (side->ep)
		CHECK_OK(dat_ep_free(side->ep));
	side->ep = NULL;
}

DAT_EP_STATE ep_state(const struct side *side)
{
	DAT_EP_STATE state;
	DAT_BOOLEAN recv_idle, request_idle;
	CHECK_OK(dat_ep_get_status(side->ep, &state, &recv_idle, &request_idle));
	return state;
}

struct side sibling_of(const struct side *side)
{
	struct side sibling = *side;
	sibling.ep = NULL;
	replace_ep(&sibling, usual_ep_attributes());
	return sibling;
}

DAT_EVENT next_event(DAT_EVD_HANDLE evd)
{
	DAT_EVENT event;
	DAT_COUNT more;
	uint64_t start = now_us();
	CHECK_OK(dat_evd_wait(evd, options.patience_us, 1, &event, &more));
	if (now_us() - start >= options.patience_us)
		fail_test("a wake-up was lost: the event was found only when the wait ran out");
	CHECK_EQ(event.evd_handle, evd);
	return event;
}

DAT_EVENT expect_event(DAT_EVD_HANDLE evd, unsigned number)
{
	DAT_EVENT event = next_event(evd);
	CHECK_EQ(event.event_number, number);
	return event;
}

static void expect_nothing_for(DAT_EVD_HANDLE evd, DAT_TIMEOUT timeout)
{
	DAT_EVENT event;
	DAT_COUNT more;
	DAT_RETURN status =
		timeout ? dat_evd_wait(evd, timeout, 1, &event, &more) : dat_evd_dequeue(evd, &event);
	const DAT_DTO_COMPLETION_EVENT_DATA *dto = &event.event_data.dto_completion_event_data;
	if (status == DAT_SUCCESS && event.event_number == DAT_DTO_COMPLETION_EVENT)
		fail_test("unexpected completion: cookie %llu, status %u", dto->user_cookie.as_index,
		          dto->status);
	if (status == DAT_SUCCESS)
		fail_test("unexpected event %#x", event.event_number);
	CHECK_FAILS(status, timeout ? DAT_TIMEOUT_EXPIRED : DAT_QUEUE_EMPTY);
}

void expect_empty(DAT_EVD_HANDLE evd)
{
	expect_nothing_for(evd, 0);
}

void expect_quiet(DAT_EVD_HANDLE evd)
{
	expect_nothing_for(evd, options.moment_us);
}

unsigned drain(DAT_EVD_HANDLE evd)
{
	unsigned count = 0;
	for (DAT_EVENT event; dat_evd_dequeue(evd, &event) == DAT_SUCCESS;)
		count++;
	return count;
}

void post_software_event(DAT_EVD_HANDLE evd, uintptr_t value)
{
	DAT_EVENT event = {DAT_SOFTWARE_EVENT, .event_data.software_event_data.pointer = (void *)value};
	CHECK_OK(dat_evd_post_se(evd, &event));
}

void start_listening(struct side *side)
{
	side_enter(side);
	if (!side->psp)
		CHECK_OK(dat_psp_create_any(side->ia, &side->qualifier, side->cr_evd, DAT_PSP_CONSUMER_FLAG,
		                            &side->psp));
}

void stop_listening(struct side *side)
{
	if (side->psp)
		CHECK_OK(dat_psp_free(side->psp));
	side->psp = NULL;
}

DAT_RETURN try_connect(const struct side *side, const struct side *listener, DAT_TIMEOUT timeout,
                       DAT_COUNT size, void *private_data)
{
	struct sockaddr_in6 address = listener->address;
	side_enter(side);
	return dat_ep_connect(side->ep, (DAT_IA_ADDRESS_PTR)&address, listener->qualifier, timeout, size,
	                      private_data, DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG);
}

void start_connecting(const struct side *side, const struct side *listener)
{
	CHECK_OK(try_connect(side, listener, DAT_TIMEOUT_INFINITE, 0, NULL));
}

DAT_CR_HANDLE expect_connection_request(const struct side *listener)
{
	DAT_EVENT event = expect_event(listener->cr_evd, DAT_CONNECTION_REQUEST_EVENT);
	CHECK_EQ(event.event_data.cr_arrival_event_data.conn_qual, listener->qualifier);
	return event.event_data.cr_arrival_event_data.cr_handle;
}

void accept_next(const struct side *listener)
{
	CHECK_OK(dat_cr_accept(expect_connection_request(listener), listener->ep, 0, NULL));
}

DAT_CONNECTION_EVENT_DATA expect_connection_event(const struct side *side, DAT_EVENT_NUMBER number)
{
	DAT_CONNECTION_EVENT_DATA data =
		expect_event(side->connect_evd, number).event_data.connect_event_data;
	CHECK_EQ(data.ep_handle, side->ep);
	if (number != DAT_CONNECTION_EVENT_ESTABLISHED)
		CHECK_EQ(ep_state(side), DAT_EP_STATE_DISCONNECTED);
	return data;
}

void expect_established(const struct side *side)
{
	expect_connection_event(side, DAT_CONNECTION_EVENT_ESTABLISHED);
}

void expect_disconnected(const struct side *side)
{
	expect_connection_event(side, DAT_CONNECTION_EVENT_DISCONNECTED);
}

void expect_broken(const struct side *side)
{
	expect_connection_event(side, DAT_CONNECTION_EVENT_BROKEN);
}

static DAT_EVENT_NUMBER next_connection_event(const struct side *side)
{
	DAT_EVENT event = next_event(side->connect_evd);
	CHECK_EQ(event.event_data.connect_event_data.ep_handle, side->ep);
	return event.event_number;
}

static DAT_EVENT_NUMBER next_end(const struct side *side)
{
	DAT_EVENT_NUMBER number = next_connection_event(side);
	if (number != DAT_CONNECTION_EVENT_BROKEN)
		CHECK_EQ(number, DAT_CONNECTION_EVENT_DISCONNECTED);
	return number;
}

void expect_end(const struct side *side)
{
	next_end(side);
	CHECK_EQ(ep_state(side), DAT_EP_STATE_DISCONNECTED);
}

DAT_EVENT_NUMBER expect_attempt_to_end(const struct side *side)
{
	DAT_EVENT_NUMBER number = next_connection_event(side);
	if (number == DAT_CONNECTION_EVENT_ESTABLISHED)
		number = next_end(side);
	CHECK(number >= DAT_CONNECTION_EVENT_PEER_REJECTED && number <= DAT_CONNECTION_EVENT_UNREACHABLE);
	CHECK_EQ(ep_state(side), DAT_EP_STATE_DISCONNECTED);
	return number;
}

void pair_open(struct side *a, struct side *b)
{
	side_open(a, false);
	side_open(b, true);
}

void pair_join(struct side *a, struct side *b)
{
	struct side *active = options.seed % 2 ? a : b, *passive = options.seed % 2 ? b : a;
	start_listening(passive);
	start_connecting(active, passive);
	accept_next(passive);
	expect_established(active);
	expect_established(passive);
	stop_listening(passive);
}

void pair_connect(struct side *a, struct side *b)
{
	pair_open(a, b);
	pair_join(a, b);
}

void pair_part(struct side *a, struct side *b)
{
	CHECK_OK(dat_ep_disconnect(a->ep, DAT_CLOSE_ABRUPT_FLAG));
	expect_disconnected(a);
	expect_disconnected(b);
}

void pair_rejoin(struct side *a, struct side *b)
{
	CHECK_OK(dat_ep_reset(a->ep));
	CHECK_OK(dat_ep_reset(b->ep));
	pair_join(a, b);
}

void pair_close(struct side *a, struct side *b)
{
	if (a->ep && b->ep && ep_state(a) == DAT_EP_STATE_CONNECTED)
		pair_part(a, b);
	side_close(a);
	side_close(b);
}
