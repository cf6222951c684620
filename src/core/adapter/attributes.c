#include "core/adapter/attributes.h"
#include "core/adapter/provider.h"
#include "core/object/call.h"

#include <string.h>

static const char *truth(bool value)
{
	return value ? "TRUE" : "FALSE";
}

/* Programs take this to mean immediate data, which iWARP devices lack. */
static bool has_extensions(const struct adapter *adapter)
{
	return adapter->immediate_data;
}

void ia_name_attributes(struct ia *ia)
{
	const struct adapter *adapter = &ia->adapter;
	(void)snprintf(ia->mtu_text, sizeof ia->mtu_text, "%u", adapter->datagram_mtu);
	for (size_t i = 0, length = 0; i < ia->transport_count; i++)
		length += (size_t)snprintf(ia->transports_text + length, sizeof ia->transports_text - length,
		                           "%s%s", i ? "," : "", ia->transports[i]->ops->name);
	const DAT_NAMED_ATTR attributes[] = {
		{"DAT_IB_PROVIDER_NAME",
	         adapter->old_provider ? adapter->old_provider : ia->registration->info.ia_name},
		{"DAT_IB_DEVICE_NAME", adapter->device_name},
		{"DAT_IB_CONNECTIVITY_MODE", adapter->proxied ? "PROXY" : "DIRECT"},
		{"DAT_IB_RDMA_READ", "TRUE"},
		{"DAT_IB_TRANSPORT_MTU", ia->mtu_text},
		{"DAT_EXTENSION_INTERFACE", truth(has_extensions(adapter))},
		{DAT_IB_ATTR_FETCH_AND_ADD, truth(adapter->atomics)},
		{DAT_IB_ATTR_CMP_AND_SWAP, truth(adapter->atomics)},
		{DAT_IB_ATTR_IMMED_DATA, truth(adapter->immediate_data)},
		{"DAPPLE_VERSION", DAPPLE_VERSION},
		{DAT_IB_ATTR_COUNTERS, "TRUE"},
		{"DAPPLE_COMMON_SERVICE_POINTS", truth(adapter->ip_addresses)},
		{"DAPPLE_TRANSPORTS", ia->transports_text},
	};
	_Static_assert(sizeof attributes / sizeof *attributes + 1 + 4 < NAMED_ATTRIBUTES,
	               "an unnamed one ends the list");
	DAT_NAMED_ATTR *next = mempcpy(ia->named_attributes, attributes, sizeof attributes);
	if (adapter->datagrams) /* Some programs look only for the name. */
		*next++ = (DAT_NAMED_ATTR){DAT_IB_ATTR_UD, "TRUE"};
	for (const DAT_NAMED_ATTR *detail = adapter->details; detail->name; detail++)
		*next++ = *detail;
}

static void describe_adapter(struct ia *ia, DAT_IA_ATTR *attributes)
{
	const struct adapter *adapter = &ia->adapter;
	*attributes = (DAT_IA_ATTR){
		.vendor_name = "Dapple",
		.ia_address_ptr = &ia->adapter.address.any,
		.max_eps = adapter->max_endpoints,
		.max_dto_per_ep = adapter->max_dtos,
		.max_rdma_read_per_ep_in = adapter->max_reads_in,
		.max_rdma_read_per_ep_out = adapter->max_reads_out,
		.max_evds = adapter->max_objects,
		.max_evd_qlen = adapter->max_events,
		.max_iov_segments_per_dto = adapter->max_segments,
		.max_lmrs = adapter->max_regions,
		.max_lmr_block_size = UINT32_MAX, /* All that the field can say. Larger regions work. */
		.max_lmr_virtual_address = UINTPTR_MAX,
		.max_pzs = adapter->max_zones,
		.max_message_size = adapter->max_message,
		.max_rdma_size = adapter->max_message,
		.max_rmrs = adapter->max_regions,
		.zb_supported = adapter->zero_based ? DAT_TRUE : DAT_FALSE,
		.max_rmr_target_address = UINTPTR_MAX,
		.max_srqs = adapter->shared_queues ? adapter->max_srqs : 0,
		.max_ep_per_srq = adapter->max_endpoints,
		.max_recv_per_srq = adapter->max_srq_dtos,
		.max_iov_segments_per_rdma_read = adapter->max_read_segments,
		.max_iov_segments_per_rdma_write = adapter->max_segments,
		.max_rdma_read_in = adapter->max_reads_in,
		.max_rdma_read_out = adapter->max_reads_out,
		.max_rdma_read_per_ep_in_guaranteed = DAT_TRUE,
		.max_rdma_read_per_ep_out_guaranteed = DAT_TRUE,
		.extension_supported = has_extensions(adapter) ? DAT_EXTENSION_IB : DAT_EXTENSION_NONE,
		.extension_version = DAT_IB_EXTENSION_VERSION,
	};
	(void)snprintf(attributes->adapter_name, sizeof attributes->adapter_name, "%s",
	               adapter->old_provider ? adapter->device_name : ia->registration->info.ia_name);
}

static void describe_provider(struct ia *ia, DAT_PROVIDER_ATTR *attributes)
{
	DAT_COUNT named = 0;
	while (ia->named_attributes[named].name)
		named++;
	const DAT_PROVIDER_INFO *info = &ia->registration->info;
	const DAT_PROVIDER_ATTR description = {
		.provider_name = "Dapple " DAPPLE_VERSION,
		.provider_version_major = DAT_VERSION_MAJOR,
		.provider_version_minor = DAT_VERSION_MINOR,
		/* The old libdat2 finds its entry by these three, so they repeat what that says. */
		.dapl_version_major = info->dapl_version_major,
		.dapl_version_minor = info->dapl_version_minor,
		.is_thread_safe = info->is_thread_safe,
		.lmr_mem_types_supported =
			DAT_MEM_TYPE_VIRTUAL | DAT_MEM_TYPE_LMR | DAT_MEM_TYPE_SHARED_VIRTUAL,
		.iov_ownership_on_return = DAT_IOV_CONSUMER,
		.dat_qos_supported = DAT_QOS_BEST_EFFORT,
		.completion_flags_supported = (DAT_COMPLETION_FLAGS)COMPLETION_FLAGS,
		.max_private_data_size = ia->adapter.max_private_data,
		.ep_creator = DAT_PSP_CREATES_EP_IFASKED,
		.pz_support = DAT_PZ_UNIQUE,
		.optimal_buffer_alignment = DAT_OPTIMAL_ALIGNMENT,
		/* Software, request, DTO, connection, bind and async events: which may share an EVD. */
		.evd_stream_merging_supported =
			{
				{1, 1, 1, 1, 1, 0},
				{1, 1, 1, 1, 1, 0},
				{1, 1, 1, 0, 1, 0},
				{1, 1, 0, 1, 1, 0},
				{1, 1, 1, 1, 1, 0},
				{0, 0, 0, 0, 0, 1},
			},
		.srq_supported = ia->adapter.shared_queues ? DAT_TRUE : DAT_FALSE,
		.srq_ep_pz_difference_supported = DAT_TRUE,
		/* One hexadecimal digit for each figure: see dat_ia_query(3). */
		.srq_watermarks_supported = !ia->adapter.shared_queues           ? 0
	                                    : ia->adapter.counts_shared_receives ? 0x111
	                                                                         : 0x001,
		.srq_info_supported = 0x11,
		.ep_recv_info_supported = 0x11,
		.rdma_write_for_rdma_read_req = ia->adapter.reads_need_remote_write ? DAT_TRUE : DAT_FALSE,
		.rmr_scope_supported = ia->adapter.endpoint_windows ? DAT_RMR_SCOPE_ANY : DAT_RMR_SCOPE_PZ,
		.num_provider_specific_attr = named,
		.provider_specific_attr = ia->named_attributes,
	};
	memcpy(attributes, &description, sizeof description); /* One member is const. */
	if (ia->adapter.old_provider)
		memcpy(attributes->provider_name, info->ia_name, sizeof attributes->provider_name);
}

DAT_RETURN dp_ia_query(DAT_IA_HANDLE handle, DAT_EVD_HANDLE *async_evd, DAT_IA_ATTR_MASK adapter_mask,
                       DAT_IA_ATTR *adapter, DAT_PROVIDER_ATTR_MASK provider_mask,
                       DAT_PROVIDER_ATTR *provider)
{
	CALL(call);
	struct ia *ia = call_enter(&call, handle, KIND_IA);
	if (!ia)
		return BAD_HANDLE(_IA);
	if (adapter_mask && !adapter)
		return BAD_ARGUMENT(4);
	if (provider_mask && !provider)
		return BAD_ARGUMENT(6);
	if (async_evd)
		*async_evd = ia->async_evd.evd ? ia->async_evd.evd : DAT_EVD_OUT_OF_SCOPE;
	if (adapter_mask)
		describe_adapter(ia, adapter);
	if (provider_mask)
		describe_provider(ia, provider);
	return DAT_SUCCESS;
}

/* No Dapple adapter takes over from another. */
/* NOLINTNEXTLINE(readability-non-const-parameter): the type is DAT's. */
DAT_RETURN dp_ia_ha_related(DAT_IA_HANDLE handle, DAT_NAME_PTR name, DAT_BOOLEAN *related)
{
	if (!object_is(handle, KIND_IA))
		return BAD_HANDLE(_IA);
	if (!name || !related)
		return name ? BAD_ARGUMENT(3) : BAD_ARGUMENT(2);
	*related = DAT_FALSE;
	return DAT_SUCCESS;
}
