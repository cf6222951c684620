/* The plug-in. Its own variables start afresh with each life. */
#include "harness/suite.h"
#include "life.h"

/* Returns the partner's side, once both have got this far. */
static struct side meet(const struct life *life, const struct side *own)
{
	struct side other;
	CHECK_EQ(send(life->partner, own, sizeof(*own), MSG_NOSIGNAL), sizeof(*own));
	if (recv(life->partner, &other, sizeof(other), 0) != sizeof(other))
		fail_test("the partner has failed");
	return other;
}

static void connect_and_part_at_once(const struct life *life)
{
	struct side side;
	side_open(&side, false);
	if (life->listens)
		start_listening(&side);
	struct side other = meet(life, &side);
	if (life->listens)
		accept_next(&side);
	else
		start_connecting(&side, &other);
	expect_established(&side);
	meet(life, &side);
	CHECK_OK(dat_ep_disconnect(side.ep,
	                           life->number % 2 ? DAT_CLOSE_GRACEFUL_FLAG : DAT_CLOSE_ABRUPT_FLAG));
	expect_disconnected(&side);
	side_close(&side);
}

bool live(struct life *life)
{
	read_options(life->adapter);
	alarm(6 * options.patience_us / 1000000);
	note("life %u", life->number);
	struct usage before = usage_now();
	connect_and_part_at_once(life);
	if (life->number > 0 || !traits.keeps_device)
		expect_released(before);
	if (life->number == 0)
		life->settled = usage_now();
	expect_flat(life->settled);
	return life->number < rounds(100);
}
