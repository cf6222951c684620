#include "core/cm/cr.h"
#include "base/mem/pool.h"
#include "core/cm/connect.h"
#include "core/cm/connection.h"
#include "core/cm/ep_calls.h"
#include "core/cm/path.h"
#include "core/cm/request.h"
#include "core/cm/sp.h"
#include "core/event/deliver.h"
#include "core/object/call.h"

#include <sys/param.h>

static struct pool crs = {.size = sizeof(struct cr), .kept = sizeof(struct object)};

void cr_destroy(struct object *object)
{
	struct cr *cr = container_of(object, struct cr, object);
	cr_withdraw(cr, CAUSE_REFUSED);
	if (cr->ep && cr->made_ep)
		ep_destroy(&cr->ep->object);
	else if (cr->ep)
		ep_change_state(cr->ep, DAT_EP_STATE_PASSIVE_CONNECTION_PENDING, DAT_EP_STATE_UNCONNECTED);
	object_retire(object);
	pool_put(&crs, cr);
}

static bool announce(struct cr *cr, struct sp *sp)
{
	DAT_EVENT event = {
		.event_number = DAT_CONNECTION_REQUEST_EVENT,
		.event_data.cr_arrival_event_data =
			{
				.sp_handle.psp_handle = sp,
				.local_ia_address_ptr = &object_ia(&sp->object)->adapter.address.any,
				.conn_qual = sp->qualifier,
				.cr_handle = cr,
			},
	};
	if (cr->request.datagrams) {
		event.event_number = (DAT_EVENT_NUMBER)DAT_IB_UD_CONNECTION_REQUEST_EVENT;
		event_set_extension(&event, (DAT_IB_EXTENSION_EVENT_DATA){.type = DAT_IB_UD_CONNECT_REQUEST});
	}
	return evd_offer(sp->evd, &event);
}

static bool welcomes(const struct sp *sp, const struct conn_request *request)
{
	return !sp->spent && !(request->datagrams && (sp->ep || sp->flags == DAT_PSP_PROVIDER_FLAG));
}

/* Returns the new request, which has no connection yet, or NULL. */
static struct cr *deliver(struct sp *sp, const struct conn_request *request)
{
	struct ia *ia = object_ia(&sp->object);
	struct cr *cr = ia_has_room(ia, KIND_CR) ? pool_get(&crs) : NULL;
	if (!cr)
		return NULL;
	cr->request = *request;
	cr->request.qualifier = sp->qualifier;
	cr->made_ep = sp->flags == DAT_PSP_PROVIDER_FLAG;
	cr->ep = cr->made_ep ? ep_create_tentative(ia) : sp->ep;
	object_publish(&cr->object, KIND_CR, ia);
	if (cr->made_ep && !cr->ep) {
		cr_destroy(&cr->object);
		return NULL;
	}
	if (sp->ep)
		ep_change_state(sp->ep, DAT_EP_STATE_RESERVED, DAT_EP_STATE_PASSIVE_CONNECTION_PENDING);
	if (announce(cr, sp)) {
		sp->spent = sp->ep != NULL;
		ia_count(ia, DCNT_IA_SP_CR);
		return cr;
	}
	if (sp->ep)
		ep_change_state(sp->ep, DAT_EP_STATE_PASSIVE_CONNECTION_PENDING, DAT_EP_STATE_RESERVED);
	ia_report(ia, DAT_ASYNC_ERROR_EVD_OVERFLOW, ia_handle(ia), DAT_EVD_OVERFLOW_ERROR);
	cr_destroy(&cr->object);
	return NULL;
}

static void give_conn(struct cr *cr, struct conn *conn)
{
	cr->conn = conn;
	if (!conn)
		return;
	conn->cr = cr;
	struct status_record record = {.kind = RECORD_REQUEST};
	record_peer(&record, &cr->request, true, conn);
	cr->record = status_add(&object_ia(&cr->object)->status, &record);
}

void conn_requested(struct conn *conn, struct listener *listener, const struct conn_request *request)
{
	struct sp *sp = listener->sp;
	ia_count(object_ia(&sp->object), DCNT_IA_CM_REQ_RX);
	struct cr *cr = welcomes(sp, request) ? deliver(sp, request) : NULL;
	if (cr)
		give_conn(cr, conn);
	else
		conn->transport->ops->release(conn, CAUSE_REFUSED);
}

DAT_RETURN dp_cr_handoff(DAT_CR_HANDLE handle, DAT_CONN_QUAL qualifier)
{
	CALL(call);
	struct cr *cr = call_enter(&call, handle, KIND_CR);
	if (!cr)
		return BAD_HANDLE(_CR);
	struct sp *sp = sp_find(call.ia, qualifier);
	if (!sp || !welcomes(sp, &cr->request))
		return BAD_ARGUMENT(2);
	struct cr *successor = deliver(sp, &cr->request);
	if (!successor)
		return OUT_OF(TEVD);
	give_conn(successor, cr_take_conn(cr));
	cr_destroy(&cr->object);
	return DAT_SUCCESS;
}

DAT_RETURN dp_cr_query(DAT_CR_HANDLE handle, DAT_CR_PARAM_MASK mask, DAT_CR_PARAM *param)
{
	CALL(call);
	struct cr *cr = call_enter(&call, handle, KIND_CR);
	if (!cr)
		return BAD_HANDLE(_CR);
	DAT_RETURN status = check_query(mask, DAT_CR_FIELD_ALL, param);
	if (status == DAT_SUCCESS)
		*param = (DAT_CR_PARAM){
			.remote_ia_address_ptr = &cr->request.address.any,
			.private_data_size = cr->request.private_data.size,
			.private_data = cr->request.private_data.bytes,
			.local_ep_handle = cr->ep,
		};
	return status;
}

DAT_RETURN dp_cr_accept(DAT_CR_HANDLE handle, DAT_EP_HANDLE ep_handle, DAT_COUNT size, DAT_PVOID bytes)
{
	CALL(call);
	struct cr *cr = call_enter(&call, handle, KIND_CR);
	if (!cr)
		return BAD_HANDLE(_CR);
	struct ep *ep = ep_handle ? object_of(call.ia, ep_handle, KIND_EP) : cr->ep;
	if (!ep || (cr->ep && ep != cr->ep) || ep_is_datagram(ep) != cr->request.datagrams)
		return BAD_HANDLE(_EP);
	struct private_data reply = {0};
	int32_t limit = MAX(call.ia->adapter.max_private_data, call.ia->adapter.max_accept_data);
	DAT_RETURN status = private_data_take(&reply, limit, size, bytes, 3);
	if (status != DAT_SUCCESS)
		return status;
	if (cr->request.datagrams)
		ep = path_create(ep);
	if (!ep)
		return OUT_OF(MEMORY);

	struct domain *domain = member_lock(&ep->object.member);
	bool available = cr->ep || ep->state == DAT_EP_STATE_UNCONNECTED;
	if (available)
		connection_accept(ep, cr_take_conn(cr), &cr->request, &reply);
	domain_unlock(domain);
	if (!available)
		return DAT_INVALID_STATE; /* Bare, as programs know it. */
	ia_count(call.ia, DCNT_IA_SP_CR_ACCEPTED);
	cr->ep = NULL; /* It is the program's now. */
	cr_destroy(&cr->object);
	return DAT_SUCCESS;
}

DAT_RETURN dp_cr_reject(DAT_CR_HANDLE handle, DAT_COUNT size, DAT_PVOID bytes)
{
	CALL(call);
	struct cr *cr = call_enter(&call, handle, KIND_CR);
	if (!cr)
		return BAD_HANDLE(_CR);
	struct private_data reply = {0};
	int32_t limit = MAX(call.ia->adapter.max_private_data, call.ia->adapter.max_reject_data);
	DAT_RETURN status = private_data_take(&reply, limit, size, bytes, 2);
	if (status != DAT_SUCCESS)
		return status;
	if (cr->conn)
		cr->conn->transport->ops->reject(cr->conn, &reply);
	cr_withdraw(cr, CAUSE_REJECTED);
	ia_count(call.ia, DCNT_IA_SP_CR_REJECTED);
	cr_destroy(&cr->object);
	return DAT_SUCCESS;
}
