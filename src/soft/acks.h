/* When to acknowledge, for a transport on which that costs a message. With the domain's lock. */
#pragma once

#include "core/progress/source.h"

struct acks {
	struct source *source;
	uint64_t asked_ns; /* When the peer's latest request was carried out; 0 after a post. */
	uint32_t debt_ns;  /* While there is any, none waits. */
	uint8_t polls;     /* For which one has waited. */
	bool put_off;      /* One is waiting for the timer. */
	bool timed;        /* The timer is running. */
	struct timer timer;
};

/* The source is polled when a wait is over. Whoever frees it stops the timer. */
void acks_start(struct acks *acks, struct source *source);

void acks_note_request(struct acks *acks);
void acks_note_post(struct acks *acks);

static inline void acks_note_sent(struct acks *acks)
{
	acks->polls = 0;
	acks->put_off = false;
}

/* In a poll, with the count of requests that the peer has not heard of. */
bool acks_are_due(struct acks *acks, uint32_t owed);
