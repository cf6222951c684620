/* The main thread of a player: it opens and closes the adapter, and passes orders to the workers. */
#include "player.h"

#include <sys/eventfd.h>
#include <time.h>

/* What the library's pools and the allocator's caches may grow to after the first life. */
enum { HEAP_ALLOWANCE = 1024 * 1024 };

struct player player;
static unsigned number;
static struct usage between_lives;

void must(const char *call, DAT_RETURN status)
{
	if (status == DAT_SUCCESS)
		return;
	if (player.closing &&
	    (DAT_GET_TYPE(status) == DAT_INVALID_HANDLE || DAT_GET_TYPE(status) == DAT_ABORT))
		pthread_exit(NULL);
	check_status(call, status, DAT_SUCCESS, ~0U);
}

void copy_from_adapter(void *to, const void *from, size_t size)
{
	pthread_rwlock_rdlock(&player.gate);
	bool closing = player.closing;
	if (!closing)
		memcpy(to, from, size);
	pthread_rwlock_unlock(&player.gate);
	if (closing)
		pthread_exit(NULL);
}

static void open_srq(void)
{
	const size_t size = (size_t)SHARED_RECEIVES * SHARED_RECEIVE_BYTES;
	CHECK_OK(try_register(player.ia, player.pz, malloc(size), size, ALL_RIGHTS, &player.shared_memory));
	CHECK_OK(dat_srq_create(player.ia, player.pz, &(DAT_SRQ_ATTR){SHARED_RECEIVES, SEGMENTS, 0},
	                        &player.srq));
	post_shared_receives((1U << SHARED_RECEIVES) - 1);
}

static void begin_life(void)
{
	player = (struct player){.life = GET(board->lives[number]), .gate = PTHREAD_RWLOCK_INITIALIZER};
	seed_dice((uint64_t)player.life * (WORKERS + 1) + WORKERS);
	sem_init(&player.obeyed, false, 0);
	CHECK_OK(dat_ia_open(options.adapter, 8, &player.async_evd, &player.ia));
	memcpy(&player.address, ia_attributes(&(struct side){.ia = player.ia}).ia_address_ptr,
	       sizeof(struct sockaddr));
	CHECK_OK(dat_pz_create(player.ia, &player.pz));
	if (!one_in(3))
		open_srq();
	for (unsigned i = 0; i < WORKERS; i++) {
		player.workers[i].index = i;
		worker_open(&player.workers[i]);
	}
	for (unsigned i = 0; i < WORKERS; i++)
		player.workers[i].thread = start_thread(worker_run, &player.workers[i]);
}

static void give_order(enum order order)
{
	for (unsigned i = 0; i < WORKERS; i++)
		worker_order(&player.workers[i], order);
}

static void await_workers(void)
{
	for (unsigned i = 0; i < WORKERS; i++)
		while (sem_wait(&player.obeyed))
			;
}

static void join_workers(void)
{
	for (unsigned i = 0; i < WORKERS; i++)
		join_thread(player.workers[i].thread);
}

/* The ends of endpoints on the SRQ, and watermarks. */
static void check_async_events(void)
{
	for (DAT_EVENT event; dat_evd_dequeue(player.async_evd, &event) == DAT_SUCCESS;)
		if (!player.srq || event.event_number != DAT_ASYNC_ERROR_EP_BROKEN)
			CHECK_EQ(event.event_number, DAT_ASYNC_ERROR_PROVIDER_INTERNAL_ERROR);
}

static void close_in_order(void)
{
	give_order(LEAVE);
	join_workers();
	check_async_events();
	if (player.srq) {
		DAT_SRQ_PARAM param;
		CHECK_OK(dat_srq_query(player.srq, DAT_SRQ_FIELD_ALL, &param));
		CHECK_EQ(param.available_dto_count, SHARED_RECEIVES);
		CHECK_EQ(param.outstanding_dto_count, SHARED_RECEIVES);
		CHECK_OK(dat_srq_free(player.srq));
		CHECK_OK(dat_lmr_free(player.shared_memory.lmr));
	}
	CHECK_OK(dat_pz_free(player.pz));
	CHECK_OK(dat_ia_close(player.ia, DAT_CLOSE_GRACEFUL_FLAG));
}

static void close_under_the_workers(void)
{
	pthread_rwlock_wrlock(&player.gate);
	player.closing = true;
	pthread_rwlock_unlock(&player.gate);
	CHECK_OK(dat_ia_close(player.ia, DAT_CLOSE_ABRUPT_FLAG));
	for (unsigned i = 0; i < WORKERS; i++)
		CHECK(eventfd_write(player.workers[i].bell, 1) == 0);
	join_workers();
}

static void finish_life(bool abruptly)
{
	end_life(number);
	if (abruptly)
		close_under_the_workers();
	else
		close_in_order();
	for (unsigned i = 0; i < WORKERS; i++)
		worker_release(&player.workers[i]);
	free(player.shared_memory.bytes);
	tally(CLOSES, 1);
	expect_flat(between_lives);
}

STEP(joins)
{
	int fd = (int)(argument / PLAYERS);
	number = (unsigned)(argument % PLAYERS);
	board_map(fd);
	between_lives = usage_now();
	between_lives.heap_bytes += HEAP_ALLOWANCE;
	between_lives.mappings += 64; /* The allocator's arenas and the stacks of threads. */
	begin_life();
}

STEP(acts)
{
	give_order(ACT);
	await_workers();
}

STEP(acts_and_closes)
{
	give_order(ACT);
	sleep_us(dice(1U << dice(14)));
	finish_life(!one_in(3));
	begin_life();
}

STEP(settles)
{
	give_order(SETTLE);
	await_workers();
	check_async_events();
}

STEP(quits)
{
	finish_life(false);
	board_unmap();
}
