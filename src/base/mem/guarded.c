#include "base/mem/guarded.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum { POPULATE_READ = 22, POPULATE_WRITE }; /* For madvise(), from Linux 5.14 on. */

_Thread_local bool copies_are_guarded;

static atomic_bool kernel_copies;

void guarded_use_process_vm(void)
{
	atomic_store_explicit(&kernel_copies, true, memory_order_relaxed);
}

/* Every kernel and every sandbox has futexes. These two wake nobody: one adds 0, and the other compares. */
static bool probe_word(uintptr_t word, bool write)
{
	long result = write ? syscall(SYS_futex, &(uint32_t){0}, FUTEX_WAKE_OP_PRIVATE, 0, 0L, word,
	                              FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_LT, 0))
	                    : syscall(SYS_futex, word, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0L, &(uint32_t){0}, 0);
	return result >= 0 || errno != EFAULT;
}

OUT_OF_LINE bool memory_probe(const void *start, size_t length, bool write)
{
	uintptr_t at = (uintptr_t)start, end = at + length, page = at & -(uintptr_t)getpagesize();
	if (length > PROBED_BYTES &&
	    syscall(SYS_madvise, page, end - page, write ? POPULATE_WRITE : POPULATE_READ) == 0)
		return true;
	for (; at < end; at = (at | (PROBED_BYTES - 1)) + 1)
		if (!probe_word(at & -sizeof(uint32_t), write))
			return false;
	return true;
}

/*
 * A probe leaves the time of the copy in which another thread could take the memory away. So the kernel makes
 * the long ones itself, where it is willing to.
 */
static bool copy(void *to, const void *from, size_t length, bool to_program)
{
	struct iovec target = {to, length}, source = {(void *)from, length};
	if (length > PROBED_BYTES && atomic_load_explicit(&kernel_copies, memory_order_relaxed)) {
		/* The program's side is the local one, whose pages need not be pinned. */
		long copied =
			to_program ? syscall(SYS_process_vm_readv, getpid(), &target, 1L, &source, 1L, 0L)
				   : syscall(SYS_process_vm_writev, getpid(), &source, 1L, &target, 1L, 0L);
		if (copied >= 0 || errno == EFAULT)
			return (size_t)copied == length;
		atomic_store_explicit(&kernel_copies, errno == ENOMEM, memory_order_relaxed);
	}
	if (!memory_probe(to_program ? to : from, length, to_program))
		return false;
	copy_bytes(to, from, length);
	return true;
}

/* Only an ordinary store places the tail whole. */
OUT_OF_LINE bool guarded_store(void *to, const void *from, size_t length, bool last)
{
	if (!length) /* It may have no address. */
		return true;
	size_t body = !last ? length : length > PROBED_BYTES ? length - TAIL_BYTES : 0;
	char *end = (char *)to + body;
	if (!copy(to, from, body, true) || !memory_probe(end, length - body, true))
		return false;
	copy_tail_last(end, (const char *)from + body, length - body);
	return true;
}

OUT_OF_LINE bool guarded_load(void *to, const void *from, size_t length)
{
	return copy(to, from, length, false);
}
