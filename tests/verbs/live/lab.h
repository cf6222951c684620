/* For tests that know the virtual machine's devices. */
#pragma once

#include "harness/suite.h"

static inline void shell(const char *command)
{
	note("%s", command);
	CHECK_EQ(system(command), 0);
}
