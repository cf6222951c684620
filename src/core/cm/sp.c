#include "core/cm/sp.h"
#include "base/mem/pool.h"
#include "base/os/fd.h"
#include "core/object/call.h"

#include <errno.h>

enum { FIRST_FREE_QUALIFIER = 1024, LAST_FREE_QUALIFIER = 65535 }; /* So that it fits where a port does. */
enum { SUGGESTIONS = 1000 };

static struct pool sps = {.size = sizeof(struct sp), .kept = sizeof(struct object)};

static void stop_listening(struct sp *sp)
{
	for (size_t i = 0; i < MAX_TRANSPORTS && sp->listeners[i]; i++) {
		sp->listeners[i]->transport->ops->unlisten(sp->listeners[i]);
		sp->listeners[i] = NULL;
	}
}

/* On every transport or on none, but for one that a sandbox forbids and that has another behind it. */
static int listen_on(struct ia *ia, struct sp *sp, uint64_t qualifier)
{
	for (size_t i = 0, made = 0; i < ia->transport_count; i++) {
		struct transport *transport = ia->transports[i];
		struct listener *listener;
		int error = transport->ops->listen(transport, qualifier, &listener);
		if (error && error != EADDRINUSE && !is_shortage(error) && i + 1 < ia->transport_count)
			continue;
		if (error) {
			stop_listening(sp);
			return error;
		}
		*listener = (struct listener){.transport = transport, .sp = sp};
		sp->listeners[made++] = listener;
	}
	sp->qualifier = qualifier;
	return 0;
}

/* With no suggestion it goes on from the last one, so that a late request for that reaches no stranger. */
static int listen_on_any(struct ia *ia, struct sp *sp)
{
	const uint64_t count = LAST_FREE_QUALIFIER - FIRST_FREE_QUALIFIER + 1;
	struct transport *farthest = ia->transports[ia->transport_count - 1];
	for (uint64_t tries = 0; tries < SUGGESTIONS + count; tries++) {
		bool asks = farthest->ops->suggest_qualifier && tries < SUGGESTIONS;
		uint64_t suggested = asks ? farthest->ops->suggest_qualifier(farthest) : 0;
		int error =
			listen_on(ia, sp, suggested ?: FIRST_FREE_QUALIFIER + ia->next_qualifier++ % count);
		if (error != EADDRINUSE)
			return error;
	}
	return EACCES;
}

struct sp *sp_find(struct ia *ia, uint64_t qualifier)
{
	static const enum kind kinds[] = {KIND_PSP, KIND_RSP, KIND_CSP};
	for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
		list_for_each (node, &ia->objects[kinds[i]]) {
			struct sp *sp = container_of(node, struct sp, object.node);
			if (sp->qualifier == qualifier)
				return sp;
		}
	}
	return NULL;
}

DAT_RETURN sp_create(struct ia *ia, enum kind kind, const DAT_CONN_QUAL *qualifier, DAT_EVD_HANDLE handle,
                     struct sp **made)
{
	struct evd_ref evd = evd_find(object_of(ia, handle, KIND_EVD), DAT_EVD_CR_FLAG);
	if (!evd.evd)
		return BAD_HANDLE(_EVD_CR);
	struct sp *sp = ia_has_room(ia, kind) ? pool_get(&sps) : NULL;
	if (!sp)
		return OUT_OF(MEMORY);
	evd_count_users(evd, +1); /* First, as starting and listening may let go of the lock. */
	int error = loop_start(&ia->loop);
	if (!error)
		error = qualifier ? listen_on(ia, sp, *qualifier) : listen_on_any(ia, sp);
	if (error) {
		evd_count_users(evd, -1);
		pool_put(&sps, sp);
		return status_of_errno(error);
	}
	sp->evd = evd.evd;
	object_publish(&sp->object, kind, ia);
	sp->record =
		status_add(&ia->status, &(struct status_record){RECORD_LISTENER, .qualifier = sp->qualifier});
	ia_count(ia, DCNT_IA_CM_LISTEN);
	ia_count(ia, kind == KIND_RSP ? DCNT_IA_RSP_CREATE
	             : qualifier      ? DCNT_IA_PSP_CREATE
	                              : DCNT_IA_PSP_CREATE_ANY);
	*made = sp;
	return DAT_SUCCESS;
}

static DAT_RETURN create_public(DAT_IA_HANDLE ia, bool any, DAT_CONN_QUAL *qualifier, DAT_EVD_HANDLE evd,
                                DAT_PSP_FLAGS flags, DAT_PSP_HANDLE *handle)
{
	CALL(call);
	if (!call_enter(&call, ia, KIND_IA))
		return BAD_HANDLE(_IA);
	if (!qualifier)
		return BAD_ARGUMENT(2);
	if (flags != DAT_PSP_CONSUMER_FLAG && flags != DAT_PSP_PROVIDER_FLAG)
		return BAD_ARGUMENT(4);
	if (!handle)
		return BAD_ARGUMENT(5);
	struct sp *sp = NULL;
	DAT_RETURN status = sp_create(ia, KIND_PSP, any ? NULL : qualifier, evd, &sp);
	if (sp) {
		sp->flags = flags;
		*qualifier = sp->qualifier;
		*handle = sp;
	}
	return status;
}

DAT_RETURN dp_psp_create(DAT_IA_HANDLE ia, DAT_CONN_QUAL qualifier, DAT_EVD_HANDLE evd, DAT_PSP_FLAGS flags,
                         DAT_PSP_HANDLE *handle)
{
	return create_public(ia, false, &qualifier, evd, flags, handle);
}

DAT_RETURN dp_psp_create_any(DAT_IA_HANDLE ia, DAT_CONN_QUAL *qualifier, DAT_EVD_HANDLE evd,
                             DAT_PSP_FLAGS flags, DAT_PSP_HANDLE *handle)
{
	return create_public(ia, true, qualifier, evd, flags, handle);
}

DAT_RETURN dp_rsp_create(DAT_IA_HANDLE ia, DAT_CONN_QUAL qualifier, DAT_EP_HANDLE ep_handle,
                         DAT_EVD_HANDLE evd, DAT_RSP_HANDLE *handle)
{
	CALL(call);
	if (!call_enter(&call, ia, KIND_IA))
		return BAD_HANDLE(_IA);
	struct ep *ep = object_of(ia, ep_handle, KIND_EP);
	if (!ep || ep_is_datagram(ep))
		return BAD_HANDLE(_EP);
	if (!handle)
		return BAD_ARGUMENT(5);
	if (!ep_change_state(ep, DAT_EP_STATE_UNCONNECTED, DAT_EP_STATE_RESERVED))
		return BAD_STATE(EP_NOTREADY);
	struct sp *sp = NULL;
	DAT_RETURN status = sp_create(ia, KIND_RSP, &qualifier, evd, &sp);
	if (sp) {
		sp->ep = ep;
		*handle = sp;
	} else {
		ep_change_state(ep, DAT_EP_STATE_RESERVED, DAT_EP_STATE_UNCONNECTED);
	}
	return status;
}

DAT_RETURN dp_psp_query(DAT_PSP_HANDLE handle, DAT_PSP_PARAM_MASK mask, DAT_PSP_PARAM *param)
{
	CALL(call);
	const struct sp *sp = call_enter(&call, handle, KIND_PSP);
	if (!sp)
		return BAD_HANDLE(_PSP);
	DAT_RETURN status = check_query(mask, DAT_PSP_FIELD_ALL, param);
	if (status == DAT_SUCCESS)
		*param = (DAT_PSP_PARAM){ia_handle(call.ia), sp->qualifier, sp->evd, sp->flags};
	return status;
}

DAT_RETURN dp_rsp_query(DAT_RSP_HANDLE handle, DAT_RSP_PARAM_MASK mask, DAT_RSP_PARAM *param)
{
	CALL(call);
	const struct sp *sp = call_enter(&call, handle, KIND_RSP);
	if (!sp)
		return BAD_HANDLE(_RSP);
	DAT_RETURN status = check_query(mask, DAT_RSP_FIELD_ALL, param);
	if (status == DAT_SUCCESS)
		*param = (DAT_RSP_PARAM){ia_handle(call.ia), sp->qualifier, sp->evd, sp->ep};
	return status;
}

void sp_destroy(struct object *object)
{
	struct sp *sp = container_of(object, struct sp, object);
	stop_listening(sp);
	status_remove(sp->record);
	if (sp->ep && !sp->spent)
		ep_change_state(sp->ep, DAT_EP_STATE_RESERVED, DAT_EP_STATE_UNCONNECTED);
	evd_count_users(evd_ref(sp->evd), -1);
	ia_count(object_ia(object), sp->ep ? DCNT_IA_RSP_FREE : DCNT_IA_PSP_FREE);
	object_retire(object);
	pool_put(&sps, sp);
}

static bool free_sp(DAT_HANDLE handle, enum kind kind)
{
	CALL(call);
	struct object *sp = call_enter(&call, handle, kind);
	if (sp)
		sp_destroy(sp);
	return sp;
}

DAT_RETURN dp_psp_free(DAT_PSP_HANDLE handle)
{
	return free_sp(handle, KIND_PSP) ? DAT_SUCCESS : BAD_HANDLE(_PSP);
}

DAT_RETURN dp_rsp_free(DAT_RSP_HANDLE handle)
{
	return free_sp(handle, KIND_RSP) ? DAT_SUCCESS : BAD_HANDLE(_RSP);
}

DAT_RETURN dp_csp_free(DAT_CSP_HANDLE handle)
{
	return free_sp(handle, KIND_CSP) ? DAT_SUCCESS : BAD_HANDLE(_CSP);
}
