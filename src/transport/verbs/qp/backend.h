/* The back end that hands its work to a device. */
#pragma once

#include "core/backend.h"

extern const struct backend verbs_backend;
