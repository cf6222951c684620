#include "core/object/errors.h"

#include <errno.h>

DAT_RETURN status_of_errno(int error)
{
	switch (error) {
	case 0:
		return DAT_SUCCESS;
	case EADDRINUSE:
		return DAT_ERROR(DAT_CONN_QUAL_IN_USE, DAT_NO_SUBTYPE);
	case EACCES:
		return DAT_ERROR(DAT_CONN_QUAL_UNAVAILABLE, DAT_NO_SUBTYPE);
	case EINVAL:
		return DAT_ERROR(DAT_INVALID_PARAMETER, DAT_NO_SUBTYPE);
	case EAFNOSUPPORT:
		return DAT_ERROR(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED);
	case EADDRNOTAVAIL:
	case ENODEV:
		return DAT_ERROR(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNREACHABLE);
	case EOPNOTSUPP:
		return NOT_SUPPORTED;
	case ENOMEM:
		return OUT_OF(MEMORY);
	default:
		return OUT_OF(DEVICE);
	}
}
