/* What a test can see of the layer in layer.c, and do to it. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>

struct layer_controls {
	atomic_size_t bytes_read, bytes_sent;
	atomic_bool loses_sends, refuses_lending;
};

extern struct layer_controls layer_controls;
