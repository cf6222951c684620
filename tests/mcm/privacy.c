/* Who can reach a client: daemons with the same key, and through them its own user. */
#include "daemon.h"

#include <stdio.h>
#include <sys/stat.h>

static struct daemon first, second;
static struct side a, b;

static void expect_refusal(void)
{
	start_listening(&b);
	start_connecting(&a, &b);
	expect_connection_event(&a, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	expect_quiet(b.cr_evd);
	pair_close(&a, &b);
}

static void open_for_two_users(const char *settings)
{
	enum { NOBODY = 65534 };
	REQUIRE_MACHINE(seteuid(NOBODY) == 0 && seteuid(0) == 0, "only root can become another user");
	daemon_start(&first, settings);
	CHECK(chmod(first.folder, 0711) == 0);
	side_open(&b, false);
	CHECK(seteuid(NOBODY) == 0);
	side_open(&a, false);
	CHECK(seteuid(0) == 0);
}

TEST(client_does_not_reach_another_users_listener)
{
	open_for_two_users("socket_mode 0666\n");
	expect_refusal();
	daemon_finish(&first);
}

TEST(any_user_lets_it)
{
	open_for_two_users("socket_mode 0666\nany_user 1\n");
	pair_join(&a, &b);
	check_traffic(&a, &b);
	pair_close(&a, &b);
	daemon_finish(&first);
}

TEST(daemons_meet_only_under_the_same_key_file)
{
	REQUIRE(!strcmp(fabric_name(), "dapple-tcp"), "a device has no key");
	char settings[] = "key_file /tmp/key-XXXXXX", *path = strchr(settings, '/');
	int file = mkstemp(path);
	CHECK(dprintf(file, "%064d\r\n", 7) > 0 && close(file) == 0);
	daemon_start(&first, settings);
	side_open(&a, false);
	daemon_start(&second, "");
	side_open(&b, false);
	expect_refusal();
	daemon_finish(&second);

	daemon_start(&second, settings);
	unlink(path);
	pair_connect_across(&first, &a, &second, &b);
	check_traffic(&a, &b);
	pair_close(&a, &b);
	daemon_finish(&first);
	daemon_finish(&second);
}
