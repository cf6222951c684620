/*
 * Finds out that a device is being removed. A card's driver raises a fatal event for that; rxe and siw fall
 * silent, and wait for every program to close them. The kernel does announce that their file is gone.
 */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

/* A descriptor that is readable when the kernel announces something, or -1. */
int removal_listen(void);

/* Reads one announcement. */
bool removal_is_announced(int fd, const struct ibv_device *device);
