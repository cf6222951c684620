/* Where some memory lies in a sealed memfd of this process, so that another can map it. */
#pragma once

#include <stdint.h>

struct file_place {
	int file;
	uint64_t inode;
	uint64_t offset;
};

/* The extension call by which libdat2 tells a provider this of a new LMR. It takes a pointer to one. */
enum { SHARE_REGION_OP = 0x44415001 };
