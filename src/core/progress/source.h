/*
 * Something that has to be polled for transfers to progress: a connection, or a device's queue.
 *
 * A source is either leased, which means that the program is polling and will call `poll` within about
 * a millisecond, or watched, which means that the transport must notice new work itself and call
 * source_serve() on the service thread. The core decides which, and may poll a watched source too.
 * Unless it says otherwise, everything here needs the lock of the source's domain.
 */
#pragma once

#include "core/progress/domain.h"

/* Costs of empty polls. docs/internals/heuristics.md has the gain of each. */
enum {
	YIELD_AFTER = 4096,
	COOL_AFTER = 1 << 18, /* About a millisecond. */
};

struct source {
	const struct source_ops *ops;
	struct list hot; /* On the domain's list of sources worth polling. */
	uint32_t idleness;
	bool started;
	bool watched; /* Transports may read it: if false, they may leave work for the next poll. */
	struct member member;
	struct list unwatched; /* On the domain's list, from when its watch goes off until it is sure. */
	struct timer later, second_look;
};

struct source_ops {
	/* Does a bounded amount of work without blocking. Returns whether there was any. */
	bool (*poll)(struct source *source);

	/* Starts or stops watching. A poll follows every start, and every source_serve() starts anew. */
	void (*watch)(struct source *source, bool on);

	/* In software: so many polls are enough to carry out all that has arrived by now. */
	uint32_t (*backlog)(struct source *source);

	/* What came just as the watch started may be missed by both, so a second poll follows a moment later.
	 */
	bool watch_may_miss;

	/* Of an empty poll, in reads of a cached word. Costly sources are left to their watch sooner. */
	uint32_t poll_cost;
};

/* These two need the IA's lock only. */
void source_init(struct source *source, const struct source_ops *ops);
void source_destroy(struct source *source);

/* For a source that is no connection, before source_destroy(). */
void source_stop(struct source *source);

/* The watch saw something: polls for a while, then watches again. Harmless for a stopped source. */
void source_serve(struct source *source);

/* Has the source polled soon, though its watch will see nothing. */
void source_schedule(struct source *source);

/* In a poll: true at least once a millisecond if polls are far apart. It costs no look at the clock. */
bool source_is_polled_slowly(const struct source *source);

/*
 * The last step of a post that took long. A run of them would outlast the program's lease, and it would
 * never win another, as the service thread is then first to every completion. So this may poll. [domain]
 */
void source_keep_lease(struct source *source);

void source_start(struct source *source);

/* Puts a started source among those that polling visits. */
void source_heat(struct source *source);

/* It can go on, though its watch will see nothing: polls it now, unless the program is about to. */
void source_resume(struct source *source);

/* A poll that leaves nothing for the next. */
bool source_poll_all(struct source *source);

/* For one that serves several connections. Takes the domain's lock. [IA] */
void source_start_beside(struct source *source, const struct member *member);

/* Progress on the program's thread. Returns whether there was any. */
bool domain_poll(struct domain *domain);

/* The program's polling has found work, or would have had the service thread not been first. */
void domain_count_find(struct domain *domain);

/* The program is going to sleep: hands the sources back to the service thread. */
void domain_end_lease(struct domain *domain);

/* Carries out what has come to the sources that are not watched. With the IA's lock alone. */
void domains_catch_up(struct domain_set *set);

/* Whether it is time to yield the core. That starts the count anew. */
static inline bool domain_is_long_idle(struct domain *domain)
{
	if (likely(domain->idleness < YIELD_AFTER))
		return false;
	domain->idleness = 0;
	return true;
}

static inline void source_lock(struct source *source)
{
	member_lock(&source->member);
}

static inline void source_unlock(struct source *source)
{
	member_unlock(&source->member);
}
