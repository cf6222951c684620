/* An entry says how to load one adapter: a line of dat.conf, or its built-in equivalent. */
#pragma once

#include "base/list.h"

#include <dat2/udat.h>

struct ia_entry {
	DAT_PROVIDER_INFO info;
	const char *library;
	const char *parameters; /* For dat_provider_init(). */
	bool builtin;
	bool listed_last; /* It is from the file for DAT 1.2, so a program for 2.0 must not pick it first. */
	struct list node;
};

static inline struct ia_entry *entry_of(struct list *node)
{
	return container_of(node, struct ia_entry, node);
}

static inline bool info_is_dat_1_2(const DAT_PROVIDER_INFO *info)
{
	return info->dapl_version_major == 1 && info->dapl_version_minor == 2;
}

/* A total order. Name, version and thread-safety together identify an adapter. */
int info_compare(const DAT_PROVIDER_INFO *a, const DAT_PROVIDER_INFO *b);

/* Appends a copy that owns its strings. False if memory ran out. */
bool entries_append(struct list *entries, const struct ia_entry *entry);

void entries_free(struct list *entries);
