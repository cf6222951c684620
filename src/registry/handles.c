#include "registry/handles.h"

#include "base/status.h"
#include "base/sync/process_lock.h"

#include <stdlib.h>

struct slot {
	struct loaded_adapter *adapter; /* NULL if the slot is free. */
	void *object;                   /* NULL until the open has worked. */
	bool closing;
};

static struct slot *slots; /* Number n is slots[n - 1]. */
static size_t slot_count;

PROCESS_LOCK()

static size_t index_of(DAT_IA_HANDLE number)
{
	return DAT_IA_HANDLE_TO_UL(number) - 1;
}

static DAT_IA_HANDLE number_of(const struct slot *slot)
{
	return DAT_UL_TO_IA_HANDLE(slot - slots + 1);
}

/* Needs the lock. */
static struct slot *find(DAT_IA_HANDLE ia)
{
	if (!handle_is_address(ia))
		return index_of(ia) < slot_count && slots[index_of(ia)].object ? &slots[index_of(ia)] : NULL;

	/* A new IA can get the address of one whose close has not quite returned. */
	struct slot *found = NULL;
	for (size_t i = 0; i < slot_count && (!found || found->closing); i++)
		if (slots[i].object == ia)
			found = &slots[i];
	return found;
}

/* Needs the lock. Sets `outgrown` to what is to be freed without it. */
static struct slot *find_free(struct slot **outgrown)
{
	for (size_t i = 0; i < slot_count; i++)
		if (!slots[i].adapter)
			return &slots[i];

	size_t old_count = slot_count, new_count = 2 * old_count + 1;
	struct slot *grown = new_count < HANDLE_NUMBER_LIMIT ? calloc(new_count, sizeof *slots) : NULL;
	if (!grown)
		return NULL;
	for (size_t i = 0; i < old_count; i++)
		grown[i] = slots[i];
	*outgrown = slots;
	slots = grown;
	slot_count = new_count;
	return &slots[old_count];
}

DAT_IA_HANDLE handle_reserve(struct loaded_adapter *adapter)
{
	DAT_IA_HANDLE number = DAT_HANDLE_NULL;
	struct slot *outgrown = NULL;
	lock();
	struct slot *slot = find_free(&outgrown);
	if (slot) {
		slot->adapter = adapter;
		number = number_of(slot);
	}
	unlock();
	free(outgrown);
	return number;
}

void handle_publish(DAT_IA_HANDLE number, void *object)
{
	lock();
	slots[index_of(number)].object = object;
	slots[index_of(number)].closing = false;
	unlock();
}

void handle_free(DAT_IA_HANDLE number)
{
	lock();
	slots[index_of(number)] = (struct slot){0};
	unlock();
}

void *handle_object(DAT_IA_HANDLE ia)
{
	lock();
	const struct slot *slot = find(ia);
	void *object = slot ? slot->object : NULL;
	unlock();
	return object;
}

bool handle_claim(DAT_IA_HANDLE ia, struct open_ia *claimed)
{
	lock();
	struct slot *slot = find(ia);
	bool available = slot && !slot->closing;
	if (available) {
		slot->closing = true;
		*claimed = (struct open_ia){number_of(slot), slot->object, slot->adapter};
	}
	unlock();
	return available;
}

DAT_RETURN dats_get_ia_handle(DAT_IA_HANDLE ia, DAT_IA_HANDLE *converted)
{
	if (!converted)
		return DAT_ERROR(DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
	lock();
	const struct slot *slot = find(ia);
	if (slot)
		*converted = handle_is_address(ia) ? number_of(slot) : slot->object;
	unlock();
	return slot ? DAT_SUCCESS : DAT_ERROR(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_IA);
}
