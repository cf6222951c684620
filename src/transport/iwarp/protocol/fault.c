#include "transport/iwarp/protocol/fault.h"

const char *fault_text(enum fault fault)
{
	switch (fault) {
	case FAULT_NONE:
	case FAULT_LOCAL:
		return "a local failure";
	case FAULT_SOURCE_KEY:
	case FAULT_SINK_KEY:
		return "an unknown memory key";
	case FAULT_SOURCE_RANGE:
	case FAULT_SINK_RANGE:
		return "an access outside its region";
	case FAULT_SOURCE_ZONE:
	case FAULT_SINK_ZONE:
		return "a memory key of another protection zone";
	case FAULT_NO_RIGHT:
		return "an access that the region or its mapping does not allow";
	case FAULT_CANNOT_INVALIDATE:
		return "a key that cannot be invalidated";
	case FAULT_RDMAP_VERSION:
	case FAULT_TAGGED_VERSION:
	case FAULT_UNTAGGED_VERSION:
		return "an unknown protocol version";
	case FAULT_OPCODE:
		return "an unexpected operation";
	case FAULT_MALFORMED:
		return "a malformed or surplus message";
	case FAULT_BAD_RECEIVE:
		return "an unusable receive buffer";
	case FAULT_QUEUE:
		return "a wrong queue number";
	case FAULT_NO_RECEIVE:
		return "a send for which no receive was posted";
	case FAULT_SEQUENCE:
		return "a wrong sequence number";
	case FAULT_OFFSET:
		return "a wrong message offset";
	case FAULT_TOO_LONG:
		return "a send too long for its receive";
	case FAULT_CRC:
		return "a wrong CRC";
	case FAULT_TOO_MANY_READS:
		return "a demand for too many reads at once";
	case FAULT_NO_RTR:
		return "no common ready-to-receive message";
	}
	static const char *const layers[] = {"an error in RDMAP", "an error in DDP", "an error in MPA"};
	return fault >> 12 < sizeof layers / sizeof *layers ? layers[fault >> 12] : "an error";
}
