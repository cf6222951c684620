#include "job.h"

#include "hosts.h"

#include <sys/resource.h>

enum { RANKS = 4, CELLS = 64, SWEEPS = 200 };

/* A rank's own. Its links share all but their endpoint with its side. */
static struct side to[RANKS], from[RANKS];
static size_t rank;

static STEP(takes_rank)
{
	rank = argument;
	if (rank % 2)
		start_listening(self);
	else
		CHECK_OK(dat_psp_create(self->ia, self->qualifier = JOB_FIXED_QUALIFIER, self->cr_evd,
		                        DAT_PSP_CONSUMER_FLAG, &self->psp));
}

/* The argument is the rank that `other` is. */
static STEP(calls)
{
	struct side published = {.qualifier = other->qualifier};
	memset(&published.address, 0xEE, sizeof published.address);
	memcpy(&published.address, &other->address, sizeof(struct sockaddr));
	published.address.sin6_port = (in_port_t)other->qualifier;
	to[argument] = sibling_of(self);
	uint8_t ranks[] = {(uint8_t)rank, (uint8_t)argument};
	CHECK_OK(try_connect(&to[argument], &published, DAT_TIMEOUT_INFINITE, sizeof ranks, ranks));
}

static STEP(accepts_all)
{
	for (int i = 1; i < RANKS; i++) {
		DAT_CR_HANDLE request = expect_connection_request(self);
		DAT_CR_PARAM parameters;
		CHECK_OK(dat_cr_query(request, DAT_CR_FIELD_ALL, &parameters));
		const uint8_t *ranks = parameters.private_data;
		CHECK_EQ(ranks[1], rank);
		CHECK(ranks[0] < RANKS && !from[ranks[0]].ep);
		from[ranks[0]] = sibling_of(self);
		CHECK_OK(dat_cr_accept(request, from[ranks[0]].ep, 0, NULL));
	}
	for (int i = 0; i < 2 * (RANKS - 1); i++)
		expect_event(self->connect_evd, DAT_CONNECTION_EVENT_ESTABLISHED);
}

static void await_transfers(const struct side *self, int count)
{
	for (int i = 0; i < count; i++) {
		CHECK_EQ(next_completion(self->recv_evd).status, DAT_DTO_SUCCESS);
		CHECK_EQ(next_completion(self->request_evd).status, DAT_DTO_SUCCESS);
	}
}

static STEP(sends_to_all)
{
	enum { SIZE = 8 * KIB };
	for (size_t i = 0; i < RANKS; i++) {
		if (i == rank)
			continue;
		fill(self->memory.bytes + i * SIZE, SIZE, (unsigned)(rank * RANKS + i));
		post_recv(&from[i], (RANKS + i) * SIZE, SIZE, 0);
		post_send(&to[i], i * SIZE, SIZE, 0);
	}
	await_transfers(self, RANKS - 1);
	for (size_t i = 0; i < RANKS; i++)
		if (i != rank)
			check_filled(self->memory.bytes + (RANKS + i) * SIZE, SIZE,
			             (unsigned)(i * RANKS + rank));
}

/* Of the cells from 1 to `count`, between two halo cells. */
static void sweep(uint64_t *cells, size_t count)
{
	for (uint64_t i = 1, left = cells[0]; i <= count; i++) {
		uint64_t old = cells[i];
		cells[i] = (left + 2 * old + cells[i + 1]) / 4;
		left = old;
	}
}

/* On a ring. Each rank also solves the whole of it alone, to compare. */
static STEP(solves)
{
	enum { ALL = RANKS * CELLS, CELL = sizeof(uint64_t) };
	uint64_t whole[ALL + 2], *part = (uint64_t *)self->memory.bytes;
	for (size_t i = 0; i < ALL + 2; i++)
		whole[i] = (uint64_t)(i * i % 97) << 40;
	memcpy(part, whole + rank * CELLS, (CELLS + 2) * sizeof *part);
	size_t left = (rank + RANKS - 1) % RANKS, right = (rank + 1) % RANKS;
	for (int i = 0; i < SWEEPS; i++) {
		post_recv(&from[left], 0, CELL, 0);
		post_recv(&from[right], (CELLS + 1) * sizeof *part, CELL, 0);
		post_send(&to[left], CELL, CELL, 0);
		post_send(&to[right], CELLS * sizeof *part, CELL, 0);
		await_transfers(self, 2);
		sweep(part, CELLS);
		whole[0] = whole[ALL];
		whole[ALL + 1] = whole[1];
		sweep(whole, ALL);
	}
	CHECK(memcmp(part + 1, whole + 1 + rank * CELLS, CELLS * sizeof *part) == 0);
}

static STEP(finalizes)
{
	for (size_t i = 0; i < RANKS; i++)
		if (i != rank)
			CHECK_OK(dat_ep_disconnect(to[i].ep, DAT_CLOSE_GRACEFUL_FLAG));
	for (int i = 0; i < 2 * (RANKS - 1); i++)
		expect_event(self->connect_evd, DAT_CONNECTION_EVENT_DISCONNECTED);
	for (size_t i = 0; i < RANKS; i++) {
		free_ep(&to[i]);
		free_ep(&from[i]);
	}
}

static void all_do(struct peer *ranks, step_function *step)
{
	for (int i = 0; i < RANKS; i++)
		peer_begin(&ranks[i], step, 0);
	for (int i = 0; i < RANKS; i++)
		peer_await(&ranks[i]);
}

/* Each host has an end of all 8 connections between the hosts, and its own 2 need none. */
static void expect_tcp_ends(struct job job)
{
	int count = job.without_shared_memory ? 12 : 8;
	for (int host = 1; host <= 2; host++) {
		enter_host(host);
		shell("test $(cat /proc/net/tcp /proc/net/tcp6 | awk '$4 == \"01\"' | wc -l) = %d", count);
		if (job.network)
			shell("test $(ss -Htn state established dst %s | wc -l) = %d", job.network, count);
	}
}

void run_job(struct job job)
{
	static struct peer ranks[RANKS];
	if (!SANITIZED)
		CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){UINT64_C(4) << 30, RLIM_INFINITY}) == 0);
	if (job.restrict_ranks)
		job.restrict_ranks();
	for (size_t i = 0; i < RANKS; i++) {
		enter_host(1 + (int)i / 2);
		options.adapter = job.adapters[i / 2] ?: options.adapter;
		peer_start(&ranks[i], &ranks[i].side);
		peer_do(&ranks[i], takes_rank, i);
	}
	for (size_t i = 0; i < RANKS; i++) {
		for (size_t j = 0; j < RANKS; j++) {
			ranks[i].partner = &ranks[j].side;
			if (i != j)
				peer_do(&ranks[i], calls, j);
		}
	}
	all_do(ranks, accepts_all);
	all_do(ranks, sends_to_all);
	all_do(ranks, solves);
	expect_tcp_ends(job);
	all_do(ranks, finalizes);
	for (int i = 0; i < RANKS; i++)
		peer_finish(&ranks[i]);
}
