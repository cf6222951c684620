/* One end of a connection that uses DAT 2.0, for a program that itself uses 1.2. It aborts on any failure. */
#pragma once

#include <stdint.h>
#include <sys/socket.h>

void modern_connect(char *adapter, struct sockaddr *address, uint64_t qualifier);

/* Returns the message that it has received, or will. */
const char *modern_receive(void);

/* Writes "from 2.0" to the peer with immediate data, or sends them if the adapter has none.
 */
void modern_greet(uint64_t address, uint32_t key);

void modern_close(void);
