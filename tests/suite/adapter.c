/* Opening, querying and closing an adapter. */
#include "harness/suite.h"

#include <ifaddrs.h>
#include <signal.h>

static void check_named_attributes(const DAT_NAMED_ATTR *list, DAT_COUNT count)
{
	for (DAT_COUNT i = 0; i < count; i++)
		CHECK(list[i].name && *list[i].name && list[i].value);
}

TEST(query_describes_a_usable_adapter)
{
	struct side side;
	side_open(&side, false);
	DAT_IA_ATTR ia = ia_attributes(&side);
	CHECK(*ia.adapter_name && ia.max_eps > 0 && ia.max_evds > 0 && ia.max_lmrs > 0 && ia.max_pzs > 0);
	CHECK(ia.max_dto_per_ep >= QUEUE_DEPTH && ia.max_evd_qlen >= EVD_LENGTH);
	CHECK(ia.max_rdma_read_per_ep_in >= READS_IN_FLIGHT &&
	      ia.max_rdma_read_per_ep_out >= READS_IN_FLIGHT);
	CHECK(ia.max_message_size >= MEMORY_SIZE && ia.max_rdma_size >= MEMORY_SIZE);
	CHECK(ia.max_lmr_block_size >= MEMORY_SIZE && ia.max_iov_segments_per_dto >= SEGMENTS);
	CHECK_EQ(ia.extension_supported, traits.iwarp ? DAT_EXTENSION_NONE : DAT_EXTENSION_IB);
	CHECK_EQ(ia.extension_version, DAT_IB_EXTENSION_VERSION);
	check_named_attributes(ia.transport_attr, ia.num_transport_attr);
	check_named_attributes(ia.vendor_attr, ia.num_vendor_attr);

	DAT_PROVIDER_ATTR provider = provider_attributes(&side);
	CHECK(*provider.provider_name && provider.dapl_version_major == 2 &&
	      provider.dapl_version_minor == 0);
	CHECK(provider.max_private_data_size >= 48);
	CHECK_EQ(provider.iov_ownership_on_return, DAT_IOV_CONSUMER);
	check_named_attributes(provider.provider_specific_attr, provider.num_provider_specific_attr);
	CHECK(has_feature(&side, "DAT_IB_RDMA_READ"));
	side_close(&side);
}

/* Tests skip what is not announced, so this one keeps a missing announcement from hiding them. */
TEST(software_adapter_announces_every_extension)
{
	REQUIRE(traits.software, "a device has the extensions that its hardware has");
	struct side side;
	side_open(&side, false);
	CHECK(has_feature(&side, DAT_IB_ATTR_IMMED_DATA) && has_feature(&side, DAT_IB_ATTR_UD));
	CHECK(has_feature(&side, DAT_IB_ATTR_FETCH_AND_ADD) && has_feature(&side, DAT_IB_ATTR_CMP_AND_SWAP));
	CHECK(has_feature(&side, DAT_IB_ATTR_COUNTERS) && has_feature(&side, "DAT_EXTENSION_INTERFACE"));
	CHECK(provider_attributes(&side).srq_supported);
	side_close(&side);
}

TEST(any_mask_bit_fills_the_whole_answer)
{
	struct side side;
	side_open(&side, false);
	DAT_EVD_HANDLE async_evd;
	DAT_IA_ATTR ia = {0};
	DAT_PROVIDER_ATTR provider = {0};
	CHECK_OK(dat_ia_query(side.ia, &async_evd, DAT_IA_FIELD_IA_VENDOR_NAME, &ia,
	                      DAT_PROVIDER_FIELD_PROVIDER_NAME, &provider));
	CHECK_EQ(async_evd, side.async_evd);
	CHECK_EQ(ia.max_dto_per_ep, ia_attributes(&side).max_dto_per_ep);
	CHECK_EQ(ia.ia_address_ptr, ia_attributes(&side).ia_address_ptr);
	CHECK_EQ(provider.max_private_data_size, provider_attributes(&side).max_private_data_size);
	CHECK_OK(dat_ia_query(side.ia, NULL, 0, NULL, 0, NULL));
	side_close(&side);
}

TEST(address_belongs_to_a_local_interface)
{
	struct side side;
	side_open(&side, false);
	const char *mode = named_attribute(&side, "DAT_IB_CONNECTIVITY_MODE");
	bool proxied = mode && !strcmp(mode, "PROXY"); /* Then the address is that of the daemon's adapter. */
	REQUIRE((traits.software && !proxied) || side.address.sin6_family == AF_INET,
	        "the adapter's address is not IP");
	struct sockaddr_in address;
	memcpy(&address, &side.address, sizeof(address));
	CHECK(address.sin_family == AF_INET && address.sin_addr.s_addr);

	struct ifaddrs *interfaces;
	CHECK(getifaddrs(&interfaces) == 0);
	bool found = false;
	for (const struct ifaddrs *each = interfaces; each; each = each->ifa_next)
		found |= each->ifa_addr && each->ifa_addr->sa_family == AF_INET &&
		         ((struct sockaddr_in *)each->ifa_addr)->sin_addr.s_addr == address.sin_addr.s_addr;
	freeifaddrs(interfaces);
	CHECK(found);
	side_close(&side);
}

TEST(unknown_name_or_interface_is_refused_at_once)
{
	char *names[] = {"no-such-adapter", "dapple-tcp-nosuch0", "dapple-cma-nosuch0"};
	uint64_t start = now_us();
	for (size_t i = 0; i < COUNT_OF(names); i++) {
		DAT_EVD_HANDLE async_evd = NULL;
		DAT_IA_HANDLE ia;
		CHECK_RETURNS(dat_ia_open(names[i], 8, &async_evd, &ia),
		              ERROR_WORD(DAT_PROVIDER_NOT_FOUND, DAT_NAME_NOT_REGISTERED));
	}
	CHECK(now_us() - start < options.patience_us / 10);
}

TEST(second_open_can_share_the_async_evd)
{
	struct side side;
	side_open(&side, false);
	DAT_EVD_HANDLE shared = side.async_evd, reported;
	DAT_IA_HANDLE second;
	CHECK_OK(dat_ia_open(options.adapter, 0, &shared, &second));
	CHECK(second != side.ia && shared == side.async_evd);
	CHECK_OK(dat_ia_query(second, &reported, 0, NULL, 0, NULL));
	CHECK_EQ(reported, side.async_evd);
	CHECK_OK(dat_ia_close(second, DAT_CLOSE_GRACEFUL_FLAG));
	side_close(&side);
}

TEST(second_close_is_refused)
{
	struct side side;
	side_open(&side, false);
	side_close(&side);
	CHECK_FAILS(dat_ia_close(side.ia, DAT_CLOSE_ABRUPT_FLAG), DAT_INVALID_HANDLE);
}

TEST(a_thousand_opens_fit_under_1024_descriptors)
{
	REQUIRE(traits.software && !traits.libfabric, "each open of a device takes descriptors");
	enum { OPENS = 1000 };
	limit_descriptors(1024);
	DAT_IA_HANDLE handles[OPENS];
	for (int i = 0; i < OPENS; i++) {
		DAT_EVD_HANDLE async_evd = NULL;
		CHECK_OK(dat_ia_open(options.adapter, 8, &async_evd, &handles[i]));
	}
	for (int i = 0; i < OPENS; i++)
		CHECK_OK(dat_ia_close(handles[i], DAT_CLOSE_GRACEFUL_FLAG));
}

TEST(graceful_close_refuses_while_objects_live)
{
	struct side a, b;
	pair_connect(&a, &b);
	CHECK_RETURNS(dat_ia_close(a.ia, DAT_CLOSE_GRACEFUL_FLAG),
	              ERROR_WORD(DAT_INVALID_STATE, DAT_INVALID_STATE_IA_IN_USE));
	check_traffic(&a, &b);
	pair_close(&a, &b);
}

TEST(abrupt_close_frees_everything_and_ends_connections)
{
	struct side a, b;
	pair_connect(&a, &b);
	struct side unanswered = sibling_of(&b);
	start_listening(&a);
	start_connecting(&unanswered, &a);
	DAT_CR_HANDLE request = expect_connection_request(&a);
	post_receives(&a, 8);
	post_receives(&b, 8);

	side_abandon(&a);

	for (int i = 0; i < 2; i++) {
		DAT_EVENT event = next_event(b.connect_evd);
		CHECK(event.event_number != DAT_CONNECTION_EVENT_ESTABLISHED &&
		      event.event_number != DAT_CONNECTION_EVENT_PEER_REJECTED);
	}
	CHECK(ep_state(&b) == DAT_EP_STATE_DISCONNECTED &&
	      ep_state(&unanswered) == DAT_EP_STATE_DISCONNECTED);
	expect_flushed(&b, b.recv_evd, 0, 8);
	CHECK_FAILS(dat_cr_reject(request, 0, NULL), DAT_INVALID_HANDLE);
	CHECK_FAILS(dat_ep_free(a.ep), DAT_INVALID_HANDLE);
	CHECK_FAILS(dat_lmr_free(a.memory.lmr), DAT_INVALID_HANDLE);
	free_ep(&unanswered);
	side_close(&b);
}

TEST(abrupt_close_aborts_waiting_threads)
{
	struct side a, b;
	pair_connect(&a, &b);
	DAT_EVD_HANDLE evds[] = {a.recv_evd, a.cr_evd, a.async_evd};
	struct waiter on_evd[COUNT_OF(evds)], on_cno;
	for (size_t i = 0; i < COUNT_OF(evds); i++)
		wait_on_evd(&on_evd[i], evds[i], 1);
	DAT_CNO_HANDLE cno;
	CHECK_OK(dat_cno_create(a.ia, DAT_OS_WAIT_PROXY_AGENT_NULL, &cno));
	CHECK_OK(dat_evd_modify_cno(new_evd(&a, 4, DAT_EVD_SOFTWARE_FLAG), cno));
	wait_on_cno(&on_cno, cno);

	side_abandon(&a);

	for (size_t i = 0; i < COUNT_OF(evds); i++)
		CHECK_FAILS(waiter_result(&on_evd[i]), DAT_ABORT);
	waiter_result(&on_cno);
	CHECK_EQ(on_cno.notifier, NULL);
	expect_end(&b);
	side_close(&b);
}

TEST(open_query_answers_without_an_open_adapter)
{
	DAT_HANDLE query;
	DAT_IA_ATTR ia;
	DAT_PROVIDER_ATTR provider = {0};
	CHECK_OK(dat_ib_open_query(options.adapter, &query, DAT_IA_FIELD_ALL, &ia, DAT_PROVIDER_FIELD_ALL,
	                           &provider));
	check_named_attributes(provider.provider_specific_attr, provider.num_provider_specific_attr);
	sa_family_t family = ia.ia_address_ptr->sa_family;
	CHECK_OK(dat_ib_close_query(query));

	struct side side;
	side_open(&side, false);
	CHECK_EQ(family, side.address.sin6_family);
	CHECK_EQ(ia.max_dto_per_ep, ia_attributes(&side).max_dto_per_ep);
	CHECK_EQ(provider.num_provider_specific_attr, provider_attributes(&side).num_provider_specific_attr);
	side_close(&side);
	CHECK_FAILS(dat_ib_open_query("no-such-adapter", &query, DAT_IA_FIELD_ALL, &ia, 0, NULL),
	            DAT_PROVIDER_NOT_FOUND);
}

static void exchange_in_a_new_pair(void)
{
	struct side a, b;
	pair_connect(&a, &b);
	check_traffic(&a, &b);
	transfer(&a, &b, WRITE, 0, LARGE);
	pair_close(&a, &b);
}

TEST(works_with_loopback_alone)
{
	REQUIRE(traits.software, "a device needs its own interface");
	isolate_network(true);
	exchange_in_a_new_pair();
}

TEST(works_with_no_network_at_all)
{
	REQUIRE(traits.shared_memory, "this transport needs a network");
	isolate_network(false);
	exchange_in_a_new_pair();
}

TEST(signals_are_left_to_the_program)
{
	struct sigaction before[NSIG] = {0}, after = {0};
	for (int number = 1; number < NSIG; number++)
		sigaction(number, NULL, &before[number]);
	struct side a, b;
	pair_connect(&a, &b);
	check_traffic(&a, &b);
	for (int number = 1; number < NSIG; number++)
		if (sigaction(number, NULL, &after) == 0)
			CHECK(after.sa_handler == before[number].sa_handler);

	/* Were it open to the signal, one of the library's threads would take it and end the process. */
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, SIGUSR1);
	CHECK_EQ(pthread_sigmask(SIG_BLOCK, &set, NULL), 0);
	CHECK(kill(getpid(), SIGUSR1) == 0);
	check_traffic(&a, &b);
	CHECK_EQ(sigwaitinfo(&set, NULL), SIGUSR1);
	pair_close(&a, &b);
}
