/* Checks. They work on any thread and in any peer: the first that fails ends its process. */
#pragma once

#include <dat2/udat.h>

#include <dat2/dat_ib_extensions.h>
#include <stdbool.h>
#include <stdint.h>

enum { EXIT_SKIPPED = 77 };

#define PRINTF_LIKE __attribute__((format(printf, 1, 2)))

/* Prints the message, the latest note and the call stack. */
_Noreturn void fail_test(const char *format, ...) PRINTF_LIKE;
_Noreturn void skip_test(const char *heading, const char *why);

/* Names the case that a loop has reached, in case it fails. */
void note(const char *format, ...) PRINTF_LIKE;

/* Prints a measurement. */
void report(const char *format, ...) PRINTF_LIKE;

/* Makes a crash, or the watchdog's signal, print the call stack. */
void trace_fatal_signals(void);

void check_equal(const char *what, uint64_t actual, uint64_t expected);
void check_status(const char *call, DAT_RETURN actual, DAT_RETURN expected, DAT_RETURN mask);

#define CHECK(condition) ((condition) ? (void)0 : fail_test("false: %s", #condition))
#define CHECK_EQ(actual, expected) check_equal(#actual, (uint64_t)(actual), (uint64_t)(expected))
#define CHECK_OK(call) check_status(#call, call, DAT_SUCCESS, ~0U)

/* Compares the type alone, as portable programs do. */
#define CHECK_FAILS(call, type) check_status(#call, call, type, DAT_TYPE_MASK)

/* Compares all 32 bits, for the codes that programs are known to compare whole. */
#define CHECK_RETURNS(call, word) check_status(#call, call, word, ~0U)
#define ERROR_WORD(type, subtype) (DAT_CLASS_ERROR | (DAT_RETURN)(type) | (DAT_RETURN)(subtype))

/* For what follows from the adapter, the build or the run's options, and so is the same on every machine. */
#define REQUIRE(condition, why) ((condition) ? (void)0 : skip_test("Does not apply", why))

/* For what depends on the machine or the user. CI fails on this: see tests/check-skips. */
#define REQUIRE_MACHINE(condition, why) ((condition) ? (void)0 : skip_test("Skipped", why))

uint64_t now_us(void);
void sleep_us(uint64_t duration);

struct poll_state {
	uint64_t turns, deadline_us;
};
void nap_or_give_up(struct poll_state *state, const char *awaited);
void spin_or_give_up(struct poll_state *state, const char *awaited);

/* For what no event announces. */
#define EVENTUALLY(condition)                                                                                \
	for (struct poll_state polling = {0}; !(condition);)                                                 \
	nap_or_give_up(&polling, #condition)

/* Watches closely, as a program that polls does. */
#define SPIN_UNTIL(condition)                                                                                \
	for (struct poll_state polling = {0}; !(condition);)                                                 \
	spin_or_give_up(&polling, #condition)
