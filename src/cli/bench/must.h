/* A DAT call whose failure ends the benchmark. */
#pragma once

#include "cli/output.h"

#include <err.h>

#define MUST(function, ...) must_succeed(#function, function(__VA_ARGS__))

__attribute__((cold)) static inline _Noreturn void fail_call(const char *function, DAT_RETURN status)
{
	errx(EXIT_FAILURE, "%s failed: %s", function, status_text(status));
}

static inline void must_succeed(const char *function, DAT_RETURN status)
{
	if (status != DAT_SUCCESS)
		fail_call(function, status);
}
