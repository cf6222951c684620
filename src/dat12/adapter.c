/* Adapters: their list and their attributes. */
#include "base/adapter_list.h"
#include "dat12/dat1.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

FROM_LIBDAT2(dat_ia_query)
FROM_LIBDAT2(dat_registry_list_providers)

enum { MAJOR = 1, MINOR = 2 };

static void adapter_down(struct dat1_ia_attr *to, const DAT_IA_ATTR *from)
{
	COPY_MEMBERS(to, from, adapter_name, max_lmrs);
	/* 2.0 has no room to say more. */
	to->max_lmr_block_size = from->max_lmr_block_size == UINT32_MAX ? from->max_lmr_virtual_address
	                                                                : from->max_lmr_block_size;
	COPY_MEMBERS(to, from, max_lmr_virtual_address, max_pzs);
	to->max_message_size = from->max_message_size;
	to->max_rdma_size = from->max_rdma_size;
	to->max_rmrs = from->max_rmrs;
	COPY_MEMBERS(to, from, max_rmr_target_address, max_rdma_read_per_ep_out_guaranteed);
	to->num_transport_attr = from->num_transport_attr;
	COPY_MEMBERS(to, from, transport_attr, vendor_attr);
}

static void provider_down(struct dat1_provider_attr *to, const DAT_PROVIDER_ATTR *from)
{
	COPY_MEMBERS(to, from, provider_name, rdma_write_for_rdma_read_req);
	to->dapl_version_major = MAJOR;
	to->dapl_version_minor = MINOR;
	to->completion_flags_supported &= ~(unsigned)DAT_COMPLETION_LMR_INVALIDATE_FENCE_FLAG;
	to->num_provider_specific_attr = from->num_provider_specific_attr;
	to->provider_specific_attr = from->provider_specific_attr;
}

DAT1(dat_ia_query, DAT_IA_HANDLE ia, DAT_EVD_HANDLE *async_evd, DAT_IA_ATTR_MASK ia_mask,
     struct dat1_ia_attr *ia_attr, DAT_PROVIDER_ATTR_MASK provider_mask,
     struct dat1_provider_attr *provider_attr)
{
	DAT_IA_ATTR adapter = {0};
	DAT_PROVIDER_ATTR provider = {0};
	DAT_RETURN status =
		v2_dat_ia_query(ia, async_evd, ia_mask ? DAT_IA_FIELD_ALL : 0, ia_attr ? &adapter : NULL,
	                        provider_mask ? DAT_PROVIDER_FIELD_ALL : 0, provider_attr ? &provider : NULL);
	if (status == DAT_SUCCESS && ia_mask && ia_attr)
		adapter_down(ia_attr, &adapter);
	if (status == DAT_SUCCESS && provider_mask && provider_attr)
		provider_down(provider_attr, &provider);
	return status_down(status);
}

static bool has_version(const DAT_PROVIDER_INFO *info, DAT_UINT32 major, DAT_UINT32 minor)
{
	return info->dapl_version_major == major && info->dapl_version_minor == minor;
}

static bool is_hidden_by_own_line(const DAT_PROVIDER_INFO *info, struct adapter_list all)
{
	for (const DAT_PROVIDER_INFO *line = all.entries; line < all.entries + all.count; line++)
		if (has_version(line, MAJOR, MINOR) && line->is_thread_safe == info->is_thread_safe &&
		    strcmp(line->ia_name, info->ia_name) == 0)
			return true;
	return false;
}

/* The u1.2 lines, and then 2.0's adapters, which open as 1.2 too. */
DAT1(dat_registry_list_providers, DAT_COUNT capacity, DAT_COUNT *count, DAT_PROVIDER_INFO *list[])
{
	if (!count)
		return status_down(DAT_ERROR(DAT_INVALID_PARAMETER, DAT_INVALID_ARG2));
	struct adapter_list all = adapter_list_from(v2_dat_registry_list_providers);
	*count = 0;
	if (!all.entries)
		return DAT_ERROR(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY);
	bool has_places = list;
	for (DAT_COUNT i = 0; i < 2 * all.count; i++) {
		const DAT_PROVIDER_INFO *info = &all.entries[i % all.count];
		if (i < all.count ? !has_version(info, MAJOR, MINOR)
		                  : !has_version(info, DAT_VERSION_MAJOR, DAT_VERSION_MINOR) ||
		                            is_hidden_by_own_line(info, all))
			continue;
		has_places = has_places && (*count >= capacity || list[*count]);
		if (has_places && *count < capacity) {
			*list[*count] = *info;
			list[*count]->dapl_version_major = MAJOR;
			list[*count]->dapl_version_minor = MINOR;
		}
		++*count;
	}
	free(all.entries);
	/* Programs learn the total from these two failures. */
	if (capacity <= 0 || !has_places)
		return status_down(DAT_ERROR(DAT_INVALID_PARAMETER,
		                             capacity <= 0 ? DAT_INVALID_ARG1 : DAT_INVALID_ARG3));
	if (*count > capacity)
		*count = capacity;
	return DAT_SUCCESS;
}

/* A provider that was written for 1.2 has no place below a translation to 2.0. */
DAT1(dat_registry_add_provider, const void *table __attribute__((unused)),
     const DAT_PROVIDER_INFO *info __attribute__((unused)))
{
	return status_down(DAT_NOT_IMPLEMENTED);
}

DAT1(dat_registry_remove_provider, const void *table __attribute__((unused)),
     const DAT_PROVIDER_INFO *info __attribute__((unused)))
{
	return status_down(DAT_ERROR(DAT_PROVIDER_NOT_FOUND, DAT_NAME_NOT_REGISTERED));
}
