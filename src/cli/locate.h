/* Where programs and libraries lie. */
#pragma once

#include <gnu/lib-names.h>

#define LIBDAT "libdat2.so.2"
#define LIBDAT_1_2 "libdat.so.1"

/* The file that execvp() would run, for free(), or NULL. */
char *find_program(const char *name);

/* Where this command's LIBDAT or LIBC_SO was loaded from: an absolute path, for free(). */
char *folder_of_loaded(const char *library);
