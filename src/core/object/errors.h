/* DAT's return codes, in short. */
#pragma once

#include "base/status.h"

#include <dat2/udat.h>

#define BAD_HANDLE(which) DAT_ERROR(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE##which)
#define BAD_ARGUMENT(number) DAT_ERROR(DAT_INVALID_PARAMETER, DAT_INVALID_ARG##number)
#define BAD_STATE(why) DAT_ERROR(DAT_INVALID_STATE, DAT_INVALID_STATE_##why)
#define OUT_OF(resource) DAT_ERROR(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_##resource)
#define NOT_SUPPORTED DAT_ERROR(DAT_MODEL_NOT_SUPPORTED, DAT_NO_SUBTYPE)

DAT_RETURN status_of_errno(int error);
