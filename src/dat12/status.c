/* Return codes. 2.0 put two new subtypes among the old ones, and changed the value of one type. */
#include "dat12/dat1.h"

FROM_LIBDAT2(dat_strerror)

#define DAT1_NOT_IMPLEMENTED 0xFFFF0000

DAT_RETURN renumber_status(DAT_RETURN status)
{
	if (DAT_GET_TYPE(status) == DAT_NOT_IMPLEMENTED)
		return DAT1_NOT_IMPLEMENTED;
	DAT_UINT32 subtype = DAT_GET_SUBTYPE(status);
	return status - (subtype > DAT_INVALID_HANDLE_CSP) - (subtype > DAT_INVALID_STATE_SRQ_SHUTDOWN);
}

DAT1(dat_strerror, DAT_RETURN status, const char **type_name, const char **subtype_name)
{
	DAT_UINT32 subtype = DAT_GET_SUBTYPE(status);
	subtype += subtype >= DAT_INVALID_HANDLE_CSP;
	subtype += subtype >= DAT_INVALID_STATE_SRQ_SHUTDOWN;
	if (subtype > DAT_SUBTYPE_MASK)
		subtype = DAT_SUBTYPE_MASK;
	return v2_dat_strerror(DAT_GET_TYPE(status) | subtype, type_name, subtype_name);
}
