/*
 * Who polls a domain's sources. By default they are watched and the service thread does. A program whose
 * polls find work gets a lease: the watches go off, so peers make no system call and the service thread
 * stays off the core. The lease lapses when the program stops polling.
 */
#include "core/progress/source.h"

#include <sys/param.h>

/* Heuristics: docs/internals/heuristics.md has the gain of each. */
enum {
	SECOND_LOOK_NS = 1000000,
	CLOCK_AFTER = 64,        /* Cost of polls. */
	WORTHWHILE_FINDS = 32,   /* A lease with fewer has not paid for the delay of its lapse. */
	MOST_FINDS_NEEDED = 512, /* As many wake-ups take a few times as long as one lapse. */
	CROWD = 64,              /* Among so many, a new source is polled only once it has had work. */
	SERVE_NS = 200000,       /* For one source, before others get their turn. */
};

static struct loop *loop_of(const struct source *source)
{
	return member_domain(&source->member)->set->loop;
}

OUT_OF_LINE static void set_watch(struct source *source, bool on)
{
	struct domain *domain = member_domain(&source->member);
	bool was_off = !source->watched && !list_empty(&source->unwatched);
	source->watched = on;
	source->ops->watch(source, on);
	if (!on) {
		domain_mark_busy(domain);
		list_remove(&source->unwatched);
		list_append(&domain->unwatched, &source->unwatched);
		timer_stop(loop_of(source), &source->second_look);
	} else if (!source->ops->watch_may_miss) {
		list_remove(&source->unwatched);
	} else if (was_off) {
		timer_start(loop_of(source), &source->second_look, now_ns() + SECOND_LOOK_NS);
	}
}

/* Returns whether work had come before the watch could see it. */
OUT_OF_LINE static bool watch_and_look(struct source *source)
{
	set_watch(source, true);
	bool found = source->ops->poll(source);
	if (found)
		source_schedule(source);
	return found;
}

static void find_sole(struct domain *domain)
{
	bool is_one = domain->leased && domain->hot_count == 1;
	domain->sole = is_one ? container_of(domain->hot.next, struct source, hot) : NULL;
}

static void cool(struct source *source)
{
	if (list_empty(&source->hot))
		return;
	list_remove(&source->hot);
	struct domain *domain = member_domain(&source->member);
	domain->hot_count--;
	find_sole(domain);
}

void source_heat(struct source *source)
{
	source->idleness = 0;
	if (likely(!list_empty(&source->hot)) || !source->started)
		return;
	struct domain *domain = member_domain(&source->member);
	list_append(&domain->hot, &source->hot);
	domain->hot_count++;
	find_sole(domain);
	if (domain->leased)
		set_watch(source, false);
}

/*
 * A program that polls briefly and then watches its memory would wait for a lapse with every message.
 * So each lease that left work lying, and was of little use before, makes the next harder to get.
 */
static void end_lease(struct domain *domain, bool lapsed)
{
	bool stranded = false;
	domain->leased = false;
	find_sole(domain);
	list_for_each (node, &domain->hot)
		stranded |= watch_and_look(container_of(node, struct source, hot));
	if (lapsed && stranded && domain->finds < WORTHWHILE_FINDS)
		domain->finds_needed = MIN(4 * domain->finds_needed + 8, MOST_FINDS_NEEDED);
	else
		domain->finds_needed /= 4;
	domain->finds = 0;
	domain_set_wardship(domain, WARD_NONE);
}

void domain_end_lease(struct domain *domain)
{
	if (domain->leased)
		end_lease(domain, false);
	domain_set_wardship(domain, WARD_NONE);
}

static void schedule_check(struct domain *domain)
{
	timer_start(domain->set->loop, &domain->lease_check, now_ns() + domain->set->lease_check_ns);
}

static bool check_is_near(const struct domain *domain, uint64_t now)
{
	return now - domain->postponed_ns >= domain->set->lease_check_ns / 3 * 2;
}

/* The checks would keep interrupting a program that polls, and cost it a twentieth of its speed. */
OUT_OF_LINE static void postpone_check(struct domain *domain)
{
	domain->unclocked = 0;
	if (!domain->leased)
		return;
	uint64_t now = now_ns();
	if (!check_is_near(domain, now))
		return;
	domain->postponed_ns = now;
	timer_postpone(domain->set->loop, &domain->lease_check, now + domain->set->lease_check_ns);
}

static void check_lease(struct timer *timer)
{
	struct domain *domain = container_of(timer, struct domain, lease_check);
	/* Without the lock, which would cost the polling thread its bias. */
	if (atomic_exchange_explicit(&domain->renewed, false, memory_order_relaxed)) {
		schedule_check(domain);
		return;
	}
	biased_lock(&domain->lock);
	if (domain->leased)
		end_lease(domain, true);
	domain_unlock(domain);
}

OUT_OF_LINE static void begin_lease(struct domain *domain)
{
	domain->leased = true;
	find_sole(domain);
	domain->finds = 0;
	domain->postponed_ns = now_ns();
	list_for_each (node, &domain->hot)
		set_watch(container_of(node, struct source, hot), false);
	if (!domain->lease_check.due)
		domain->lease_check.due = check_lease;
	schedule_check(domain);
}

/* Idle sources must not slow down the busy ones. The last has none to slow down. */
static void age(struct domain *domain, struct source *source)
{
	domain->idleness += source->ops->poll_cost;
	if (likely(domain->hot_count <= 1))
		return;
	source->idleness += source->ops->poll_cost * domain->hot_count;
	if (source->idleness < COOL_AFTER)
		return;
	cool(source);
	if (domain->leased)
		watch_and_look(source);
}

void domain_count_find(struct domain *domain)
{
	domain->idleness = 0;
	if (++domain->finds > domain->finds_needed && unlikely(!domain->leased))
		begin_lease(domain);
}

bool domain_poll(struct domain *domain)
{
	bool found = false;
	list_for_each (node, &domain->hot) {
		struct source *source = container_of(node, struct source, hot);
		domain->unclocked += source->ops->poll_cost;
		if (source->ops->poll(source)) {
			source->idleness = 0;
			found = true;
		} else if (source->started) {
			age(domain, source);
		}
	}
	if (found)
		domain_count_find(domain);
	if (unlikely(domain->unclocked >= CLOCK_AFTER))
		postpone_check(domain);
	atomic_store_explicit(&domain->renewed, true, memory_order_relaxed);
	return found;
}

/* Returns whether it left off with work remaining. */
static bool work_off(struct source *source)
{
	for (uint64_t start = now_ns(); source->started && source->ops->poll(source);)
		if (now_ns() - start > SERVE_NS)
			return true;
	return false;
}

bool source_poll_all(struct source *source)
{
	bool watched = source->watched;
	source->watched = true;
	bool found = source->ops->poll(source);
	source->watched = watched;
	return found;
}

/* The peer may never stop, so this does not go on until nothing is left. */
static void drain(struct source *source)
{
	if (!source_poll_all(source) || !source->started)
		return;
	for (uint32_t polls = source->ops->backlog(source);
	     polls && source->started && source_poll_all(source);)
		polls--;
}

static bool drain_unwatched(struct domain *domain)
{
	list_for_each (node, &domain->unwatched)
		drain(container_of(node, struct source, unwatched));
	return true;
}

void domains_catch_up(struct domain_set *set)
{
	domains_visit_busy(set, drain_unwatched);
}

/*
 * Until it may have a lease, a guardian's polls would only get in the service thread's way. A device moves
 * data unaided, so there they would only keep another thread from being woken.
 */
static void offer_as_ward(struct source *source)
{
	struct domain *domain = member_domain(&source->member);
	if (!source->ops->backlog || (!domain->leased && ++domain->finds < domain->finds_needed))
		return;
	domain_set_wardship(domain, WARD_OFFERED);
	domain->ward_idleness = 0;
	atomic_store_explicit(&domain->set->neglected, domain, memory_order_release);
}

void source_serve(struct source *source)
{
	source_heat(source);
	if (source->started &&
	    atomic_load_explicit(&member_domain(&source->member)->set->catching_up, memory_order_relaxed))
		drain(source);
	if (!source->started)
		return;
	offer_as_ward(source);
	if (!source->watched)
		source->ops->poll(source);
	else if (work_off(source))
		source_schedule(source);
	else if (source->started)
		watch_and_look(source);
}

static void look_again(struct timer *timer)
{
	struct source *source = container_of(timer, struct source, second_look);
	struct domain *domain = member_lock(&source->member);
	if (source->started && source->watched) {
		list_remove(&source->unwatched);
		/* Serving an idle one would put it back among those that are polled, again and again. */
		if (source->ops->poll(source))
			source_serve(source);
	}
	domain_unlock(domain);
}

static void serve_later(struct timer *timer)
{
	struct source *source = container_of(timer, struct source, later);
	struct domain *domain = member_lock(&source->member);
	source_serve(source);
	domain_unlock(domain);
}

/* Leaves the hot list alone, as a poll may call this. A leased source is on it anyway. */
void source_schedule(struct source *source)
{
	if (source->started && source->watched)
		timer_start(loop_of(source), &source->later, 0);
}

void source_resume(struct source *source)
{
	source_heat(source);
	if (!source->watched || !source->ops->poll(source))
		return;
	if (source->started && source->ops->poll(source))
		source_schedule(source);
}

/* Quick polls keep putting off the check that clears this. */
bool source_is_polled_slowly(const struct source *source)
{
	return !atomic_load_explicit(&member_domain(&source->member)->renewed, memory_order_relaxed);
}

void source_keep_lease(struct source *source)
{
	struct domain *domain = member_domain(&source->member);
	if (domain->leased && check_is_near(domain, now_ns()))
		domain_poll(domain);
}

void source_start(struct source *source)
{
	const struct domain *domain = member_domain(&source->member);
	bool hot = domain->hot_count < CROWD;
	source->started = true;
	if (hot)
		source_heat(source);
	if (!hot || !domain->leased)
		watch_and_look(source);
}

void source_start_beside(struct source *source, const struct member *member)
{
	struct domain *domain = member_lock(member);
	member_join(&source->member, domain);
	source_start(source);
	domain_unlock(domain);
}

void source_stop(struct source *source)
{
	source->started = false;
	list_remove(&source->unwatched);
	cool(source);
}

void source_init(struct source *source, const struct source_ops *ops)
{
	*source = (struct source){.ops = ops, .later.due = serve_later, .second_look.due = look_again};
	list_init(&source->unwatched);
	list_init(&source->hot);
}

void source_destroy(struct source *source)
{
	if (!member_domain(&source->member))
		return;
	timer_stop(loop_of(source), &source->later);
	timer_stop(loop_of(source), &source->second_look);
	member_leave(&source->member);
}
