/* What dat_ia_query() reports. The limits are the ones that the calls enforce: see struct adapter. */
#pragma once

#include "core/object/ia.h"

/* Fills named_attributes from the adapter. */
void ia_name_attributes(struct ia *ia);
