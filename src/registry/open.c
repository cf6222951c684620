/* The calls that load and unload providers: open and close, and their counterparts among the extensions. */
#include "base/log.h"
#include "base/settings.h"
#include "base/status.h"
#include "base/sync/cancel.h"
#include "registry/handles.h"
#include "registry/loader.h"

#include <string.h>

/* A provider may open another adapter to run on. DAPPLE_IA would send that open back to itself. */
static _Thread_local unsigned opens_under_way;

/* Loads the adapter and reserves a number. `wanted` lacks only its name. */
static DAT_RETURN begin_open(const char *name, DAT_PROVIDER_INFO wanted, struct open_ia *ia)
{
	const char *forced = opens_under_way ? NULL : setting_text(SETTING_IA);
	if (!memccpy(wanted.ia_name, forced ? forced : name, '\0', sizeof wanted.ia_name)) {
		if (forced)
			log_error("DAPPLE_IA is too long: an adapter's name has at most 255 bytes");
		return DAT_ERROR(DAT_INVALID_PARAMETER, DAT_INVALID_ARG1);
	}
	log_debug("opening %s%s", wanted.ia_name, forced ? ", as DAPPLE_IA says" : "");

	DAT_RETURN status = adapter_acquire(&wanted, &ia->adapter);
	if (status != DAT_SUCCESS)
		return status;
	ia->number = handle_reserve(ia->adapter);
	if (ia->number)
		return DAT_SUCCESS;
	adapter_release(ia->adapter);
	return DAT_ERROR(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY);
}

/* Records what the provider's open or close has left. */
static void settle(const struct open_ia *ia, bool is_open)
{
	if (is_open) {
		handle_publish(ia->number, ia->object);
	} else {
		handle_free(ia->number);
		adapter_release(ia->adapter);
	}
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the type is DAT's. */
DAT_RETURN dat_ia_openv(DAT_NAME_PTR name, DAT_COUNT async_evd_length, DAT_EVD_HANDLE *async_evd,
                        DAT_IA_HANDLE *ia, DAT_UINT32 version_major, DAT_UINT32 version_minor,
                        DAT_BOOLEAN thread_safe)
{
	if (!name || !ia)
		return DAT_ERROR(DAT_INVALID_PARAMETER, name ? DAT_INVALID_ARG4 : DAT_INVALID_ARG1);

	struct cancellation cancellation = cancellation_forbid();
	struct open_ia opened = {0};
	DAT_RETURN status =
		begin_open(name, (DAT_PROVIDER_INFO){"", version_major, version_minor, thread_safe}, &opened);
	if (status == DAT_SUCCESS) {
		opens_under_way++;
		status = opened.adapter->table->ia_open_func(opened.adapter->info.ia_name, async_evd_length,
		                                             async_evd, &opened.object);
		opens_under_way--;
		settle(&opened, status == DAT_SUCCESS);
	}
	if (status == DAT_SUCCESS)
		*ia = opened.number;
	cancellation_restore(cancellation);
	return status;
}

DAT_RETURN dat_ia_close(DAT_IA_HANDLE ia, DAT_CLOSE_FLAGS flags)
{
	struct cancellation cancellation = cancellation_forbid();
	struct open_ia closed;
	DAT_RETURN status = DAT_ERROR(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_IA);
	if (handle_claim(ia, &closed)) {
		status = DAT_HANDLE_TO_PROVIDER(closed.object)->ia_close_func(closed.object, flags);
		settle(&closed, status != DAT_SUCCESS);
	}
	cancellation_restore(cancellation);
	return status;
}

static DAT_RETURN extend(const DAT_PROVIDER *table, DAT_HANDLE handle, DAT_EXTENDED_OP op, va_list arguments)
{
	return table->handle_extendedop_func ? table->handle_extendedop_func(handle, op, arguments)
	                                     : DAT_NOT_IMPLEMENTED;
}

/* The provider gets the name as its handle, and the arguments after it. The program gets an address. */
static DAT_RETURN open_query(const char *name, va_list arguments)
{
	va_list ahead;
	va_copy(ahead, arguments);
	DAT_HANDLE *query = va_arg(ahead, DAT_HANDLE *);
	va_end(ahead);
	if (!name || !query)
		return DAT_ERROR(DAT_INVALID_PARAMETER, name ? DAT_INVALID_ARG2 : DAT_INVALID_ARG1);

	struct cancellation cancellation = cancellation_forbid();
	struct open_ia opened = {0};
	DAT_RETURN status = begin_open(
		name, (DAT_PROVIDER_INFO){"", DAT_VERSION_MAJOR, DAT_VERSION_MINOR, DAT_THREADSAFE}, &opened);
	if (status == DAT_SUCCESS) {
		opens_under_way++;
		status = extend(opened.adapter->table, opened.adapter->info.ia_name, DAT_OPEN_EXTENSION_BASE,
		                arguments);
		opens_under_way--;
		if (status == DAT_SUCCESS)
			opened.object = *query;
		settle(&opened, status == DAT_SUCCESS);
	}
	cancellation_restore(cancellation);
	return status;
}

static DAT_RETURN close_query(DAT_HANDLE query, va_list arguments)
{
	struct cancellation cancellation = cancellation_forbid();
	struct open_ia closed;
	DAT_RETURN status = DAT_ERROR(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE1);
	if (handle_claim(query, &closed)) {
		status = extend(closed.adapter->table, closed.object, DAT_CLOSE_EXTENSION_BASE, arguments);
		settle(&closed, status != DAT_SUCCESS);
	}
	cancellation_restore(cancellation);
	return status;
}

DAT_RETURN dat_extension_op(DAT_HANDLE handle, DAT_EXTENDED_OP op, ...)
{
	va_list arguments;
	va_start(arguments, op);
	DAT_RETURN status = DAT_ERROR(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE1);
	if (op == DAT_OPEN_EXTENSION_BASE) {
		const char *name = va_arg(arguments, const char *);
		status = open_query(name, arguments);
	} else if (op == DAT_CLOSE_EXTENSION_BASE) {
		status = close_query(handle, arguments);
	} else {
		void *object = handle_any_object(handle);
		if (object)
			status = extend(DAT_HANDLE_TO_PROVIDER(object), object, op, arguments);
	}
	va_end(arguments);
	return status;
}
