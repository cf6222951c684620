/* The restrictions of containers and batch systems. Each lasts until the test's process ends. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* A seccomp filter, on every thread and later child, that fails process_vm_readv and process_vm_writev. */
void refuse_process_vm(void);

/* Returns the previous limit. */
size_t limit_descriptors(size_t limit);

/* Moves to a new network namespace that has only a loopback interface. Skips the test if it may not. */
void isolate_network(bool loopback_up);

/* An empty file that has no name. */
int scratch_file(void);
