/* What is particular to libfabric. These run on the copy of the provider that has the layer of layer.c. */
#include "harness/suite.h"
#include "layer.h"

#include <dlfcn.h>
#include <rdma/fabric.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

enum { FRAMING = 4 * KIB }; /* More than all the frames around one pull. */

static struct layer_controls *layer(void)
{
	struct layer_controls *controls =
		dlsym(dlopen(LAYERED_PROVIDER, RTLD_NOW | RTLD_NOLOAD), "layer_controls");
	CHECK(controls);
	return controls;
}

TEST(large_transfers_are_read_in_place)
{
	struct side a, b;
	pair_connect(&a, &b);
	for (enum op op = SEND; op <= READ; op++) {
		note("%s", op_names[op]);
		layer()->bytes_read = layer()->bytes_sent = 0;
		transfer(&a, &b, op, 0, LARGE);
		CHECK_EQ(layer()->bytes_read, LARGE - 8);
		CHECK(layer()->bytes_sent < FRAMING);
	}
	pair_close(&a, &b);
}

TEST(memory_that_cannot_be_registered_goes_in_frames)
{
	struct side a, b;
	pair_connect(&a, &b);
	layer()->refuses_lending = true;
	for (enum op op = SEND; op <= READ; op++)
		transfer(&a, &b, op, 0, 200 * KIB);
	CHECK_EQ(layer()->bytes_read, 0);
	layer()->refuses_lending = false;
	transfer(&a, &b, WRITE, 0, 200 * KIB);
	CHECK(layer()->bytes_read > 0);
	pair_close(&a, &b);
}

TEST(sends_that_wait_with_all_lanes_hold_up_no_other_connection)
{
	enum { CONNECTIONS = 6, SIZE = 100 * KIB };
	struct side a, b, ends[CONNECTIONS][2];
	pair_connect(&a, &b);
	for (size_t i = 0; i < CONNECTIONS; i++) {
		ends[i][0] = sibling_of(&a);
		ends[i][1] = sibling_of(&b);
		pair_join(&ends[i][0], &ends[i][1]);
		fill(a.memory.bytes + MIB + i * SIZE, SIZE, i);
		post_send(&ends[i][0], MIB + i * SIZE, SIZE, i);
	}
	for (enum op op = SEND; op <= READ; op++)
		transfer(&a, &b, op, 0, SIZE);
	for (size_t i = 0; i < CONNECTIONS; i++) {
		post_recv(&ends[i][1], MIB + i * SIZE, SIZE, i);
		expect_received(&ends[i][1], i, SIZE);
		expect_done(&ends[i][0], i, SIZE);
		check_filled(b.memory.bytes + MIB + i * SIZE, SIZE, i);
		pair_part(&ends[i][0], &ends[i][1]);
		free_ep(&ends[i][0]);
		free_ep(&ends[i][1]);
	}
	pair_close(&a, &b);
}

TEST(freeing_another_region_of_the_same_memory_harms_no_transfer)
{
	struct side a, b;
	pair_connect(&a, &b);
	for (unsigned round = 0; round < 12; round++) {
		enum op op = round % 2 ? READ : SEND;
		struct side *source = op == READ ? &b : &a, *sink = op == READ ? &a : &b;
		struct side *owner = round / 2 % 2 ? source : sink;
		note("round %u", round);
		struct region twin = new_region(owner, owner->memory.bytes, MEMORY_SIZE, ALL_RIGHTS);
		fill(source->memory.bytes, LARGE, round);
		size_t before = layer()->bytes_read;
		if (op == SEND)
			post_recv(&b, 0, LARGE, round);
		post(&a, &b, op, 0, LARGE, round, 0);
		SPIN_UNTIL(layer()->bytes_read != before);
		CHECK_OK(dat_lmr_free(twin.lmr));
		expect_done(&a, round, LARGE);
		if (op == SEND)
			expect_received(&b, round, LARGE);
		check_filled(sink->memory.bytes, LARGE, round);
	}
	pair_close(&a, &b);
}

static void shorten_timeout(void)
{
	configure("DAPPLE_PEER_TIMEOUT_MS", 50 * options.moment_us / 1000);
}

TEST(fabric_that_falls_silent_breaks_the_connection_though_tcp_works)
{
	shorten_timeout();
	struct side a, b;
	pair_connect(&a, &b);
	layer()->loses_sends = true;
	post(&a, &b, WRITE, 0, 8, 0, 0);
	expect_broken(&a);
	expect_broken(&b);
	expect_flushed(&a, a.request_evd, 0, 1);
	pair_close(&a, &b);
}

static void expect_no_connection(struct side *a, struct side *b)
{
	start_listening(b);
	start_connecting(a, b);
	accept_next(b);
	expect_connection_event(a, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	expect_connection_event(b, DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR);
	side_close(a);
	side_close(b);
}

TEST(no_connection_is_made_across_a_silent_fabric)
{
	shorten_timeout();
	struct side a, b;
	pair_open(&a, &b);
	layer()->loses_sends = true;
	expect_no_connection(&a, &b);
}

TEST(ends_on_different_providers_do_not_connect)
{
	options.second_adapter = "dapple-ofi-layered-udp";
	struct side a, b;
	pair_open(&a, &b);
	expect_no_connection(&a, &b);
}

static STEP(writes_for_ever)
{
	for (uint64_t cookie = 0;; cookie++) {
		post(self, other, WRITE, 0, argument, cookie, 0);
		expect_done(self, cookie, argument);
	}
}

TEST(peer_that_dies_with_a_lock_of_shm_hangs_nobody)
{
	options.adapter = options.second_adapter = "dapple-ofi-shm";
	traits.shares_locks = true;
	struct side side;
	side_open(&side, false);
	for (unsigned round = 0; round < 4; round++) {
		struct peer peer;
		peer_start(&peer, &side);
		peer_join(&side, &peer);
		REQUIRE(((uint32_t(*)(void))dlsym(dlopen("libfabric.so.1", RTLD_NOW), "fi_version"))() <
		                FI_VERSION(1, 18),
		        "later versions have no such locks");
		peer_begin(&peer, writes_for_ever, 16 * KIB);
		while (!peer_stop_anywhere(&peer)) {
			peer_resume(&peer);
			sleep_us(random_below(200));
		}
		peer_kill(&peer);
		expect_broken(&side);
		CHECK_OK(dat_ep_reset(side.ep));
	}
	side_close(&side);
}

/* The harness counts the descriptors at the end. */
TEST(silent_caller_of_the_fabrics_port_leaves_nothing)
{
	struct side a, b;
	pair_connect(&a, &b);
	int callers[2];
	size_t count = 0;
	for (int fd = 0; fd < 100; fd++) {
		int listens = 0;
		struct sockaddr_storage name = {0};
		socklen_t size = sizeof name;
		getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof listens});
		if (!listens || getsockname(fd, (struct sockaddr *)&name, &size) != 0)
			continue;
		CHECK(count < COUNT_OF(callers));
		callers[count] = socket(name.ss_family, SOCK_STREAM, 0);
		CHECK(connect(callers[count++], (struct sockaddr *)&name, size) == 0);
	}
	CHECK_EQ(count, 2);
	transfer(&a, &b, SEND, 0, 8);
	transfer(&b, &a, SEND, 0, 8);
	pair_close(&a, &b);
	for (size_t i = 0; i < count; i++)
		close(callers[i]);
}

static void on_signal(int number)
{
	(void)number;
}

/* Debian's libfabric loads a library that sets handlers, and shm sets some with its first endpoint. */
TEST(program_keeps_its_signals)
{
	options.adapter = options.second_adapter = "dapple-ofi-shm";
	CHECK(signal(SIGTERM, on_signal) != SIG_ERR);
	struct sigaction before[NSIG] = {0}, after;
	for (int number = 1; number < SIGRTMIN; number++)
		sigaction(number, NULL, &before[number]);
	struct side a, b;
	pair_connect(&a, &b);
	transfer(&a, &b, WRITE, 0, LARGE);
	for (int number = 1; number < SIGRTMIN; number++) {
		note("signal %d", number);
		CHECK(sigaction(number, NULL, &after) != 0 || after.sa_handler == before[number].sa_handler);
	}
	pair_close(&a, &b);
}

TEST(other_adapters_do_not_load_libfabric)
{
	options.adapter = "dapple";
	DAT_COUNT count;
	CHECK_FAILS(dat_registry_list_providers(0, &count, NULL), DAT_INVALID_PARAMETER);
	struct side a, b;
	side_open(&a, false);
	CHECK(!dlopen("libfabric.so.1", RTLD_NOW | RTLD_NOLOAD));
	side_open(&b, true);
	CHECK(dlopen("libfabric.so.1", RTLD_NOW | RTLD_NOLOAD));
	side_close(&a);
	side_close(&b);
}
