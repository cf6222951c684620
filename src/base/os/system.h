/*
 * What the headers, the glibc or the compiler of an old system lack, under its usual name. The oldest are
 * Linux 3.10, glibc 2.17 and gcc 8. Whether the running kernel has a call is for its caller to find out.
 */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <linux/falloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef __x86_64__
#define SYSCALL_NUMBER(x86_64, aarch64) x86_64
#elif defined __aarch64__
#define SYSCALL_NUMBER(x86_64, aarch64) aarch64
#endif

#ifndef SYS_sched_setattr
#define SYS_sched_setattr SYSCALL_NUMBER(314, 274)
#define SYS_sched_getattr SYSCALL_NUMBER(315, 275)
#endif
#ifndef SYS_getrandom
#define SYS_getrandom SYSCALL_NUMBER(318, 278)
#endif
#ifndef SYS_memfd_create
#define SYS_memfd_create SYSCALL_NUMBER(319, 279)
#endif
#ifndef SYS_membarrier
#define SYS_membarrier SYSCALL_NUMBER(324, 283)
#endif
#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif

enum { MEMBARRIER_PRIVATE_EXPEDITED = 1 << 3, MEMBARRIER_REGISTER_PRIVATE_EXPEDITED = 1 << 4 };

#ifndef MFD_CLOEXEC
#define MFD_CLOEXEC 1U
#define MFD_ALLOW_SEALING 2U
#endif
#ifndef F_ADD_SEALS
#define F_ADD_SEALS 1033
#define F_GET_SEALS 1034
#define F_SEAL_SEAL 1
#define F_SEAL_SHRINK 2
#define F_SEAL_GROW 4
#endif

#if __GLIBC_PREREQ(2, 25)
#include <sys/random.h>
#else
static inline ssize_t getrandom(void *bytes, size_t size, unsigned flags)
{
	return syscall(SYS_getrandom, bytes, size, flags);
}
#endif

#if !__GLIBC_PREREQ(2, 26)
static inline void *reallocarray(void *old, size_t count, size_t size)
{
	if (!__builtin_mul_overflow(count, size, &size))
		return realloc(old, size);
	errno = ENOMEM;
	return NULL;
}
#endif

#if !__GLIBC_PREREQ(2, 27)
static inline int memfd_create(const char *name, unsigned flags)
{
	return (int)syscall(SYS_memfd_create, name, flags);
}
#endif

#if !__GLIBC_PREREQ(2, 30)
#define gettid() ((pid_t)syscall(SYS_gettid))
#endif

#if !__GLIBC_PREREQ(2, 32)
static inline const char *strerrordesc_np(int error)
{
	return error >= 0 && error < _sys_nerr ? _sys_errlist[error] : NULL;
}

static inline const char *sigabbrev_np(int signal)
{
	extern const char *const sys_sigabbrev[NSIG];
	return signal > 0 && signal < NSIG ? sys_sigabbrev[signal] : NULL;
}
#endif

/* Tells the calling thread from all others. */
static inline void *thread_pointer(void)
{
#if defined __x86_64__ && !defined __clang__ && __GNUC__ < 11
	void *pointer;
	__asm__("mov %%fs:0, %0" : "=r"(pointer));
	return pointer;
#else
	return __builtin_thread_pointer();
#endif
}
