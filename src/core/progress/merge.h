/* Joins the domains of objects that meet on the data path. With the IA's lock and no domain's. */
#pragma once

#include "core/progress/domain.h"

void domains_merge(struct member *a, struct member *b);
