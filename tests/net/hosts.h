/* Two hosts, numbered 1 and 2, which are network namespaces of the test's own. */
#pragma once

#include "tools.h"

/*
 * Runs the script on each, with its number in $N and the other's in $M. It makes interfaces with:
 *   wire NAME ADDRESS...       one that leads to the interface of that name on the other host
 *   dead_end NAME ADDRESS...   one that leads to nobody
 *   unplugged NAME ADDRESS...  one that has no carrier
 */
void make_hosts(const char *script);

/* Moves this thread there, and so the adapters that it opens and the processes that it starts. */
void enter_host(int number);

/* Makes a system call fail here and in later children: always, or if argument `index` has that value. */
void refuse_call(int number, int error);
void refuse_call_with(int number, unsigned index, uint32_t value, int error);
