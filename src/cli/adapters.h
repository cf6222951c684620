/* The adapters, and what comes of opening each. */
#pragma once

#include "base/adapter_list.h"

#include <argp.h>
#include <jansson.h>
#include <stdbool.h>

/* Returns the argument of --ia, or ends the program if it is empty. */
const char *adapter_argument(const char *argument, const struct argp_state *state);

/* Returns DAPPLE_IA, for free(), or NULL; and unsets it, as it would hide every other adapter. */
char *take_forced_adapter(void);

/* The library reports wrong lines of dat.conf on standard error meanwhile. */
struct adapter_list list_adapters(void);

/* The entry that an ordinary program would get for the name, whether or not it is listed. */
DAT_PROVIDER_INFO entry_named(const char *name);

/* The value of a provider-specific attribute, or "". */
const char *provider_attribute(const DAT_PROVIDER_ATTR *provider, const char *name);

/* Opens it in a child. The object has the members that docs/command.md lists for `dapple info`. */
json_t *probe_adapter(const DAT_PROVIDER_INFO *entry);

bool is_usable(const json_t *adapter);

/* A stock dat.conf has dozens of lines for absent devices. This adds one to an object of arrays. */
void group_by_cure(json_t *by_cure, json_t *adapter);
