/* Who a process is, in the terms of the person who has launched its job. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { HOST_NAME_BYTES = 64, IDENTITY_TEXT_SIZE = HOST_NAME_BYTES + 48 };

/* Whatever is not known is zero. */
struct identity {
	int32_t process;
	uint32_t ordinal;           /* Its rank + 1. */
	char host[HOST_NAME_BYTES]; /* Has no end if it is full. */
};

/* This process's place in its job, from the launcher's variables. These two read the environment. */
bool launcher_place(uint32_t *rank, uint32_t *ranks);
struct identity identity_own(void);

/* Takes any bytes, and keeps only ASCII's visible characters as they are. */
void identity_set_host(struct identity *identity, const void *name, size_t size);

/* As in "rank 3, node7[4711]". Returns `text`, which is empty if nothing is known. */
char *identity_format(const struct identity *identity, char text[static IDENTITY_TEXT_SIZE]);
