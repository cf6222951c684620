/*
 * The two frames that open a private connection, which carry the messages of Noise's handshake. All that
 * follows them is in records. The prologue is the first frame up to its Noise message.
 */
#pragma once

#include "net/private/key.h"
#include "transport/iwarp/protocol/startup.h"

/* `usual_port` is that of the qualifier that is called, or 0 for whoever listens. NULL if memory is short. */
struct noise *greeting_write(struct key *key, uint16_t usual_port, struct startup *greeting);

uint16_t greeting_port(const struct startup *greeting);

/* Gives an errno: EKEYREJECTED if the caller has another key. Such a caller costs only some hashing. */
int greeting_answer(struct key *key, const struct startup *greeting, struct startup *welcome,
                    struct noise **noise);

bool greeting_take_welcome(struct noise *noise, const struct startup *welcome);
