/* Events, and the notification objects that announce them. */
#include "dat12/dat1.h"

#include <dat2/dat_ib_extensions.h>
#include <string.h>

FROM_LIBDAT2(dat_evd_dequeue)
FROM_LIBDAT2(dat_evd_wait)
FROM_LIBDAT2(dat_evd_post_se)
FROM_LIBDAT2(dat_cno_query)

static inline void event_down(struct dat1_event *to, const DAT_EVENT *from)
{
	to->evd_handle = from->evd_handle;
	/* A peer with 2.0 can use up a receive by a write with immediate data. */
	if (from->event_number == DAT_DTO_COMPLETION_EVENT ||
	    (unsigned)from->event_number == DAT_IB_DTO_EVENT) {
		const DAT_DTO_COMPLETION_EVENT_DATA *done = &from->event_data.dto_completion_event_data;
		to->event_number = DAT_DTO_COMPLETION_EVENT;
		to->event_data.dto_completion_event_data = (struct dat1_dto_completion_event_data){
			done->ep_handle, done->user_cookie,
			done->status == DAT_DTO_ERR_LOCAL_MM_ERROR ? DAT_DTO_ERR_LOCAL_PROTECTION
								   : done->status,
			done->transfered_length};
	} else { /* The others have at most gained a member at the end. */
		to->event_number = from->event_number;
		memcpy(&to->event_data, &from->event_data, sizeof to->event_data);
	}
}

DAT1(dat_evd_dequeue, DAT_EVD_HANDLE evd, struct dat1_event *event)
{
	DAT_EVENT taken;
	DAT_RETURN status = v2_dat_evd_dequeue(evd, event ? &taken : NULL);
	if (status == DAT_SUCCESS && event)
		event_down(event, &taken);
	return status_down(status);
}

DAT1(dat_evd_wait, DAT_EVD_HANDLE evd, DAT_TIMEOUT timeout, DAT_COUNT threshold, struct dat1_event *event,
     DAT_COUNT *remaining)
{
	DAT_EVENT taken;
	DAT_RETURN status = v2_dat_evd_wait(evd, timeout, threshold, event ? &taken : NULL, remaining);
	if (status == DAT_SUCCESS && event)
		event_down(event, &taken);
	return status_down(status);
}

DAT1(dat_evd_post_se, DAT_EVD_HANDLE evd, const struct dat1_event *event)
{
	DAT_EVENT posted = {0};
	if (event) {
		posted.event_number = event->event_number;
		posted.event_data.software_event_data = event->event_data.software_event_data;
	}
	return status_down(v2_dat_evd_post_se(evd, event ? &posted : NULL));
}

DAT1(dat_cno_query, DAT_CNO_HANDLE cno, unsigned mask, struct dat1_cno_param *param)
{
	DAT_CNO_PARAM answer = {0};
	DAT_RETURN status = v2_dat_cno_query(cno, (DAT_CNO_PARAM_MASK)mask_up(mask, 0x3, DAT_CNO_FIELD_ALL),
	                                     param ? &answer : NULL);
	if (status == DAT_SUCCESS && param)
		*param = (struct dat1_cno_param){answer.ia_handle, answer.proxy_type == DAT_PROXY_TYPE_AGENT
		                                                           ? answer.proxy.agent
		                                                           : DAT_OS_WAIT_PROXY_AGENT_NULL};
	return status_down(status);
}
