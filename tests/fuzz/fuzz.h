/*
 * What every target has. Most read their input as a script: each choice takes a byte or a few, and zeros give
 * what a well-behaved peer would do. So short inputs get past the handshakes, and go wrong deep inside.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

#define REQUIRE(rule) ((rule) ? (void)0 : rule_broken(#rule, __FILE__, __LINE__))
_Noreturn void rule_broken(const char *rule, const char *file, int line);

/* Counts what only a good input achieves, so that a replay can tell when its corpus has gone stale. */
extern unsigned successes;

void fuzz_dat_conf(void), fuzz_mpxyd_conf(void), fuzz_formats(void), fuzz_tcp(void), fuzz_private(void),
	fuzz_shm(void), fuzz_scm(void), fuzz_ucm(void), fuzz_mpxyd(void), fuzz_mcm_peer(void), fuzz_ofi(void);

/* libFuzzer's interface. The first argument is --target=NAME. */
int LLVMFuzzerInitialize(int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

/* Once the input is used up, it gives zeros. */
void input_start(const uint8_t *bytes, size_t size);
size_t input_left(void);
void take_bytes(void *to, size_t size);

/* `bound` is at most 256. */
unsigned take_below(unsigned bound);
bool take_one_in(unsigned times);

/* Mostly small, and often next to a power of two. */
uint32_t take_length(uint32_t most);

/* Now and then changes some of the bytes. Returns whether it did. */
bool take_damage(void *bytes, size_t size);

/* Now and then gives another size, up to `most`. */
size_t take_size(size_t usual, size_t most);
