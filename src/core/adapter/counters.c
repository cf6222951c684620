#include "core/adapter/counters.h"
#include "core/event/dequeue.h"
#include "core/object/call.h"
#include "core/transfer/ep.h"

#include <inttypes.h>

#define NAME(counter) [counter] = #counter

/* Those that the core counts. The rest belong to cards and stay zero. */
static const char *const ia_names[DCNT_IA_ALL_COUNTERS] = {
	NAME(DCNT_IA_PZ_CREATE),      NAME(DCNT_IA_PZ_FREE),        NAME(DCNT_IA_LMR_CREATE),
	NAME(DCNT_IA_LMR_FREE),       NAME(DCNT_IA_RMR_CREATE),     NAME(DCNT_IA_RMR_FREE),
	NAME(DCNT_IA_PSP_CREATE),     NAME(DCNT_IA_PSP_CREATE_ANY), NAME(DCNT_IA_PSP_FREE),
	NAME(DCNT_IA_RSP_CREATE),     NAME(DCNT_IA_RSP_FREE),       NAME(DCNT_IA_EVD_CREATE),
	NAME(DCNT_IA_EVD_FREE),       NAME(DCNT_IA_EP_CREATE),      NAME(DCNT_IA_EP_FREE),
	NAME(DCNT_IA_SRQ_CREATE),     NAME(DCNT_IA_SRQ_FREE),       NAME(DCNT_IA_SP_CR),
	NAME(DCNT_IA_SP_CR_ACCEPTED), NAME(DCNT_IA_SP_CR_REJECTED), NAME(DCNT_IA_ASYNC_ERROR),
	NAME(DCNT_IA_CM_LISTEN),      NAME(DCNT_IA_CM_REQ_TX),      NAME(DCNT_IA_CM_REQ_RX),
	NAME(DCNT_IA_CM_REP_TX),      NAME(DCNT_IA_CM_ACTIVE_EST),  NAME(DCNT_IA_CM_PASSIVE_EST),
	NAME(DCNT_IA_CM_AH_RESOLVED), NAME(DCNT_IA_CM_ERR_TIMEOUT),
};

static const char *const ep_names[DCNT_EP_ALL_COUNTERS] = {
	NAME(DCNT_EP_CONNECT),         NAME(DCNT_EP_DISCONNECT),     NAME(DCNT_EP_POST_SEND),
	NAME(DCNT_EP_POST_SEND_DATA),  NAME(DCNT_EP_POST_SEND_UD),   NAME(DCNT_EP_POST_SEND_UD_DATA),
	NAME(DCNT_EP_POST_RECV),       NAME(DCNT_EP_POST_RECV_DATA), NAME(DCNT_EP_POST_WRITE),
	NAME(DCNT_EP_POST_WRITE_DATA), NAME(DCNT_EP_POST_WRITE_IMM), NAME(DCNT_EP_POST_WRITE_IMM_DATA),
	NAME(DCNT_EP_POST_READ),       NAME(DCNT_EP_POST_READ_DATA), NAME(DCNT_EP_POST_CMP_SWAP),
	NAME(DCNT_EP_POST_FETCH_ADD),  NAME(DCNT_EP_RECV),           NAME(DCNT_EP_RECV_DATA),
	NAME(DCNT_EP_RECV_UD),         NAME(DCNT_EP_RECV_UD_DATA),   NAME(DCNT_EP_RECV_IMM),
	NAME(DCNT_EP_RECV_IMM_DATA),   NAME(DCNT_EP_RECV_RDMA_IMM),  NAME(DCNT_EP_RECV_RDMA_IMM_DATA),
};

static const char *const evd_names[DCNT_EVD_ALL_COUNTERS] = {
	NAME(DCNT_EVD_WAIT),         NAME(DCNT_EVD_WAIT_BLOCKED),       NAME(DCNT_EVD_WAIT_NOTIFY),
	NAME(DCNT_EVD_DEQUEUE),      NAME(DCNT_EVD_DEQUEUE_FOUND),      NAME(DCNT_EVD_DEQUEUE_NOT_FOUND),
	NAME(DCNT_EVD_DEQUEUE_POLL), NAME(DCNT_EVD_DEQUEUE_POLL_FOUND), NAME(DCNT_EVD_CONN_CALLBACK),
	NAME(DCNT_EVD_DTO_CALLBACK),
};

struct reading {
	const char *const *names;
	int count; /* Which is also the number that stands for all. */
	uint64_t values[DCNT_IA_ALL_COUNTERS];
};

static bool chosen(const struct reading *reading, int which, int counter)
{
	return which == reading->count || which == counter;
}

static void read_member(struct object *object, uint64_t *counters, int which, bool reset,
                        struct reading *reading)
{
	struct domain *domain = member_lock(&object->member);
	if (object_kind(object) == KIND_EVD)
		evd_count_fast_path(container_of(object, struct evd, object));
	for (int i = 0; i < reading->count; i++) {
		reading->values[i] = counters[i];
		if (reset && chosen(reading, which, i))
			counters[i] = 0;
	}
	domain_unlock(domain);
}

static DAT_RETURN take_reading(DAT_HANDLE handle, int which, bool reset, struct reading *reading)
{
	CALL(call);
	struct object *object = call_enter(&call, handle, KIND_COUNT);
	switch (object ? object_kind(object) : KIND_COUNT) {
	case KIND_IA:
		*reading = (struct reading){.names = ia_names, .count = DCNT_IA_ALL_COUNTERS};
		for (int i = 0; i < reading->count; i++) {
			_Atomic uint64_t *counter = &call.ia->counters[i];
			reading->values[i] =
				reset && chosen(reading, which, i)
					? atomic_exchange_explicit(counter, 0, memory_order_relaxed)
					: atomic_load_explicit(counter, memory_order_relaxed);
		}
		break;
	case KIND_EP:
		*reading = (struct reading){.names = ep_names, .count = DCNT_EP_ALL_COUNTERS};
		read_member(object, ((struct ep *)handle)->counters, which, reset, reading);
		break;
	case KIND_EVD:
		*reading = (struct reading){.names = evd_names, .count = DCNT_EVD_ALL_COUNTERS};
		read_member(object, ((struct evd *)handle)->counters, which, reset, reading);
		break;
	default:
		return BAD_HANDLE(1);
	}
	return which >= 0 && which <= reading->count ? DAT_SUCCESS : BAD_ARGUMENT(2);
}

DAT_RETURN counters_query(DAT_HANDLE handle, int which, DAT_UINT64 *values, bool reset)
{
	struct reading reading = {0};
	DAT_RETURN status = take_reading(handle, which, reset && values, &reading);
	if (status != DAT_SUCCESS)
		return status;
	if (!values)
		return BAD_ARGUMENT(3);
	for (int i = 0; i < reading.count; i++)
		if (chosen(&reading, which, i))
			*values++ = reading.values[i];
	return DAT_SUCCESS;
}

DAT_RETURN counters_print(DAT_HANDLE handle, int which, bool reset)
{
	struct reading reading = {0};
	DAT_RETURN status = take_reading(handle, which, reset, &reading);
	for (int i = 0; status == DAT_SUCCESS && i < reading.count; i++)
		if (chosen(&reading, which, i) && reading.names[i])
			printf("%s = %" PRIu64 "\n", reading.names[i], reading.values[i]);
	return status;
}
