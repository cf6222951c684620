/*
 * Which libraries glibc's loader would give a program, worked out from the files. Asking the loader itself,
 * as ldd does, can run code of the program's choosing.
 */
#pragma once

#include "cli/binary.h"

#include <stddef.h>

struct loaded {
	char *name;      /* As it was asked for. */
	char *path;      /* NULL if it is nowhere, and then `binary` is unreadable. */
	const char *way; /* How it was found, to follow "through". */
	size_t parent;   /* Who asked first. */
	struct binary binary;
};

/* The program comes first. */
struct process_image {
	struct loaded *objects;
	size_t count;
	char *cache; /* What ldconfig lists. */
};

struct process_image image_of(const char *program);
void image_free(struct process_image *image);

/* NULL if nothing asks for it. */
const struct loaded *image_find(const struct process_image *image, const char *name);

/* As if object number `parent` opened it. */
void image_add(struct process_image *image, const char *name, size_t parent);
