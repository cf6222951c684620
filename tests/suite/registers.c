/* Calls leave the processor's floating-point and vector state as they found it. */
#include "harness/suite.h"

#include <dlfcn.h>
#include <fenv.h>
#include <fnmatch.h>

static struct side a, b;

/* As a Fortran program may. Threads inherit this, so the library's own would trap too. */
TEST(floating_point_modes_and_flags_survive_a_connections_life)
{
	configure("DAPPLE_TCP_CRC", 1);
	CHECK(fesetround(FE_UPWARD) == 0 && feclearexcept(FE_ALL_EXCEPT) == 0);
	feenableexcept(FE_ALL_EXCEPT); /* Most of Arm's processors cannot, and only raise the flags. */
	fenv_t before, after;
	CHECK(fegetenv(&before) == 0);

	pair_connect(&a, &b);
	for (size_t i = 0; i < SIZE_COUNT; i++)
		for (enum op op = SEND; op <= READ; op++)
			transfer(&a, &b, op, 0, sizes[i]);
	expect_quiet(a.recv_evd);
	pair_close(&a, &b);

	CHECK(fegetenv(&after) == 0);
#ifdef __x86_64__
	CHECK_EQ(after.__mxcsr, before.__mxcsr);
	CHECK_EQ(after.__control_word, before.__control_word);
	CHECK_EQ(after.__status_word, before.__status_word);
	CHECK_EQ(after.__tags, before.__tags);
#else
	CHECK(memcmp(&after, &before, sizeof before) == 0);
#endif
	CHECK(fesetenv(FE_DFL_ENV) == 0);
}

#ifdef __x86_64__

#include <cpuid.h>

typedef unsigned crc_function(unsigned char *bytes, int length, unsigned start);
static crc_function *isal_crc;
static _Thread_local bool untidy_crc;
static _Thread_local unsigned untidy_crcs;

__attribute__((constructor)) static void find_isal(void)
{
	isal_crc = (crc_function *)dlsym(dlopen("libisal.so.2", RTLD_NOW), "crc32_iscsi");
}

/* Providers call this in place of ISA-L's. It can be as untidy on any processor as that is with AVX-512. */
crc_function crc32_iscsi;
unsigned crc32_iscsi(unsigned char *bytes, int length, unsigned start)
{
	unsigned crc = isal_crc(bytes, length, start);
	if (untidy_crc) {
		untidy_crcs++;
		__asm__ volatile("vbroadcastss %0, %%ymm1" : : "m"(untidy_crcs) : "xmm1", "memory");
	}
	return crc;
}

/* Of ymm0 to ymm15 and zmm0 to zmm15. The other wide registers slow nothing down, and libc uses them. */
static unsigned upper_halves_in_use(void)
{
	enum { OF_YMM = 1 << 2, OF_ZMM = 1 << 6 };
	unsigned state;
	__asm__ volatile("xgetbv" : "=a"(state) : "c"(1) : "edx", "memory");
	return state & (OF_YMM | OF_ZMM);
}

static bool processor_tells_what_is_in_use(void)
{
	enum { XSAVE_LEAF = 0xD, HAS_XGETBV_1 = 1 << 2 };
	unsigned features, unused;
	return __get_cpuid_count(XSAVE_LEAF, 1, &features, &unused, &unused, &unused) &&
	       features & HAS_XGETBV_1;
}

/* It looks at once, since the next string function would tidy up. */
#define CHECK_TIDY(call)                                                                                     \
	do {                                                                                                 \
		__asm__ volatile("vzeroupper" ::: "memory");                                                 \
		call;                                                                                        \
		unsigned in_use = upper_halves_in_use();                                                     \
		check_equal("the upper halves' state after " #call, in_use, 0);                              \
	} while (0)

static bool completes(DAT_EVD_HANDLE evd, bool waiting)
{
	DAT_EVENT event;
	DAT_RETURN status;
	CHECK_TIDY(status = waiting ? dat_evd_wait(evd, options.patience_us, 1, &event, &(DAT_COUNT){0})
	                            : dat_evd_dequeue(evd, &event));
	CHECK(status || event.event_data.dto_completion_event_data.status == DAT_DTO_SUCCESS);
	return status == DAT_SUCCESS;
}

static void check_transfer(enum op op, size_t size, bool waiting)
{
	note("%s of %zu bytes, %s", op_names[op], size, waiting ? "waiting" : "polling");
	if (op == SEND)
		CHECK_TIDY(post_recv(&b, 0, size, 0));
	CHECK_TIDY(post(&a, &b, op, 0, size, 0, 0));
	if (op == SEND)
		SPIN_UNTIL(completes(b.recv_evd, waiting));
	SPIN_UNTIL(completes(a.request_evd, waiting));
}

TEST(upper_halves_of_vector_registers_stay_unused)
{
	REQUIRE(__builtin_cpu_supports("avx"), "without AVX there are none");
	REQUIRE_MACHINE(processor_tells_what_is_in_use(),
	                "this processor does not tell which registers are in use");
	configure("DAPPLE_TCP_CRC", 1);
	untidy_crc = true;
	CHECK_TIDY(pair_open(&a, &b));
	CHECK_TIDY(pair_join(&a, &b));
	for (size_t i = 0; i < SIZE_COUNT; i++) {
		for (enum op op = SEND; op <= READ; op++) {
			check_transfer(op, sizes[i], false);
			check_transfer(op, sizes[i], true);
		}
	}
	CHECK_TIDY(pair_part(&a, &b));
	CHECK_TIDY(pair_close(&a, &b));
	if (fnmatch("dapple-iwarp*", options.adapter, 0) == 0)
		CHECK(untidy_crcs > 0);
}

#endif
