#include "base/names.h"

#include <dat2/dat_ib_extensions.h>

struct name {
	unsigned value;
	const char *text;
};

#define NAME(constant)                                                                                       \
	{                                                                                                    \
		constant, #constant                                                                          \
	}

static const struct name events[] = {
	NAME(DAT_DTO_COMPLETION_EVENT),
	NAME(DAT_RMR_BIND_COMPLETION_EVENT),
	NAME(DAT_CONNECTION_REQUEST_EVENT),
	NAME(DAT_CONNECTION_EVENT_ESTABLISHED),
	NAME(DAT_CONNECTION_EVENT_PEER_REJECTED),
	NAME(DAT_CONNECTION_EVENT_NON_PEER_REJECTED),
	NAME(DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR),
	NAME(DAT_CONNECTION_EVENT_DISCONNECTED),
	NAME(DAT_CONNECTION_EVENT_BROKEN),
	NAME(DAT_CONNECTION_EVENT_TIMED_OUT),
	NAME(DAT_CONNECTION_EVENT_UNREACHABLE),
	NAME(DAT_ASYNC_ERROR_EVD_OVERFLOW),
	NAME(DAT_ASYNC_ERROR_IA_CATASTROPHIC),
	NAME(DAT_ASYNC_ERROR_EP_BROKEN),
	NAME(DAT_ASYNC_ERROR_TIMED_OUT),
	NAME(DAT_ASYNC_ERROR_PROVIDER_INTERNAL_ERROR),
	NAME(DAT_HA_DOWN_TO_1),
	NAME(DAT_HA_UP_TO_MULTI_PATH),
	NAME(DAT_SOFTWARE_EVENT),
	NAME(DAT_EXTENSION_EVENT),
	NAME(DAT_IB_DTO_EVENT),
	NAME(DAT_IB_UD_CONNECTION_REQUEST_EVENT),
	NAME(DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED),
	NAME(DAT_IB_UD_CONNECTION_REJECT_EVENT),
	NAME(DAT_IB_UD_CONNECTION_ERROR_EVENT),
	NAME(DAT_IB_COLLECTIVE_EVENT),
	{0},
};

static const struct name statuses[] = {
	NAME(DAT_DTO_SUCCESS),
	NAME(DAT_DTO_ERR_FLUSHED),
	NAME(DAT_DTO_ERR_LOCAL_LENGTH),
	NAME(DAT_DTO_ERR_LOCAL_EP),
	NAME(DAT_DTO_ERR_LOCAL_PROTECTION),
	NAME(DAT_DTO_ERR_BAD_RESPONSE),
	NAME(DAT_DTO_ERR_REMOTE_ACCESS),
	NAME(DAT_DTO_ERR_REMOTE_RESPONDER),
	NAME(DAT_DTO_ERR_TRANSPORT),
	NAME(DAT_DTO_ERR_RECEIVER_NOT_READY),
	NAME(DAT_DTO_ERR_PARTIAL_PACKET),
	NAME(DAT_RMR_OPERATION_FAILED),
	NAME(DAT_DTO_ERR_LOCAL_MM_ERROR),
	{0},
};

static const char *find(const struct name *names, unsigned value, const char *otherwise)
{
	while (names->text && names->value != value)
		names++;
	return names->text ? names->text : otherwise;
}

const char *name_of_event(unsigned event_number)
{
	return find(events, event_number, "an unknown event");
}

const char *name_of_dto_status(unsigned status)
{
	return find(statuses, status, "an unknown status");
}
