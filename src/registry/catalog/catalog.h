/* Which adapters there are: dat.conf's entries, then the built-in ones whose names it leaves free. */
#pragma once

#include "registry/catalog/entry.h"

/* Appends the entries that can serve `wanted`, in the order to try them. False if memory ran out. */
bool catalog_find(const DAT_PROVIDER_INFO *wanted, struct list *found);

/* Says why catalog_find() found nothing. */
void catalog_report_miss(const DAT_PROVIDER_INFO *wanted);
