/* Where some memory from dapple_mem_alloc() lies in a sealed memfd, so that another process can map it. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* A word in the page before each allocation. Peers look at it before and after each access. It only falls. */
enum allocation_state {
	ALLOCATION_MOVED,  /* Or freed. Its owner may no longer see what is stored through the file. */
	ALLOCATION_CLOSED, /* No access may begin. */
	ALLOCATION_OPEN,
};

struct file_place {
	int file;
	uint64_t inode;
	uint64_t offset, state_offset;

	/*
	 * Lowers the state of the allocation that holds this memory, unless that is gone. With
	 * ALLOCATION_MOVED the memory gets pages that no peer has, with the same contents.
	 */
	void (*withhold)(const struct file_place *place, void *start, size_t length,
	                 enum allocation_state state);
};
