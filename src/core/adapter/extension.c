/* Unpacks the arguments of dat_extension_op(). */
#include "base/private_ops.h"
#include "core/adapter/counters.h"
#include "core/calls.h"
#include "core/cm/path.h"
#include "core/memory/lmr.h"

static DAT_RETURN post_extended(DAT_EP_HANDLE handle, const struct post *post)
{
	const struct ep *ep = object_lock(handle, KIND_EP);
	if (!ep)
		return BAD_HANDLE(_EP);
	bool supported =
		post->op == OP_WRITE_IMMEDIATE ? ep->ia->adapter.immediate_data : ep->ia->adapter.atomics;
	object_unlock(handle);
	return supported ? post_request(handle, post) : NOT_SUPPORTED;
}

static DAT_RETURN post_atomic(DAT_EP_HANDLE handle, enum op op, va_list arguments)
{
	struct post post = {.op = op, .segment_count = 1};
	if (op == OP_COMPARE_SWAP)
		post.compare = va_arg(arguments, DAT_UINT64);
	post.operand = va_arg(arguments, DAT_UINT64);
	post.segments = va_arg(arguments, DAT_LMR_TRIPLET *);
	post.cookie = va_arg(arguments, DAT_DTO_COOKIE);
	post.remote = va_arg(arguments, DAT_RMR_TRIPLET *);
	post.flags = va_arg(arguments, DAT_COMPLETION_FLAGS);
	return post_extended(handle, &post);
}

static DAT_RETURN post_write_immediate(DAT_EP_HANDLE handle, va_list arguments)
{
	struct post post = {.op = OP_WRITE_IMMEDIATE};
	post.segment_count = va_arg(arguments, DAT_COUNT);
	post.segments = va_arg(arguments, DAT_LMR_TRIPLET *);
	post.cookie = va_arg(arguments, DAT_DTO_COOKIE);
	post.remote = va_arg(arguments, DAT_RMR_TRIPLET *);
	post.immediate = va_arg(arguments, DAT_UINT32);
	post.flags = va_arg(arguments, DAT_COMPLETION_FLAGS);
	return post_extended(handle, &post);
}

static DAT_RETURN post_datagram(DAT_EP_HANDLE handle, va_list arguments)
{
	struct post post = {.op = OP_SEND};
	post.segment_count = va_arg(arguments, DAT_COUNT);
	post.segments = va_arg(arguments, DAT_LMR_TRIPLET *);
	const DAT_IB_ADDR_HANDLE *address = va_arg(arguments, DAT_IB_ADDR_HANDLE *);
	post.cookie = va_arg(arguments, DAT_DTO_COOKIE);
	post.flags = va_arg(arguments, DAT_COMPLETION_FLAGS);
	return datagram_send(handle, &post, address);
}

static DAT_RETURN read_counters(DAT_HANDLE handle, bool print, va_list arguments)
{
	int which = va_arg(arguments, int);
	DAT_UINT64 *values = print ? NULL : va_arg(arguments, DAT_UINT64 *);
	bool reset = va_arg(arguments, int);
	return print ? counters_print(handle, which, reset) : counters_query(handle, which, values, reset);
}

/* An adapter that is only open costs little, so this needs no lighter way. */
static DAT_RETURN open_query(DAT_NAME_PTR name, va_list arguments)
{
	DAT_IA_HANDLE *handle = va_arg(arguments, DAT_IA_HANDLE *);
	DAT_IA_ATTR_MASK adapter_mask = va_arg(arguments, DAT_IA_ATTR_MASK);
	DAT_IA_ATTR *adapter = va_arg(arguments, DAT_IA_ATTR *);
	DAT_PROVIDER_ATTR_MASK provider_mask = va_arg(arguments, DAT_PROVIDER_ATTR_MASK);
	DAT_PROVIDER_ATTR *provider = va_arg(arguments, DAT_PROVIDER_ATTR *);
	if (!handle)
		return BAD_ARGUMENT(2);
	DAT_EVD_HANDLE no_evd = DAT_EVD_ASYNC_EXISTS;
	DAT_IA_HANDLE ia;
	DAT_RETURN status = dp_ia_open(name, 0, &no_evd, &ia);
	if (status != DAT_SUCCESS)
		return status;
	status = dp_ia_query(ia, NULL, adapter_mask, adapter, provider_mask, provider);
	if (status == DAT_SUCCESS)
		*handle = ia;
	else
		dp_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG);
	return status;
}

DAT_RETURN dp_extension_op(DAT_HANDLE handle, DAT_EXTENDED_OP op, va_list arguments)
{
	switch (op) {
	case DAT_IB_FETCH_AND_ADD_OP:
		return post_atomic(handle, OP_FETCH_ADD, arguments);
	case DAT_IB_CMP_AND_SWAP_OP:
		return post_atomic(handle, OP_COMPARE_SWAP, arguments);
	case DAT_IB_RDMA_WRITE_IMMED_OP:
		return post_write_immediate(handle, arguments);
	case DAT_IB_UD_SEND_OP:
		return post_datagram(handle, arguments);
	case DAT_IB_UD_CM_FREE_OP:
		return datagram_free_context(handle, va_arg(arguments, DAT_CONTEXT));
	case DAT_IB_UD_AH_FREE_OP:
		return datagram_free_address(handle, va_arg(arguments, DAT_IB_ADDR_HANDLE *));
	case DAT_IB_QUERY_COUNTERS_OP:
	case DAT_IB_PRINT_COUNTERS_OP:
		return read_counters(handle, op == DAT_IB_PRINT_COUNTERS_OP, arguments);
	case DAT_IB_START_COUNTERS_OP:
	case DAT_IB_STOP_COUNTERS_OP: /* They choose which of a card's counters to read. Ours always run. */
		return object_is(handle, KIND_IA) ? DAT_SUCCESS : BAD_HANDLE(_IA);
	case DAT_IB_OPEN_QUERY_OP:
		return open_query(handle, arguments);
	case DAT_IB_CLOSE_QUERY_OP:
		return dp_ia_close(handle, DAT_CLOSE_ABRUPT_FLAG);
	case FIND_REGION_OP: {
		DAT_LMR_CONTEXT key = va_arg(arguments, DAT_LMR_CONTEXT);
		return lmr_find(handle, key, va_arg(arguments, DAT_LMR_HANDLE *));
	}
	case SHARE_REGION_OP:
		return lmr_share(handle, *va_arg(arguments, const struct file_place *));
	default:
		return DAT_NOT_IMPLEMENTED; /* Bare, as programs know it. */
	}
}
