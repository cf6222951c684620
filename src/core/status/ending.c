#include "core/status/ending.h"

#include "base/log.h"
#include "base/log_file.h"

#include <inttypes.h>
#include <stdio.h>
#include <time.h>

static const char *const reason_texts[] = {
	[REASON_DISCONNECTED] = "this program disconnected",
	[REASON_FREED] = "this program freed the endpoint",
	[REASON_REQUEST_FAILED] = "a request failed",
	[REASON_RECEIVE_FAILED] = "a receive failed",
	[REASON_WATERMARK] = "the endpoint passed its hard watermark",
	[REASON_PEER_DISCONNECTED] = "the peer disconnected",
	[REASON_BROKEN] = "it broke",
	[REASON_TRANSFER_REFUSED] = "a transfer of the peer's was refused here",
	[REASON_REJECTED] = "the peer's program rejected it",
	[REASON_REFUSED] = "the peer's library refused it",
	[REASON_NO_LISTENER] = "nothing listens on that qualifier",
	[REASON_UNREACHABLE] = "this adapter has no way to that address",
	[REASON_TIMED_OUT] = "the peer did not answer in time",
};

static const char *const failures[] = {
	[DAT_DTO_ERR_LOCAL_LENGTH] = "its buffer was too short (DAT_DTO_ERR_LOCAL_LENGTH)",
	[DAT_DTO_ERR_LOCAL_EP] = "the endpoint could not do it (DAT_DTO_ERR_LOCAL_EP)",
	[DAT_DTO_ERR_LOCAL_PROTECTION] =
		"its own key, range or rights were wrong (DAT_DTO_ERR_LOCAL_PROTECTION)",
	[DAT_DTO_ERR_BAD_RESPONSE] = "the peer's answer was wrong (DAT_DTO_ERR_BAD_RESPONSE)",
	[DAT_DTO_ERR_REMOTE_ACCESS] = "the peer refused its key, range or rights (DAT_DTO_ERR_REMOTE_ACCESS)",
	[DAT_DTO_ERR_REMOTE_RESPONDER] = "the peer could not take it (DAT_DTO_ERR_REMOTE_RESPONDER)",
	[DAT_DTO_ERR_TRANSPORT] = "the peer did not answer (DAT_DTO_ERR_TRANSPORT)",
	[DAT_DTO_ERR_RECEIVER_NOT_READY] = "the peer posted no receive (DAT_DTO_ERR_RECEIVER_NOT_READY)",
	[DAT_DTO_ERR_PARTIAL_PACKET] = "only a part arrived (DAT_DTO_ERR_PARTIAL_PACKET)",
	[DAT_RMR_OPERATION_FAILED] = "its window could not be bound (DAT_RMR_OPERATION_FAILED)",
	[DAT_DTO_ERR_LOCAL_MM_ERROR] = "its window could not be closed (DAT_DTO_ERR_LOCAL_MM_ERROR)",
};

static const char *detail_of(enum ending_reason reason, DAT_DTO_COMPLETION_STATUS dto_status,
                             const char *detail)
{
	if (dto_status < sizeof failures / sizeof *failures && failures[dto_status])
		return failures[dto_status];
	if (*detail)
		return detail;
	return reason == REASON_BROKEN    ? "the peer died, a transfer failed there, or the path was lost"
	       : reason == REASON_REFUSED ? "its queue of requests may be full"
	                                  : "";
}

static void keep(const struct status_record *ending)
{
	char who[IDENTITY_TEXT_SIZE], address[INET6_ADDRSTRLEN];
	bool known = *identity_format(&ending->identity, who);
	bool open =
		ending->state == DAT_EP_STATE_CONNECTED || ending->state == DAT_EP_STATE_DISCONNECT_PENDING;
	log_keep("%s with %s%s%s on %s qualifier %" PRIu64 "%s%.*s ended: %s",
	         open ? "the connection" : "an attempt", who, known ? " at " : "",
	         address_format(&ending->address, address) ?: "a peer", ending->passive ? "our" : "its",
	         ending->qualifier, *ending->transport ? " by " : "", (int)sizeof ending->transport,
	         ending->transport, ending->end_text);
}

void status_tell_ending(struct status *status, const struct status_record *endpoint,
                        enum ending_reason reason, DAT_DTO_COMPLETION_STATUS dto_status, const char *detail)
{
	struct status_record ending = *endpoint;
	atomic_init(&ending.kind, RECORD_ENDING);
	ending.reason = (uint8_t)reason;
	ending.end_time = time(NULL);
	detail = detail_of(reason, dto_status, detail);
	(void)snprintf(ending.end_text, sizeof ending.end_text, "%s%s%s", reason_texts[reason],
	               *detail ? ": " : "", detail);
	status_add_ending(status, &ending);
	if (log_file_is_wanted())
		keep(&ending);
}
