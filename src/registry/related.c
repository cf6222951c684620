/* dat_registry_providers_related(): only an open adapter can be asked. */
#include "base/status.h"
#include "registry/handles.h"

#include <dat2/dat_registry.h>

static DAT_RETURN ask(DAT_NAME_PTR name, DAT_NAME_PTR about, DAT_HA_RELATIONSHIP *answer)
{
	DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
	DAT_IA_HANDLE ia;
	DAT_RETURN status = dat_ia_open(name, 1, &async_evd, &ia);
	*answer = DAT_HA_UNKNOWN;
	if (status != DAT_SUCCESS)
		return DAT_GET_TYPE(status) == DAT_PROVIDER_NOT_FOUND ? status : DAT_SUCCESS;
	void *object = handle_object(ia);
	DAT_IA_HA_RELATED_FUNC is_related = DAT_HANDLE_TO_PROVIDER(object)->ia_ha_related_func;
	DAT_BOOLEAN related;
	if (is_related && is_related(object, about, &related) == DAT_SUCCESS)
		*answer = related ? DAT_HA_TRUE : DAT_HA_FALSE;
	return dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG);
}

DAT_RETURN dat_registry_providers_related(DAT_NAME_PTR name, DAT_NAME_PTR other_name,
                                          DAT_HA_RELATIONSHIP *relationship)
{
	if (!name || !other_name)
		return DAT_ERROR(DAT_INVALID_PARAMETER, name ? DAT_INVALID_ARG2 : DAT_INVALID_ARG1);
	if (!relationship)
		return DAT_ERROR(DAT_INVALID_PARAMETER, DAT_INVALID_ARG3);
	DAT_HA_RELATIONSHIP first, second;
	DAT_RETURN status = ask(name, other_name, &first);
	if (status == DAT_SUCCESS)
		status = ask(other_name, name, &second);
	if (status != DAT_SUCCESS)
		return status;
	if (first == DAT_HA_UNKNOWN || second == DAT_HA_UNKNOWN)
		*relationship = first == DAT_HA_UNKNOWN ? second : first;
	else
		*relationship = first == second ? first : DAT_HA_CONFLICTING;
	return DAT_SUCCESS;
}
