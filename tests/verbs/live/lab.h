/* For tests that know the virtual machine's devices. */
#pragma once

#include "harness/suite.h"

#define IPV4_GID "0000:0000:0000:0000:0000:ffff:"

static inline void shell(const char *command)
{
	note("%s", command);
	CHECK_EQ(system(command), 0);
}
