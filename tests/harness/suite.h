/* Everything a test needs. tests/README.md describes the harness. */
#pragma once

#include "check.h"
#include "memory.h"
#include "options.h"
#include "peer.h"
#include "sandbox.h"
#include "side.h"
#include "transfer.h"
#include "usage.h"
#include "waiter.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void register_test(const char *file, const char *behaviour, void (*run)(void));

/* Defines the test TOPIC.BEHAVIOUR, where the topic is the file's name. It runs in a process of its own. */
#define TEST(behaviour)                                                                                      \
	static void behaviour(void);                                                                         \
	__attribute__((constructor)) static void register_##behaviour(void)                                  \
	{                                                                                                    \
		register_test(__FILE_NAME__, #behaviour, behaviour);                                         \
	}                                                                                                    \
	static void behaviour(void)

#define COUNT_OF(array) (sizeof(array) / sizeof(*(array)))
