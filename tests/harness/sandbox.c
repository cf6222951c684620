#include "sandbox.h"

#include "check.h"
#include "options.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <net/if.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

void refuse_process_vm(void)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_writev, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
	};
	struct sock_fprog program = {sizeof(filter) / sizeof(*filter), filter};
	CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program) == 0);
	CHECK(syscall(SYS_process_vm_readv, getpid(), NULL, 0, NULL, 0, 0) < 0 && errno == EPERM);
	CHECK(syscall(SYS_process_vm_writev, getpid(), NULL, 0, NULL, 0, 0) < 0 && errno == EPERM);
}

size_t limit_descriptors(size_t limit)
{
	struct rlimit limits;
	CHECK(getrlimit(RLIMIT_NOFILE, &limits) == 0);
	size_t previous = limits.rlim_cur;
	limits.rlim_cur = limit < limits.rlim_max ? limit : limits.rlim_max;
	CHECK(setrlimit(RLIMIT_NOFILE, &limits) == 0);
	return previous;
}

void isolate_network(bool loopback_up)
{
	REQUIRE(!options.second_namespace, "this run has namespaces of its own");
	REQUIRE_MACHINE(unshare(CLONE_NEWNET) == 0 || unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0,
	                "this user may not make a network namespace");
	if (!loopback_up)
		return;
	int fd = socket(AF_INET, SOCK_DGRAM, 0);
	struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP};
	CHECK(fd >= 0 && ioctl(fd, SIOCSIFFLAGS, &request) == 0);
	close(fd);
}

int scratch_file(void)
{
	char path[] = "/tmp/dapple-test.XXXXXX";
	int file = mkostemp(path, O_CLOEXEC);
	CHECK(file >= 0 && unlink(path) == 0);
	return file;
}
