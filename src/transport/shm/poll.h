/* A channel as a source. */
#pragma once

#include "core/source.h"

extern const struct source_ops channel_source;
