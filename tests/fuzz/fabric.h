/*
 * Takes the place of libfabric, below fabric/port.h, and of the line's encryption. An operation ends when the
 * mock peer says so, and touches its memory then.
 */
#pragma once

#include "transport/ofi/format.h"

#include <stdbool.h>
#include <stddef.h>

#define MOCK_PROVIDER "mock"

/* Gets each frame that the library sends. */
extern void (*fabric_hear)(const struct frame *frame, size_t size);

/* To the library's hub. It is lost if no receive is posted. */
void fabric_deliver(const struct frame *frame, size_t size);

/* Ends the library's reads, and reads all that it has lent. */
void fabric_move(bool fails);

bool fabric_is_closed(void);
