/* A partner on another host. The client leads and the server follows; they meet over a TCP socket. */
#pragma once

#include "cli/bench/partner.h"

#include <stdint.h>

/* Waits for one client, on every address if `address` is NULL, and moves to the CPU that it names. */
struct partner remote_accept(const char *address, uint16_t port, const char *ia_name);

struct partner remote_connect(const char *host, uint16_t port, const char *ia_name, const int cpus[2]);
