/* What the parts of the stand-in for libibverbs share. */
#pragma once

#include "base/list.h"
#include "channel.h"

struct context {
	struct channel channel;
	struct verbs_context verbs;
};

static inline struct context *context_of(struct ibv_context *context)
{
	return container_of(context, struct context, verbs.context);
}

extern const struct ibv_context_ops context_ops;

struct ibv_device *the_device(void);
handle_t comp_channel_handle(const struct ibv_comp_channel *channel);
void note_registration(void);
