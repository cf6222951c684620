/* The process's file in DAPPLE_LOG_DIR. Without that variable, nothing here has an effect. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

bool log_file_is_wanted(void);

/*
 * Keeps it open for the rest of the process's life, so that a line costs one write, as on stderr. May block.
 * Returns an errno.
 */
int log_file_hold(void);

/* Writes the time, and a line that has its own newline. */
void log_file_write(const char *line, size_t length);

/* Whether a write would raise SIGXFSZ, as the file has reached ulimit -f. */
bool file_is_full(int file);
