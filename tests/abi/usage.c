/* Typical uses of the headers' macros, in what C89 and C++98 have in common. Compiled, never run. */
#include <dat2/udat.h>

#include <dat2/dat_ib_extensions.h>
#include <dat2/dat_registry.h>

DAT_RETURN use_macros(DAT_NAME_PTR name, DAT_HANDLE handle, DAT_EVENT *event, DAT_IA_ATTR *attr);
DAT_RETURN use_repaired_macros(DAT_NAME_PTR name, DAT_HANDLE handle, DAT_CONTEXT context, DAT_COUNT *counts);

DAT_RETURN use_macros(DAT_NAME_PTR name, DAT_HANDLE handle, DAT_EVENT *event, DAT_IA_ATTR *attr)
{
	DAT_IB_EXTENSION_EVENT_DATA *extension = (DAT_IB_EXTENSION_EVENT_DATA *)event->event_extension_data;
	DAT_DTO_COOKIE cookie = event->event_data.dto_completion_event_data.user_cookie;
	DAT_LMR_TRIPLET local = {0, 0, 0};
	DAT_RMR_TRIPLET remote = {0, 0, 0};
	DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
	DAT_UINT64 counters[DCNT_EP_ALL_COUNTERS];
	DAT_COUNT remaining;

	DAT_RETURN status = dat_ia_open(name, attr->max_rdma_read_per_ep, &evd, &handle);
	status |= dat_cno_create(handle, DAT_OS_WAIT_PROXY_AGENT_NULL, &handle);
	status |= DAT_EVD_WAIT(evd, DAT_TIMEOUT_INFINITE, 1, event, &remaining);
	status |= dat_ib_open_query(name, &handle, DAT_IA_ALL, attr, DAT_PROVIDER_FIELD_NONE, NULL);
	status |= dat_ib_post_fetch_and_add(handle, 1, &local, cookie, &remote, 0);
	status |= dat_ib_post_cmp_and_swap(handle, 1, 2, &local, cookie, &remote, 0);
	status |= dat_ib_post_rdma_write_immed(handle, 1, &local, cookie, &remote, extension->val.immed.data,
	                                       0);
	status |= dat_ib_post_send_ud(handle, 1, &local, &extension->remote_ah, cookie, 0);
	status |= dat_ib_ud_cm_free(handle, extension->context);
	status |= dat_query_counters(handle, DCNT_EP_ALL_COUNTERS, counters, 0);
	return DAT_GET_TYPE(status) == DAT_QUEUE_EMPTY ? DAT_GET_SUBTYPE(status) : DAT_IS_WARNING(status);
}

/* DAPL 2.1 defines these too, but with mistakes that keep them from compiling. */
DAT_RETURN use_repaired_macros(DAT_NAME_PTR name, DAT_HANDLE handle, DAT_CONTEXT context, DAT_COUNT *counts)
{
	DAT_BOOLEAN related;
	DAT_UINT64 ticks = 0;

	DAT_RETURN status = dat_ia_query(handle, NULL, DAT_IA_FIELD_IA_MAX_DTO_PER_OP, NULL, 0, NULL);
	status |= DAT_IA_HA_RELATED(handle, name, &related);
	status |= dat_ib_start_counter(handle, DCNT_IA_CM);
	status |= dat_ib_stop_counter(handle, DCNT_IA_CM);
	status |= dat_ib_collective_set_clock(handle, ticks, context);
	status |= dat_ib_collective_read_clock(handle, &ticks);
	status |= dat_ib_collective_gatherv(handle, name, 1, name, counts, counts, 0, context, 0);
	status |= dat_ib_collective_alltoallv(handle, name, counts, counts, name, counts, counts, context, 0);
	return status;
}
