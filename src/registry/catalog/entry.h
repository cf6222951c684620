/* An entry says how to load one adapter: a line of dat.conf, or its built-in equivalent. */
#pragma once

#include "base/list.h"

#include <dat2/udat.h>

struct ia_entry {
	DAT_PROVIDER_INFO info;
	const char *library;
	const char *parameters; /* For dat_provider_init(). */
	bool builtin;
	struct list node;
};

static inline struct ia_entry *entry_of(struct list *node)
{
	return container_of(node, struct ia_entry, node);
}

/* A total order. Name, version and thread-safety together identify an adapter. */
int info_compare(const DAT_PROVIDER_INFO *a, const DAT_PROVIDER_INFO *b);

/* Appends a copy that owns its strings. False if memory ran out. */
bool entries_append(struct list *entries, const struct ia_entry *entry);

void entries_free(struct list *entries);
