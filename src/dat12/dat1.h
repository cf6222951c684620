/*
 * libdat.so.1 translates each call of DAT 1.2 into libdat2's, and keeps no state. Handles are the same in
 * both. In here, DAT's names mean 2.0, and 1.2's structures are called dat1_*.
 */
#pragma once

#include "base/status.h"

#include <dat2/udat.h>
#include <dlfcn.h>

#define dat_lmr_triplet dat1_lmr_triplet
#define dat_rmr_triplet dat1_rmr_triplet
#define dat_lmr_param dat1_lmr_param
#define dat_rmr_param dat1_rmr_param
#define dat_ep_attr dat1_ep_attr
#define dat_ep_param dat1_ep_param
#define dat_dto_completion_event_data dat1_dto_completion_event_data
#define dat_cr_arrival_event_data dat1_cr_arrival_event_data
#define dat_event_data dat1_event_data
#define dat_event dat1_event
#define dat_cno_param dat1_cno_param
#define dat_ia_attr dat1_ia_attr
#define dat_provider_attr dat1_provider_attr
#include <dat/dat_layouts.h>

/* Begins the function that programs know as `name`. */
#define DAT1(name, ...)                                                                                      \
	DAT_RETURN v1_##name(__VA_ARGS__) __asm__(#name);                                                    \
	DAT_RETURN v1_##name(__VA_ARGS__)

/* Makes libdat2's function of that name v2_NAME. The linker cannot import a name that it also exports. */
#define FROM_LIBDAT2(name)                                                                                   \
	static __typeof__(name) *v2_##name;                                                                  \
	__attribute__((constructor)) static void find_##name(void)                                           \
	{                                                                                                    \
		v2_##name = (__typeof__(name) *)dlvsym(RTLD_DEFAULT, #name, "DAT_2.0");                      \
	}

/* Copies the members from `first` to `last`, which have the same layout in both structures. */
#define COPY_MEMBERS(to, from, first, last)                                                                  \
	do {                                                                                                 \
		_Static_assert(SPAN(to, first, last) == SPAN(from, first, last), "the layouts differ");      \
		__builtin_memcpy((char *)(to) + OFFSET(to, first),                                           \
		                 (const char *)(from) + OFFSET(from, first), SPAN(to, first, last));         \
	} while (0)
#define OFFSET(pointer, member) offsetof(__typeof__(*(pointer)), member)
#define SPAN(pointer, first, last)                                                                           \
	(OFFSET(pointer, last) + sizeof(__typeof__((pointer)->last)) - OFFSET(pointer, first))

__attribute__((visibility("hidden"))) DAT_RETURN renumber_status(DAT_RETURN status);

/* 2.0's return code as 1.2's. */
static inline DAT_RETURN status_down(DAT_RETURN status)
{
	return status == DAT_SUCCESS || status == DAT_QUEUE_EMPTY ? status : renumber_status(status);
}

/* For a length that is only an upper bound: 2.0 has 32 bits for them. */
static inline DAT_SEG_LENGTH saturate(DAT_VLEN length)
{
	return length > UINT32_MAX ? UINT32_MAX : (DAT_SEG_LENGTH)length;
}

static inline DAT_LMR_TRIPLET segment_up(const struct dat1_lmr_triplet *segment)
{
	return (DAT_LMR_TRIPLET){segment->virtual_address, saturate(segment->segment_length),
	                         segment->lmr_context};
}

/* For a query, which fills in every member whatever its mask: keeps only whether the mask is valid. */
static inline DAT_UINT64 mask_up(DAT_UINT64 mask, DAT_UINT64 all_in_1_2, DAT_UINT64 all)
{
	return mask & ~all_in_1_2 ? UINT64_MAX : all;
}
