/* Usage: verbs_attributes ADAPTER. Prints all that dat_ia_query() says, a NAME=VALUE to a line. */
#include <dat2/udat.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#define NUMBER(from, field) printf(#field "=%lld\n", (long long)(from)->field)
#define TEXT(from, field) printf(#field "=%s\n", (from)->field)

static void print_named(const char *list, const DAT_NAMED_ATTR *attributes, DAT_COUNT count)
{
	for (DAT_COUNT i = 0; i < count; i++)
		printf("%s.%s=%s\n", list, attributes[i].name, attributes[i].value);
}

static void print_adapter(const DAT_IA_ATTR *ia)
{
	TEXT(ia, adapter_name);
	TEXT(ia, vendor_name);
	NUMBER(ia, ia_address_ptr->sa_family);
	NUMBER(ia, hardware_version_major);
	NUMBER(ia, hardware_version_minor);
	NUMBER(ia, firmware_version_major);
	NUMBER(ia, firmware_version_minor);
	NUMBER(ia, max_eps);
	NUMBER(ia, max_dto_per_ep);
	NUMBER(ia, max_rdma_read_per_ep_in);
	NUMBER(ia, max_rdma_read_per_ep_out);
	NUMBER(ia, max_evds);
	NUMBER(ia, max_evd_qlen);
	NUMBER(ia, max_iov_segments_per_dto);
	NUMBER(ia, max_lmrs);
	NUMBER(ia, max_lmr_block_size);
	NUMBER(ia, max_lmr_virtual_address);
	NUMBER(ia, max_pzs);
	NUMBER(ia, max_message_size);
	NUMBER(ia, max_rdma_size);
	NUMBER(ia, max_rmrs);
	NUMBER(ia, max_rmr_target_address);
	NUMBER(ia, max_srqs);
	NUMBER(ia, max_ep_per_srq);
	NUMBER(ia, max_recv_per_srq);
	NUMBER(ia, max_iov_segments_per_rdma_read);
	NUMBER(ia, max_iov_segments_per_rdma_write);
	NUMBER(ia, max_rdma_read_in);
	NUMBER(ia, max_rdma_read_out);
	NUMBER(ia, max_rdma_read_per_ep_in_guaranteed);
	NUMBER(ia, max_rdma_read_per_ep_out_guaranteed);
	NUMBER(ia, zb_supported);
	NUMBER(ia, extension_supported);
	NUMBER(ia, extension_version);
	print_named("transport", ia->transport_attr, ia->num_transport_attr);
	print_named("vendor", ia->vendor_attr, ia->num_vendor_attr);
}

static void print_provider(const DAT_PROVIDER_ATTR *provider)
{
	TEXT(provider, provider_name);
	NUMBER(provider, provider_version_major);
	NUMBER(provider, provider_version_minor);
	NUMBER(provider, dapl_version_major);
	NUMBER(provider, dapl_version_minor);
	NUMBER(provider, lmr_mem_types_supported);
	NUMBER(provider, iov_ownership_on_return);
	NUMBER(provider, dat_qos_supported);
	NUMBER(provider, completion_flags_supported);
	NUMBER(provider, is_thread_safe);
	NUMBER(provider, max_private_data_size);
	NUMBER(provider, supports_multipath);
	NUMBER(provider, ep_creator);
	NUMBER(provider, pz_support);
	NUMBER(provider, optimal_buffer_alignment);
	NUMBER(provider, srq_supported);
	NUMBER(provider, srq_watermarks_supported);
	NUMBER(provider, srq_ep_pz_difference_supported);
	NUMBER(provider, srq_info_supported);
	NUMBER(provider, ep_recv_info_supported);
	NUMBER(provider, lmr_sync_req);
	NUMBER(provider, dto_async_return_guaranteed);
	NUMBER(provider, rdma_write_for_rdma_read_req);
	NUMBER(provider, rdma_read_lmr_rmr_context_exposure);
	NUMBER(provider, rmr_scope_supported);
	NUMBER(provider, is_signal_safe);
	NUMBER(provider, ha_supported);
	NUMBER(provider, ha_loadbalancing);
	printf("evd_stream_merging_supported=");
	for (int i = 0; i < 6 * 6; i++)
		printf("%d", provider->evd_stream_merging_supported[i / 6][i % 6]);
	printf("\n");
	print_named("provider", provider->provider_specific_attr, provider->num_provider_specific_attr);
}

int main(int argc, char **argv)
{
	static DAT_IA_ATTR adapter;
	static DAT_PROVIDER_ATTR provider;
	DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
	DAT_IA_HANDLE ia;
	if (argc != 2 || dat_ia_open(argv[1], 8, &async, &ia) != DAT_SUCCESS ||
	    dat_ia_query(ia, &async, DAT_IA_FIELD_ALL, &adapter, DAT_PROVIDER_FIELD_ALL, &provider) !=
	            DAT_SUCCESS)
		errx(EXIT_FAILURE, "name an adapter that opens");
	print_adapter(&adapter);
	print_provider(&provider);
	return dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG) != DAT_SUCCESS;
}
