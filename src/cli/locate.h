/* Where programs and libraries lie. */
#pragma once

#define LIBDAT "libdat2.so.2"
#define LIBDAT_1_2 "libdat.so.1"

/* The file that execvp() would run, for free(), or NULL. */
char *find_program(const char *name);

/* Where this command's libdat2 was loaded from: an absolute path, for free(). */
char *own_library_folder(void);

/* The same for libc. */
char *system_library_folder(void);
