#include "transport/shm/guard.h"

#include "base/os/random.h"
#include "base/sync/process_lock.h"

#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Programs map nothing by themselves around 2^46. Some kernels and sanitizers leave only lower addresses. */
enum { MOST_BITS = 46, LEAST_BITS = 37 };

static _Atomic uint64_t guard;
static unsigned suspensions;

static void forget_in_child(void)
{
	atomic_store_explicit(&guard, 0, memory_order_relaxed);
	suspensions = 0;
}

PROCESS_LOCK(forget_in_child())

/* Not through libc, where a sanitizer would move the page, and a program may have hooked munmap(). */
static uint64_t map_at_random(void)
{
	uint64_t page = (uint64_t)getpagesize(), random;
	if (sizeof(void *) < sizeof(uint64_t) || !random_fill(&random, sizeof random))
		return 0;
	for (unsigned bits = MOST_BITS; bits >= LEAST_BITS; bits--) {
		uint64_t wanted = (random | UINT64_C(1) << 63) >> (64 - bits) & -page;
		long address = syscall(SYS_mmap, wanted, page, PROT_READ | PROT_WRITE,
		                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0L);
		/* A child could get this process's id too. */
		if ((uint64_t)address == wanted && syscall(SYS_madvise, address, page, MADV_DONTFORK) == 0)
			return wanted;
		if (address != -1)
			syscall(SYS_munmap, address, page);
	}
	return 0;
}

uint64_t guard_address(void)
{
	uint64_t address = atomic_load_explicit(&guard, memory_order_acquire);
	if (address)
		return address;
	lock();
	address = atomic_load_explicit(&guard, memory_order_relaxed);
	if (!address && !suspensions)
		atomic_store_explicit(&guard, address = map_at_random(), memory_order_release);
	unlock();
	return address;
}

static void unmap(void)
{
	uint64_t address = atomic_exchange_explicit(&guard, 0, memory_order_relaxed);
	if (address)
		syscall(SYS_munmap, address, (size_t)getpagesize());
}

void guard_revoke(uint64_t address)
{
	lock();
	if (atomic_load_explicit(&guard, memory_order_relaxed) == address)
		unmap();
	unlock();
}

void guard_suspend(void)
{
	lock();
	suspensions++;
	unmap();
	unlock();
}

void guard_resume(void)
{
	lock();
	suspensions--;
	unlock();
}
