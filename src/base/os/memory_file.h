/*
 * Files that lie in memory and have no name: memfds. Linux before 3.17 has neither those nor seals, but for
 * Red Hat's from 7.2 on. There they are deleted files of /dev/shm, which only a process of the same user may
 * map.
 */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

/* An empty one, for fd_close(); or -1 and errno. */
int memory_file_create(const char *label);

/* From now on, nobody can make it shorter, nor longer unless `may_grow`. Failure sets errno. */
bool memory_file_seal(int file, bool may_grow);

/*
 * For a peer's file: whether it will keep the size that is put in `status`, and so is safe to touch. Failure
 * sets errno, which is EPROTO if the file is to blame.
 */
bool memory_file_is_safe(int file, struct stat *status);

/* Given where /proc/PID/fd/N points: the label and what follows it, or NULL for any other kind of file. */
const char *memory_file_label(const char *link);
