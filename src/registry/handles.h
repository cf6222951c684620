/*
 * Programs know an open IA by a number from 1, and providers by the address of its object. Every other handle
 * is an address for both. The lock in here is never held over a call into a provider.
 */
#pragma once

#include <dat2/udat.h>
#include <stdbool.h>

/* A free changes the table of an object that another thread may be calling. */
#undef DAT_HANDLE_TO_PROVIDER
#define DAT_HANDLE_TO_PROVIDER(handle) __atomic_load_n((DAT_PROVIDER **)(handle), __ATOMIC_ACQUIRE)

struct loaded_adapter;

/* Above every IA's number and below every object's address. */
#define HANDLE_NUMBER_LIMIT ((uintptr_t)1 << 20)

/* False for NULL too. */
static inline bool handle_is_address(DAT_HANDLE handle)
{
	return (uintptr_t)handle >= HANDLE_NUMBER_LIMIT;
}

/* Takes the lowest free number, for an IA that is about to be opened. NULL if memory ran out. */
DAT_IA_HANDLE handle_reserve(struct loaded_adapter *adapter);

/* Makes the number valid: after an open that worked, or a close that did not. */
void handle_publish(DAT_IA_HANDLE number, void *object);

void handle_free(DAT_IA_HANDLE number);

/* The object of an IA, given its number or its address. NULL if no such IA is open. */
void *handle_object(DAT_IA_HANDLE ia);

/* The same for a handle of any type. */
static inline void *handle_any_object(DAT_HANDLE handle)
{
	return handle_is_address(handle) ? handle : handle_object(handle);
}

struct open_ia {
	DAT_IA_HANDLE number;
	void *object;
	struct loaded_adapter *adapter;
};

/* Gives one caller the right to close an IA. It must then publish the number again, or free it. */
bool handle_claim(DAT_IA_HANDLE ia, struct open_ia *claimed);

/* Exported for providers. Turns a number into an address, and an address into a number. */
DAT_RETURN dats_get_ia_handle(DAT_IA_HANDLE ia, DAT_IA_HANDLE *converted);
