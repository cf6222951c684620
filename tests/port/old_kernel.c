/* usage: old_kernel 3.10|4.18 COMMAND...: runs it with everything that this Linux lacked refused as it would
 * be. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LOAD(member) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, member))
#define UNLESS(test, value, skipped) BPF_JUMP(BPF_JMP | (test) | BPF_K, value, 0, skipped)
#define ANSWER(error) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (error))
#define ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

static void install(struct sock_filter *filter, size_t size)
{
	struct sock_fprog program = {(unsigned short)(size / sizeof *filter), filter};
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0)
		err(2, "seccomp");
}

/* Tests need seccomp() itself. */
static void refuse_calls_after(unsigned last)
{
	struct sock_filter filter[] = {LOAD(nr),       UNLESS(BPF_JEQ, SYS_seccomp, 1),
	                               ALLOW,          UNLESS(BPF_JGT, last, 1),
	                               ANSWER(ENOSYS), ALLOW};
	install(filter, sizeof filter);
}

/* For the uses of a call whose argument lies between `first` and `last`. */
static void answer(unsigned call, unsigned argument, unsigned first, unsigned last, unsigned error)
{
	struct sock_filter filter[] = {
		LOAD(nr),
		UNLESS(BPF_JEQ, call, 4),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
	                 (unsigned)offsetof(struct seccomp_data, args) + 8 * argument),
		UNLESS(BPF_JGE, first, 2),
		BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, last, 1, 0),
		ANSWER(error),
		ALLOW,
	};
	install(filter, sizeof filter);
}

int main(int argc, char **argv)
{
	if (argc > 2 && strcmp(argv[1], "3.10") == 0) {
		refuse_calls_after(SYS_finit_module);
		answer(SYS_madvise, 2, MADV_DODUMP + 1, 99, EINVAL);
		answer(SYS_fcntl, 1, F_ADD_SEALS, F_GET_SEALS, EINVAL);
		/* It took the option, but a connect went on regardless. */
		answer(SYS_setsockopt, 2, TCP_USER_TIMEOUT, TCP_USER_TIMEOUT, 0);
	} else if (argc > 2 && strcmp(argv[1], "4.18") == 0) {
		refuse_calls_after(SYS_rseq);
		answer(SYS_madvise, 2, MADV_KEEPONFORK + 1, 99, EINVAL);
	} else {
		errx(2, "give 3.10 or 4.18, and a command");
	}
	if (syscall(SYS_pidfd_open, getpid(), 0) != -1 || errno != ENOSYS)
		errx(2, "the filter has no effect");
	execvp(argv[2], argv + 2);
	err(2, "%s", argv[2]);
}
