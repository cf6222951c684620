/* A channel as a source. */
#pragma once

#include "core/progress/source.h"

extern const struct source_ops channel_source;
