/* What an executable or a library says of itself. It is only read: nothing of it is mapped or run. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

enum binary_kind {
	BINARY_UNREADABLE,
	BINARY_OTHER,   /* Not ELF: a script, perhaps. */
	BINARY_FOREIGN, /* For another processor or word size. */
	BINARY_STATIC,
	BINARY_DYNAMIC,
};

struct binary {
	enum binary_kind kind;
	int error;       /* Why it is unreadable. */
	bool privileged; /* It changes user or gains rights, so the loader ignores the environment. */
	bool is_dapple;  /* It is Dapple's libdat2 or libdat. */
	json_t *needed;  /* An object, whose keys are the libraries in order. */
	char *soname, *rpath, *runpath; /* Or NULL. */
};

struct binary binary_read(const char *path);
void binary_free(struct binary *binary);

/* Why no environment can put this program on Dapple, as "cause; cure". NULL if one can. */
const char *binary_obstacle(const struct binary *program);
