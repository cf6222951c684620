/* The back end in software. A transport that uses it adds only framing: see transfer.h. */
#pragma once

#include "core/backend.h"

extern const struct backend soft_backend;
