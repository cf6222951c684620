#include "hosts.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stddef.h>
#include <sys/prctl.h>

static int namespaces[2];

/* Ahead of the harness's count of descriptors, which is then the same at a test's end. */
__attribute__((constructor)) static void reserve_descriptors(void)
{
	for (int i = 0; i < 2; i++)
		namespaces[i] = open("/dev/null", O_RDONLY | O_CLOEXEC);
}

void enter_host(int number)
{
	CHECK(setns(namespaces[number - 1], CLONE_NEWNET) == 0);
}

void make_hosts(const char *script)
{
	static const char functions[] =
		"raise() { i=$1; shift; for a; do case $a in *:*) ip a add $a dev $i nodad;; *) ip a add $a "
		"dev $i;; "
		"esac; done; ip link set $i up; }; "
		"wire() { [ $N = 2 ] || ip link add $1 type veth peer name $1 netns $FAR; raise $*; }; "
		"unplugged() { ip link add $1 type veth peer name $1-far; raise $*; }; "
		"dead_end() { unplugged $*; ip link set $1-far arp off addrgenmode none; ip link set $1-far "
		"up; }";
	for (int i = 0; i < 2; i++) {
		isolate_network(true);
		int fd = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
		CHECK(fd >= 0 && dup3(fd, namespaces[i], O_CLOEXEC) >= 0 && close(fd) == 0);
	}
	for (int n = 1; n <= 2; n++) {
		enter_host(n);
		shell("N=%d M=%d FAR=/proc/%d/fd/%d; %s; %s", n, 3 - n, getpid(), namespaces[1], functions,
		      script);
	}
	/* The kernel takes its time to notice a carrier, unless it is asked. */
	for (int n = 1; n <= 2; n++) {
		enter_host(n);
		shell("for i in $(ip -br link | sed 's/[@ ].*//'); do ip link show $i; done >/dev/null");
	}
}

static void refuse(int number, size_t offset, uint32_t value, int error)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)number, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, (uint32_t)offset),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (uint32_t)error),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT_OF(filter), filter}) ==
	      0);
}

void refuse_call(int number, int error)
{
	refuse(number, offsetof(struct seccomp_data, nr), (uint32_t)number, error);
}

void refuse_call_with(int number, unsigned index, uint32_t value, int error)
{
	refuse(number, offsetof(struct seccomp_data, args) + index * sizeof(uint64_t), value, error);
}
