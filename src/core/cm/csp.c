/* DAT's socket-like way to connect: an address's port is the qualifier. */
#include "core/cm/connect.h"
#include "core/cm/sp.h"
#include "core/object/call.h"
#include "net/contact.h"

static bool is_supported(const DAT_COMM *comm)
{
	return (comm->domain == AF_INET || comm->domain == AF_INET6) &&
	       (comm->type == SOCK_STREAM || comm->type == SOCK_SEQPACKET) &&
	       (comm->protocol == 0 || comm->protocol == IPPROTO_TCP);
}

static DAT_RETURN check_own(const struct ia *ia, const union address *address)
{
	union address any = {.any.sa_family = address->any.sa_family};
	bool own = address_equal(address, &any) || address_equal(address, &ia->adapter.address);
	int error = own ? 0 : address_is_local(address, &own);
	return own || error ? status_of_errno(error)
	                    : DAT_ERROR(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNREACHABLE);
}

DAT_RETURN dp_csp_create(DAT_IA_HANDLE ia, DAT_COMM *comm, DAT_IA_ADDRESS_PTR given, DAT_EVD_HANDLE evd,
                         DAT_CSP_HANDLE *handle)
{
	CALL(call);
	if (!call_enter(&call, ia, KIND_IA))
		return BAD_HANDLE(_IA);
	if (!comm)
		return BAD_ARGUMENT(2);
	if (!given)
		return BAD_ARGUMENT(3);
	if (!handle)
		return BAD_ARGUMENT(5);
	if (!call.ia->adapter.ip_addresses)
		return NOT_SUPPORTED;
	if (!is_supported(comm))
		return DAT_ERROR(DAT_COMM_NOT_SUPPORTED, DAT_NO_SUBTYPE);
	union address address;
	if (given->sa_family != comm->domain || !address_copy(&address, given))
		return DAT_ERROR(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_MALFORMED);
	DAT_RETURN status = check_own(ia, &address);
	if (status != DAT_SUCCESS)
		return status;

	DAT_CONN_QUAL qualifier = ntohs(*address_port(&address));
	struct sp *sp = NULL;
	status = sp_create(ia, KIND_CSP, qualifier ? &qualifier : NULL, evd, &sp);
	if (!sp)
		return DAT_GET_TYPE(status) == DAT_CONN_QUAL_IN_USE ? DAT_ERROR(DAT_PORT_IN_USE, 0) : status;
	*address_port(&address) = htons((in_port_t)sp->qualifier);
	sp->comm = *comm;
	sp->address = address;
	*handle = sp;
	return DAT_SUCCESS;
}

DAT_RETURN dp_csp_query(DAT_CSP_HANDLE handle, DAT_CSP_PARAM_MASK mask, DAT_CSP_PARAM *param)
{
	CALL(call);
	struct sp *sp = call_enter(&call, handle, KIND_CSP);
	if (!sp)
		return BAD_HANDLE(_CSP);
	DAT_RETURN status = check_query(mask, DAT_CSP_FIELD_ALL, param);
	if (status == DAT_SUCCESS)
		*param = (DAT_CSP_PARAM){ia_handle(call.ia), &sp->comm, &sp->address.any, sp->evd};
	return status;
}

DAT_RETURN dp_ep_common_connect(DAT_EP_HANDLE handle, DAT_IA_ADDRESS_PTR given, DAT_TIMEOUT timeout,
                                DAT_COUNT size, DAT_PVOID bytes)
{
	const struct ep *ep = object_lock(handle, KIND_EP);
	if (!ep)
		return BAD_HANDLE(_EP);
	bool supported = ep->ia->adapter.ip_addresses;
	object_unlock(handle);
	if (!supported)
		return NOT_SUPPORTED;
	union address address;
	DAT_CONN_QUAL qualifier = given && address_copy(&address, given) ? ntohs(*address_port(&address)) : 1;
	if (!qualifier)
		return DAT_ERROR(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_MALFORMED);
	return connect_with_implied_qualifier(handle, given, qualifier, timeout, size, bytes,
	                                      DAT_QOS_BEST_EFFORT);
}
