/* A private TCP connection between two `dapple` commands. What fails on this host ends the program. */
#pragma once

#include "net/private/key.h"

struct meeting {
	int socket;
	bool calling;
	struct noise *noise;
};

/* Each end's first record. Only commands with the same title meet. */
struct greetings {
	const char *title;
	void *ours, *theirs;
	size_t size;
};

/* 18516, or the last of DAPPLE_PORTS. */
uint16_t meeting_default_port(void);

struct key *must_have_key(void);

/*
 * Waits for the first caller that has the key, on every address if `address` is NULL. It prints how to call,
 * with the host's name after `command`.
 */
struct meeting meeting_await(const char *address, uint16_t port, const struct greetings *greetings,
                             const char *command);

/* Returns an errno: EKEYREJECTED if what answers is not that command with this key. */
int meeting_call(struct meeting *meeting, const char *host, uint16_t port, struct key *key,
                 const struct greetings *greetings);

/* A message is one record, and has to pass within the patience, which starts as 10 s. */
bool meeting_send(const struct meeting *meeting, const void *message, size_t size);
size_t meeting_receive(const struct meeting *meeting, void *message, size_t room); /* Its size, or 0. */
void meeting_set_patience(const struct meeting *meeting, uint32_t seconds);
