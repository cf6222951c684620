/*
 * An acknowledgement that rides on the program's reply spares a system call, and perhaps a wake-up at
 * the peer. But the program may go off to compute instead, while the peer waits for its completion. So they
 * wait only where replies have been prompt: a slow one puts the connection in debt for the time that the
 * peer could have lost, and each prompt one pays back what waiting would have saved.
 */
#include "soft/acks.h"

#include <sys/param.h>

/* Heuristics: docs/internals/heuristics.md has the gain of each. */
enum {
	MOST_POLLS = 3,
	MOST_REQUESTS = 8,
	LONGEST_WAIT_US = 1000, /* Without polls. That is about when a lease lapses, too. */
	PROMPT_US = 20,
	PROMPT_AFTER_WAKING_US = 60,
	SAVING_US = 8,
	FIRST_DEBT_US = 8 * SAVING_US,
};

static uint64_t prompt_ns(const struct acks *acks)
{
	return (acks->source->watched ? PROMPT_AFTER_WAKING_US : PROMPT_US) * NS_PER_US;
}

/* Returns whether it has been too long since the peer's request. */
static bool charge_delay(struct acks *acks, uint64_t now)
{
	uint64_t delay = MIN(now - acks->asked_ns, LONGEST_WAIT_US * NS_PER_US);
	bool slow = acks->asked_ns && delay >= prompt_ns(acks);
	if (slow)
		acks->debt_ns = MAX(acks->debt_ns, (uint32_t)delay);
	return slow;
}

void acks_note_request(struct acks *acks)
{
	uint64_t now = now_ns();
	charge_delay(acks, now);
	acks->asked_ns = now;
}

void acks_note_post(struct acks *acks)
{
	if (acks->asked_ns && !charge_delay(acks, now_ns()))
		acks->debt_ns -= MIN(acks->debt_ns, (uint32_t)(SAVING_US * NS_PER_US));
	acks->asked_ns = 0;
}

bool acks_are_due(struct acks *acks, uint32_t owed)
{
	if (!owed)
		return false;
	if (acks->debt_ns || !acks->asked_ns || owed >= MOST_REQUESTS)
		return true;
	if (!acks->source->watched)
		return ++acks->polls > MOST_POLLS;
	if (charge_delay(acks, now_ns()))
		return true;
	/* It is not put off for later ones, which would cost a system call each. */
	if (!acks->timed)
		timer_start(member_domain(&acks->source->member)->set->loop, &acks->timer,
		            now_ns() + LONGEST_WAIT_US * NS_PER_US);
	acks->timed = acks->put_off = true;
	return false;
}

static void end_wait(struct timer *timer)
{
	struct acks *acks = container_of(timer, struct acks, timer);
	source_lock(acks->source);
	acks->timed = false;
	if (acks->put_off)
		source_serve(acks->source);
	source_unlock(acks->source);
}

void acks_start(struct acks *acks, struct source *source)
{
	*acks = (struct acks){source, .debt_ns = FIRST_DEBT_US * NS_PER_US, .timer.due = end_wait};
}
