/* The checker for src/base/lock_rules.h. Every test has it, without asking. */
#pragma once

/* For a program that has an allocator of its own: fails if this thread holds a lock of Dapple's. */
void check_no_lock_is_held(const char *call);
