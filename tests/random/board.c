#include "board.h"

#include "harness/process.h"

#include <sys/mman.h>

struct board *board;
static _Thread_local unsigned short dice_state[3];

int board_create(void)
{
	int fd = memfd_create("board", 0);
	CHECK(fd >= 0 && ftruncate(fd, sizeof(*board)) == 0);
	if (fd == CONTROL_FD) {
		fd = dup(CONTROL_FD);
		close(CONTROL_FD);
	}
	board_map(fd);
	for (unsigned player = 0; player < PLAYERS; player++)
		SET(board->lives[player], PLAYERS + player);
	return fd;
}

void board_map(int fd)
{
	board = mmap(NULL, sizeof(*board), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	CHECK(board != MAP_FAILED);
}

void board_unmap(void)
{
	CHECK(munmap(board, sizeof(*board)) == 0);
}

void end_life(unsigned player)
{
	ADD(board->lives[player], PLAYERS);
}

bool is_over(uint32_t life)
{
	return life && GET(board->lives[life % PLAYERS]) != life;
}

bool has_hung_up(const struct end *end)
{
	return GET(end->parting) || GET(end->cut) || is_over(GET(end->life));
}

/* Records are reused in turn. No connection lasts for so many others. */
struct record *record_create(void)
{
	uint64_t id = ADD(board->tallies[ATTEMPTS], 1) + 1;
	struct record *record = &board->records[id % RECORDS];
	for (size_t at = 0; at < sizeof(*record); at += 8)
		store((uint8_t *)record + at, 8, 0);
	SET(record->id, id);
	return record;
}

struct record *record_find(uint64_t id)
{
	struct record *record = &board->records[id % RECORDS];
	CHECK_EQ(GET(record->id), id);
	return record;
}

void seed_dice(uint64_t stream)
{
	uint64_t mixed = (options.seed << 32 | stream) * 0x9e3779b97f4a7c15;
	mixed = (mixed ^ mixed >> 32) * 0xd1342543de82ef95 >> 16;
	memcpy(dice_state, &mixed, sizeof(dice_state));
}

uint32_t dice(uint32_t sides)
{
	return (uint32_t)((uint64_t)nrand48(dice_state) * sides >> 31);
}
