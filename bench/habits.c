/*
 * Two ranks that behave as programs do, and not as a polling loop: they compute, poll the wrong EVD, or go
 * through much memory. Runs one test, and prints JSON. Some take the adapter "socket", for bare TCP.
 */
#include "base/os/clock.h"
#include "host.h"
#include "sockets.h"

#include <netinet/tcp.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
	EXCHANGE_BYTES = 4096,
	COLUMNS = 1024, /* Of the grid, so that a halo is 8 KiB. */
	STREAM_MESSAGE = 1 << 20,
	STREAM_WINDOW = 8,
	FIRST_BATCH = 16,
};

struct rank {
	struct partner partner;
	struct host host;
	DAT_EVD_HANDLE evd, polled;
	DAT_EP_HANDLE ep;
	int socket;        /* In place of those, unless it is 0. */
	uint8_t *out, *in; /* One allocation, with `size` bytes each. */
	size_t size, number;
	DAT_LMR_CONTEXT key;
	DAT_RMR_TRIPLET remote; /* The other's `in`. */
	uint64_t turn;
	uint64_t untimed_ns;
	double *grid;
};

static void connect_socket(struct rank *rank)
{
	struct place place = rank->host.place;
	struct sockaddr *address = (struct sockaddr *)&place.address;
	socklen_t length = sizeof(struct sockaddr_in);
	rank->socket = socket(AF_INET, SOCK_STREAM, 0);
	if (rank->partner.leading) {
		partner_hear(&rank->partner, &place, sizeof place);
		if (connect(rank->socket, address, length) != 0)
			err(EXIT_FAILURE, "connect");
	} else {
		((struct sockaddr_in *)&place.address)->sin_port = 0;
		if (bind(rank->socket, address, length) || listen(rank->socket, 1) ||
		    getsockname(rank->socket, address, &length))
			err(EXIT_FAILURE, "listen");
		partner_tell(&rank->partner, &place, sizeof place);
		rank->socket = accept(rank->socket, NULL, NULL);
	}
	if (rank->socket < 0 || setsockopt(rank->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)))
		err(EXIT_FAILURE, "socket");
}

static void connect_endpoint(struct rank *rank)
{
	struct place place = rank->host.place;
	rank->polled = rank->evd = create_evd(&rank->host, DEPTH, DAT_EVD_DTO_FLAG);
	if (rank->partner.leading) {
		partner_hear(&rank->partner, &place, sizeof place);
		rank->ep = dial(&rank->host, rank->evd, place);
	} else {
		partner_tell(&rank->partner, &place, sizeof place);
		rank->ep = answer(&rank->host, rank->evd);
	}
	expect(rank->host.connections, DAT_CONNECTION_EVENT_ESTABLISHED);
}

static struct rank start_rank(const struct request *request, size_t size)
{
	bool bare = strcmp(request->ia_name, "socket") == 0;
	struct rank rank = {fork_pair(request), .size = size, .number = request->number};
	rank.host = open_host(bare ? "dapple" : request->ia_name);
	rank.out = aligned_alloc((size_t)getpagesize(), 2 * size);
	if (!rank.out)
		err(EXIT_FAILURE, "aligned_alloc");
	rank.in = rank.out + size;
	memset(rank.out, 1, size);
	memset(rank.in, 0, size);
	(bare ? connect_socket : connect_endpoint)(&rank);

	DAT_LMR_HANDLE lmr;
	DAT_RMR_TRIPLET own = {(uintptr_t)rank.in, sizeof rank.turn, 0};
	MUST(dat_lmr_create, rank.host.ia, DAT_MEM_TYPE_VIRTUAL, (DAT_REGION_DESCRIPTION){.for_va = rank.out},
	     2 * size, rank.host.pz, DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, &lmr, &rank.key, &own.rmr_context,
	     NULL, NULL);
	partner_tell(&rank.partner, &own, sizeof own);
	partner_hear(&rank.partner, &rank.remote, sizeof rank.remote);
	return rank;
}

/* Both ranks take the same steps. Batches double until one lasts long enough, and that one counts. */
static void measure(struct rank *rank, void (*step)(struct rank *rank), double seconds, unsigned legs)
{
	for (uint64_t count = FIRST_BATCH; count;) {
		uint64_t start = now_ns();
		rank->untimed_ns = 0;
		for (uint64_t i = 0; i < count; i++)
			step(rank);
		uint64_t elapsed = now_ns() - start;
		if (!rank->partner.leading) {
			partner_tell(&rank->partner, &rank->untimed_ns, sizeof rank->untimed_ns);
			partner_hear(&rank->partner, &count, sizeof count);
			continue;
		}
		uint64_t untimed;
		partner_hear(&rank->partner, &untimed, sizeof untimed);
		bool enough = (double)elapsed >= seconds * (double)NS_PER_S;
		uint64_t timed = elapsed - (untimed + rank->untimed_ns) / 2;
		if (enough)
			printf("{\"each_us\": %g}\n", (double)timed / 1e3 / (double)(count * legs));
		count = enough ? 0 : 2 * count;
		partner_tell(&rank->partner, &count, sizeof count);
	}
	if (rank->partner.leading)
		partner_join(&rank->partner);
	MUST(dat_ia_close, rank->host.ia, DAT_CLOSE_ABRUPT_FLAG);
	free(rank->grid);
	free(rank->out);
}

static void poll_completion(const struct rank *rank)
{
	DAT_EVENT event;
	while (dat_evd_dequeue(rank->evd, &event) != DAT_SUCCESS)
		continue;
	if (event.event_data.dto_completion_event_data.status != DAT_DTO_SUCCESS)
		errx(EXIT_FAILURE, "a transfer failed");
}

static void post_send(const struct rank *rank, size_t offset, size_t size)
{
	DAT_LMR_TRIPLET from = {(uintptr_t)rank->out + offset, (DAT_SEG_LENGTH)size, rank->key};
	MUST(dat_ep_post_send, rank->ep, 1, &from, (DAT_DTO_COOKIE){0}, DAT_COMPLETION_DEFAULT_FLAG);
}

static void post_receive(const struct rank *rank, size_t offset, size_t size)
{
	DAT_LMR_TRIPLET to = {(uintptr_t)rank->in + offset, (DAT_SEG_LENGTH)size, rank->key};
	MUST(dat_ep_post_recv, rank->ep, 1, &to, (DAT_DTO_COOKIE){0}, DAT_COMPLETION_DEFAULT_FLAG);
}

/* Sends all of `out`, and polls until that has completed and `in` is filled. */
static void swap(struct rank *rank)
{
	if (rank->socket) {
		send_all(rank->socket, rank->out, rank->size);
		receive_all(rank->socket, rank->in, rank->size, MSG_DONTWAIT);
		return;
	}
	post_receive(rank, 0, rank->size);
	post_send(rank, 0, rank->size);
	poll_completion(rank);
	poll_completion(rank);
}

static void swap_and_compute(struct rank *rank)
{
	memcpy(rank->out, &(uint64_t){++rank->turn}, sizeof rank->turn);
	swap(rank);
	if (memcmp(rank->in, &rank->turn, sizeof rank->turn) != 0)
		errx(EXIT_FAILURE, "a message arrived with the wrong contents");
	for (uint64_t start = now_ns(); now_ns() - start < rank->number;)
		continue;
	rank->untimed_ns += rank->number;
}

/* So many nanoseconds of computing lie between the exchanges, and are not counted. */
static void exchange(const struct request *request)
{
	struct rank rank = start_rank(request, EXCHANGE_BYTES);
	measure(&rank, swap_and_compute, request->seconds, 1);
}

/* Each rank has half of a mirrored grid, with the cut after its first row. So the two must send the same. */
static void swap_and_relax(struct rank *rank)
{
	size_t cells = (rank->number + 2) * COLUMNS;
	double *old = rank->grid + rank->turn % 2 * cells, *new = rank->grid + ++rank->turn % 2 * cells;
	memcpy(rank->out, old + COLUMNS, rank->size);
	swap(rank);
	if (memcmp(rank->in, rank->out, rank->size) != 0)
		errx(EXIT_FAILURE, "a halo arrived with the wrong contents");
	memcpy(old, rank->in, rank->size);
	for (size_t row = COLUMNS; row < cells - COLUMNS; row += COLUMNS)
		for (size_t i = row + 1; i < row + COLUMNS - 1; i++)
			new[i] = (old[i - COLUMNS] + old[i + COLUMNS] + old[i - 1] + old[i + 1] + 1) / 4;
}

/* A step of Jacobi's method, with so many rows for each rank. */
static void halo(const struct request *request)
{
	struct rank rank = start_rank(request, COLUMNS * sizeof(double));
	rank.grid = calloc(2 * (request->number + 2), rank.size);
	if (!rank.grid)
		err(EXIT_FAILURE, "calloc");
	measure(&rank, swap_and_relax, request->seconds, 1);
}

static void write_turn(struct rank *rank)
{
	memcpy(rank->out, &rank->turn, sizeof rank->turn);
	DAT_LMR_TRIPLET from = {(uintptr_t)rank->out, sizeof rank->turn, rank->key};
	MUST(dat_ep_post_rdma_write, rank->ep, 1, &from, (DAT_DTO_COOKIE){0}, &rank->remote,
	     DAT_COMPLETION_DEFAULT_FLAG);
}

/* Only every eighth turn are the completions taken. All those turns' answers have come, so they are there. */
static void write_and_poll(struct rank *rank)
{
	enum { UNCLAIMED = 8 };
	rank->turn++;
	if (rank->partner.leading)
		write_turn(rank);
	for (DAT_EVENT event; atomic_load((_Atomic uint64_t *)(void *)rank->in) != rank->turn;)
		dat_evd_dequeue(rank->polled, &event);
	for (DAT_EVENT event;
	     rank->turn % UNCLAIMED == 0 && dat_evd_dequeue(rank->evd, &event) == DAT_SUCCESS;)
		continue;
	if (!rank->partner.leading)
		write_turn(rank);
}

/* A ping-pong of writes. The ranks poll that connection's EVD, or with 2 that of an idle connection. */
static void polled_evd(const struct request *request)
{
	struct rank rank = start_rank(request, EXCHANGE_BYTES);
	if (request->number == 2) {
		struct rank idle = rank;
		connect_endpoint(&idle);
		rank.polled = idle.evd;
	}
	measure(&rank, write_and_poll, request->seconds, 2);
}

static void send_and_block(struct rank *rank)
{
	if (rank->partner.leading)
		send_all(rank->socket, rank->out, rank->number);
	receive_all(rank->socket, rank->in, rank->number, 0);
	if (!rank->partner.leading)
		send_all(rank->socket, rank->out, rank->number);
}

/* A ping-pong of so many bytes with a blocking recv(), whatever the adapter. */
static void blocking_socket(const struct request *request)
{
	struct request bare = *request;
	bare.ia_name = "socket";
	struct rank rank = start_rank(&bare, EXCHANGE_BYTES);
	measure(&rank, send_and_block, request->seconds, 2);
}

/* A window's worth, so that the receives are there before the sends that follow. */
static void stream_window(struct rank *rank)
{
	for (int i = 0; i < STREAM_WINDOW; i++) {
		size_t offset = rank->turn++ * STREAM_MESSAGE % rank->size;
		(rank->partner.leading ? post_send : post_receive)(rank, offset, STREAM_MESSAGE);
	}
	for (int i = 0; i < STREAM_WINDOW; i++)
		poll_completion(rank);
}

/* Sends of a MiB that go round so many MiB at either end. */
static void cold_stream(const struct request *request)
{
	struct rank rank = start_rank(request, request->number * STREAM_MESSAGE);
	measure(&rank, stream_window, request->seconds, STREAM_WINDOW);
}

int main(int argc, char **argv)
{
	static const struct test tests[] = {
		{"exchange", exchange},       {"halo", halo},
		{"polled-evd", polled_evd},   {"blocking-socket", blocking_socket},
		{"cold-stream", cold_stream}, {0}};
	run_test(tests, argc, argv);
}
