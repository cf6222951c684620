#include "core/cm/connect.h"

#include "core/cm/connection.h"
#include "core/cm/path.h"
#include "core/memory/stragglers.h"
#include "core/object/call.h"

#include <sched.h>
#include <string.h>

enum { CONFIRMATION_NS = 2000000 }; /* Longer than a peer puts off an acknowledgement. */

DAT_RETURN private_data_take(struct private_data *data, int32_t limit, DAT_COUNT size, const void *bytes,
                             unsigned number)
{
	if (size < 0 || size > limit)
		return BAD_ARGUMENT(1) + number - 1;
	if (size && !bytes)
		return BAD_ARGUMENT(1) + number;
	data->size = (uint16_t)size;
	if (size)
		memcpy(data->bytes, bytes, data->size);
	return DAT_SUCCESS;
}

DAT_RETURN dp_ep_connect(DAT_EP_HANDLE handle, DAT_IA_ADDRESS_PTR address, DAT_CONN_QUAL qualifier,
                         DAT_TIMEOUT timeout, DAT_COUNT size, DAT_PVOID bytes, DAT_QOS qos,
                         DAT_CONNECT_FLAGS flags)
{
	CALL(call);
	struct ep *ep = call_enter(&call, handle, KIND_EP);
	if (!ep)
		return BAD_HANDLE(_EP);
	struct conn_request request = {.qualifier = qualifier, .datagrams = ep_is_datagram(ep)};
	if (!address)
		return BAD_ARGUMENT(2);
	if (!address_copy(&request.address, address))
		return DAT_ERROR(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED);
	if (timeout == 0)
		return BAD_ARGUMENT(4);
	DAT_RETURN status =
		private_data_take(&request.private_data, call.ia->adapter.max_private_data, size, bytes, 5);
	if (status != DAT_SUCCESS)
		return status;
	if (qos != DAT_QOS_BEST_EFFORT || flags != DAT_CONNECT_DEFAULT_FLAG)
		return NOT_SUPPORTED;
	int error = loop_start(&call.ia->loop);
	if (error)
		return status_of_errno(error);
	if (!object_of(call.ia, handle, KIND_EP)) /* That may have let go of the lock. */
		return BAD_HANDLE(_EP);
	if (!ep->connect_evd.evd)
		return BAD_HANDLE(_EVD_CONN);

	struct ep *target = request.datagrams ? path_create(ep) : ep;
	if (!target)
		return OUT_OF(MEMORY);
	struct domain *domain = member_lock(&ep->object.member);
	if (target->state != DAT_EP_STATE_UNCONNECTED)
		status = ep_state_error(target->state);
	else
		status = status_of_errno(connection_dial(target, &request, timeout));
	domain_unlock(domain);
	if (status != DAT_SUCCESS && target != ep)
		path_destroy(&target->object);
	return status;
}

DAT_RETURN connect_with_implied_qualifier(DAT_EP_HANDLE handle, DAT_IA_ADDRESS_PTR address,
                                          DAT_CONN_QUAL qualifier, DAT_TIMEOUT timeout, DAT_COUNT size,
                                          DAT_PVOID bytes, DAT_QOS qos)
{
	DAT_RETURN status = dp_ep_connect(handle, address, qualifier, timeout, size, bytes, qos,
	                                  DAT_CONNECT_DEFAULT_FLAG);
	return status >= BAD_ARGUMENT(4) && status <= BAD_ARGUMENT(6) ? status - 1 : status;
}

DAT_RETURN dp_ep_dup_connect(DAT_EP_HANDLE handle, DAT_EP_HANDLE model_handle, DAT_TIMEOUT timeout,
                             DAT_COUNT size, DAT_PVOID bytes, DAT_QOS qos)
{
	struct ep *model = object_lock(model_handle, KIND_EP);
	if (!model)
		return BAD_HANDLE(_EP);
	/* Only the side that connected knows of a listener at the other end. */
	bool usable = model->state == DAT_EP_STATE_CONNECTED && !model->passive && !ep_is_datagram(model);
	DAT_RETURN refusal = ep_state_error(model->state);
	union address address = model->request.address;
	uint64_t qualifier = model->request.qualifier;
	object_unlock(model);
	if (!usable)
		return object_is(handle, KIND_EP) ? refusal : BAD_HANDLE(_EP);
	return connect_with_implied_qualifier(handle, &address.any, qualifier, timeout, size, bytes, qos);
}

/*
 * What has left will still be delivered, and on a card it is confirmed before a disconnect can flush it.
 * So a running peer gets the moment that it needs for that.
 */
static void await_confirmations(struct ep *ep)
{
	ep_catch_up(ep);
	for (uint64_t deadline = now_ns() + CONFIRMATION_NS; ep->issued && now_ns() < deadline;) {
		object_unlock(ep);
		sched_yield();
		member_lock(&ep->object.member);
		ep_catch_up(ep);
	}
}

static DAT_RETURN disconnect(struct ep *ep, bool graceful)
{
	if (ep_is_datagram(ep))
		return DAT_SUCCESS;
	if (graceful)
		ep_catch_up(ep);
	else
		await_confirmations(ep);
	if (ep->released)
		return DAT_SUCCESS;
	switch (ep->state) {
	case DAT_EP_STATE_DISCONNECTED:
		return DAT_SUCCESS;
	case DAT_EP_STATE_DISCONNECT_PENDING:
		if (graceful)
			return ep_state_error(ep->state);
		break;
	case DAT_EP_STATE_CONNECTED:
	case DAT_EP_STATE_ACTIVE_CONNECTION_PENDING:
	case DAT_EP_STATE_COMPLETION_PENDING:
		break;
	default:
		return ep_state_error(ep->state);
	}
	ep->counters[DCNT_EP_DISCONNECT]++;
	if (graceful)
		connection_drain(ep);
	else
		connection_hang_up(ep);
	return DAT_SUCCESS;
}

DAT_RETURN dp_ep_disconnect(DAT_EP_HANDLE handle, DAT_CLOSE_FLAGS flags)
{
	CALL(call);
	struct ep *ep = call_enter(&call, handle, KIND_EP);
	if (!ep)
		return BAD_HANDLE(_EP);
	if (flags != DAT_CLOSE_ABRUPT_FLAG && flags != DAT_CLOSE_GRACEFUL_FLAG)
		return BAD_ARGUMENT(2);
	struct domain *domain = member_lock(&ep->object.member);
	DAT_RETURN status = disconnect(ep, flags == DAT_CLOSE_GRACEFUL_FLAG);
	bool postponed = ep->released;
	domain_unlock(domain);

	if (postponed) {
		uint32_t serial = object_serial(&ep->object);
		stragglers_await(call.ia);
		if (object_serial(&ep->object) == serial)
			connection_finish_postponed_end(ep);
	}
	return status;
}

DAT_RETURN dp_ep_reset(DAT_EP_HANDLE handle)
{
	CALL(call);
	struct ep *ep = call_enter(&call, handle, KIND_EP);
	if (!ep)
		return BAD_HANDLE(_EP);
	struct domain *domain = member_lock(&ep->object.member);
	if (ep->state == DAT_EP_STATE_DISCONNECTED)
		ep_set_state(ep, DAT_EP_STATE_UNCONNECTED);
	DAT_RETURN status = ep->state == DAT_EP_STATE_UNCONNECTED ? DAT_SUCCESS : ep_state_error(ep->state);
	domain_unlock(domain);
	return status;
}
