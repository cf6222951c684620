/*
 * Takes the place of libibverbs, with one device that has no network behind it. It refuses nothing, but
 * fails the run for an argument that no device would take.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define DEVICE_AND_PORT "mock0 1"

enum { DEVICE_LID = 3, FIRST_QPN = 17 };

/* InfiniBand, or RoCE with two GIDs. `sent` gets what the first queue pair sends. */
void device_reset(bool ethernet, void (*sent)(const uint8_t *bytes, size_t size));

/* For the first queue pair. */
void device_deliver(const void *bytes, size_t size, uint32_t source_qpn);

/* On the latest queue pair, an empty message arrives, or all later requests fail. */
void device_deliver_data(void);
void device_lose_peer(void);
