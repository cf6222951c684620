#include "daemon.h"

#include "base/os/clock.h"
#include "base/os/fd.h"
#include "fuzz.h"
#include "program.h"
#include "relay/relay.h"
#include "world.h"

#include <stdlib.h>
#include <string.h>

static struct relay *relay;

void daemon_admit(int socket)
{
	relay_admit(relay, socket);
}

void daemon_start(void)
{
	static const uint32_t transfers[] = {MAX_TRANSFERS, 1, 2};
	struct relay_config config = {
		.geometry = {CHANNEL_COUNT, RING_DEPTH, SEGMENT_COUNT, SEGMENT_BYTES, MAX_INLINE},
		.max_clients = 4,
		.max_clients_per_user = 4,
		.max_connections_per_user = CHANNEL_COUNT + 2,
		.max_transfers = transfers[take_below(COUNT_OF(transfers))],
		.events_per_turn = 4,
		.log_level = LOG_REFUSALS,
		.hang_up = fd_close,
	};
	world_daemon = daemon_admit;
	adapter_offer(FABRIC, "libdapple", "shm");
	REQUIRE(relay_start(FABRIC, &config, &relay) == 0);
}

static void check_idle(void)
{
	static const char *const zeros[] = {"\nclients 0\n", "\nlisteners 0\n", "\nconnections 0\n",
	                                    "\nregions 0\n", "\nsegments 0\n"};
	char text[2048] = "";
	FILE *stream = fmemopen(text, sizeof text, "w");
	relay_describe(relay, stream);
	(void)fclose(stream);
	for (size_t i = 0; i < COUNT_OF(zeros); i++)
		REQUIRE(strstr(text, zeros[i]));
}

void daemon_stop(void)
{
	world_settle();
	world_pass_time(60 * NS_PER_S);
	world_settle();
	check_idle();
	relay_stop(relay);
	adapter_withdraw(FABRIC, "libdapple");
}
