/*
 * A page of this process at a random address. A peer's direct copy touches it before the data, in
 * the same system call, and the kernel stops at the first address that is not mapped. So no copy reaches a
 * process that has taken over this one's id, or a program that it has become. And by unmapping the page,
 * this process cancels all copies that it has invited and that have not begun.
 */
#pragma once

#include <stdint.h>

/* Its address, or 0 if there can be none now. */
uint64_t guard_address(void);

/* Once this returns, there is none at that address. */
void guard_revoke(uint64_t address);

/* Revokes it, and lets there be no other until guard_resume(). */
void guard_suspend(void);
void guard_resume(void);
