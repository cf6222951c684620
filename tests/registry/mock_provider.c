/*
 * A provider that only opens, closes and answers a few questions. Its parameters select a fault: "silent"
 * adds no table, and "absent" fails each open. With any parameters, it prints what the registry does to it.
 */
#include "base/status.h"
#include "registry/handles.h"

#include <dat2/dat_ib_extensions.h>
#include <dat2/dat_registry.h>
#include <stdlib.h>
#include <string.h>

void dat_provider_init(const DAT_PROVIDER_INFO *info, const char *parameters);
void dat_provider_fini(const DAT_PROVIDER_INFO *info);

struct ia {
	DAT_PROVIDER *table;
};

static DAT_PROVIDER table;
static bool initialised, absent, talkative;

/* NOLINTNEXTLINE(readability-non-const-parameter): the type is DAT's. */
static DAT_RETURN open_ia(DAT_NAME_PTR name, DAT_COUNT length, DAT_EVD_HANDLE *evd, DAT_IA_HANDLE *handle)
{
	(void)evd;
	if (length < 1)
		return DAT_ERROR(DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
	if (!initialised)
		abort();
	if (talkative)
		printf("open %s\n", name);
	struct ia *ia = absent ? NULL : malloc(sizeof *ia);
	if (!ia)
		return DAT_ERROR(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_DEVICE);
	ia->table = &table;
	*handle = ia;
	return DAT_SUCCESS;
}

/* Acts as if objects remained, so only an abrupt close works. */
static DAT_RETURN close_ia(DAT_IA_HANDLE ia, DAT_CLOSE_FLAGS flags)
{
	DAT_IA_HANDLE number;
	if (!initialised || dats_get_ia_handle(ia, &number) != DAT_SUCCESS)
		abort();
	if (flags == DAT_CLOSE_GRACEFUL_FLAG)
		return DAT_ERROR(DAT_INVALID_STATE, DAT_INVALID_STATE_IA_IN_USE);
	free(ia);
	return DAT_SUCCESS;
}

/* Answers with the IA's number, as a provider's queries do. */
static DAT_RETURN get_context(DAT_HANDLE ia, DAT_CONTEXT *context)
{
	return dats_get_ia_handle(ia, &context->as_ptr);
}

static DAT_RETURN extend(DAT_HANDLE handle, DAT_EXTENDED_OP op, va_list arguments)
{
	if (op == DAT_IB_OPEN_QUERY_OP)
		return open_ia(handle, 1, NULL, va_arg(arguments, DAT_HANDLE *));
	if (op == DAT_IB_CLOSE_QUERY_OP)
		return close_ia(handle, DAT_CLOSE_ABRUPT_FLAG);
	return DAT_HANDLE_TO_PROVIDER(handle) == &table ? va_arg(arguments, DAT_RETURN) : DAT_INTERNAL_ERROR;
}

static DAT_PROVIDER table = {
	.ia_open_func = open_ia,
	.ia_close_func = close_ia,
	.get_consumer_context_func = get_context,
	.handle_extendedop_func = extend,
};

void dat_provider_init(const DAT_PROVIDER_INFO *info, const char *parameters)
{
	absent = strcmp(parameters, "absent") == 0;
	talkative = *parameters;
	if (talkative)
		printf("init %s [%s]\n", info->ia_name, parameters);
	if (strcmp(parameters, "silent") == 0)
		return;
	if (initialised || dat_registry_add_provider(&table, info) != DAT_SUCCESS)
		abort();
	initialised = true;
}

void dat_provider_fini(const DAT_PROVIDER_INFO *info)
{
	if (talkative)
		printf("fini %s\n", info->ia_name);
	if (!initialised || dat_registry_remove_provider(&table, info) != DAT_SUCCESS)
		abort();
	initialised = false;
}
