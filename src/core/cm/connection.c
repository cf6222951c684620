#include "core/cm/connection.h"
#include "base/log.h"
#include "base/names.h"
#include "core/cm/request.h"
#include "core/event/deliver.h"
#include "core/memory/stragglers.h"
#include "core/status/ending.h"
#include "core/transfer/completion.h"
#include "core/transfer/watermark.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

enum { FIRST_RETRY_NS = 500000, LONGEST_RETRY_NS = 32000000, STRAGGLER_CHECK_NS = 1000000 };

static void report(struct ep *ep, DAT_EVENT_NUMBER number, const struct private_data *reply)
{
	log_debug("endpoint %p: %s", (void *)ep, name_of_event(number));
	if (reply)
		ep->reply = *reply;
	DAT_EVENT event = {
		.event_number = number,
		.event_data.connect_event_data =
			{
				.ep_handle = ep->owner,
				.private_data_size = reply ? reply->size : 0,
				.private_data = reply && reply->size ? ep->reply.bytes : NULL,
			},
	};
	if (!ep->translate || ep->translate(ep, &event))
		evd_post(ep->connect_evd, &event);
}

static void forget_explanation(struct ep *ep)
{
	ep->refused_transfer = false;
	*ep->explanation = '\0';
}

static void attach(struct ep *ep, struct conn *conn)
{
	ep->conn = conn;
	conn->ep = ep;
	ep_publish(ep);
	member_join(&conn->source.member, member_domain(&ep->object.member));
}

/* Returns whether the peer has left the endpoint's buffers. */
static bool detach(struct ep *ep, enum cause cause)
{
	timer_stop(&ep->ia->loop, &ep->timer);
	struct conn *conn = ep->conn;
	if (!conn)
		return true;
	source_stop(&conn->source);
	ep_stop_starving(ep);
	conn->transport->ops->release(conn, cause);
	bool vacated = ep->ia->backend->released(conn);
	conn->ep = NULL;
	ep->conn = NULL;
	return vacated;
}

static void announce_end(struct ep *ep, struct ep_ending ending)
{
	ep->released = false;
	report(ep, ending.event, ending.reply);
	ep_set_state(ep, DAT_EP_STATE_DISCONNECTED);
	flush_queues(ep, ending.request_status, ending.receive_status);
	if (ep_is_path(ep))
		timer_start(&ep->ia->loop, &ep->timer, 0);
	else if (ep->srq) /* As a card does, to say that the endpoint will take no more from the SRQ. */
		ia_report(ep->ia, DAT_ASYNC_ERROR_EP_BROKEN, ep, DAT_EP_OTHER_ERROR);
}

/* A flush would tell the program that it has its buffers back. */
static void postpone_end(struct ep *ep, struct ep_ending ending)
{
	ep->released = true;
	ep->ending = ending;
	ep_set_state(ep, DAT_EP_STATE_DISCONNECT_PENDING);
	timer_start(&ep->ia->loop, &ep->timer, now_ns() + STRAGGLER_CHECK_NS);
}

/* The one way out: stop, report once, flush. The domain's lock is enough. */
static void end(struct ep *ep, struct ep_ending ending)
{
	if (ep->conn && ep->ia->backend->settle)
		ep->ia->backend->settle(ep->conn);
	if (detach(ep, ending.cause))
		announce_end(ep, ending);
	else
		postpone_end(ep, ending);
}

void connection_finish_postponed_end(struct ep *ep)
{
	bool held_up = stragglers_remain(ep->ia);
	struct domain *domain = member_lock(&ep->object.member);
	if (ep->released && held_up) {
		postpone_end(ep, ep->ending);
	} else if (ep->released) {
		timer_stop(&ep->ia->loop, &ep->timer);
		announce_end(ep, ep->ending);
	}
	domain_unlock(domain);
}

static DAT_EVENT_NUMBER event_for(DAT_EP_STATE state, enum cause cause)
{
	if (state == DAT_EP_STATE_COMPLETION_PENDING)
		return DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR;
	if (state != DAT_EP_STATE_ACTIVE_CONNECTION_PENDING)
		return cause == CAUSE_DISCONNECTED ? DAT_CONNECTION_EVENT_DISCONNECTED
		                                   : DAT_CONNECTION_EVENT_BROKEN;
	switch (cause) {
	case CAUSE_REJECTED:
		return DAT_CONNECTION_EVENT_PEER_REJECTED;
	case CAUSE_UNREACHABLE:
		return DAT_CONNECTION_EVENT_UNREACHABLE;
	case CAUSE_TIMED_OUT:
		return DAT_CONNECTION_EVENT_TIMED_OUT;
	case CAUSE_DISCONNECTED:
	case CAUSE_BROKEN:
	case CAUSE_REFUSED:
	case CAUSE_NO_LISTENER:
		break;
	}
	return DAT_CONNECTION_EVENT_NON_PEER_REJECTED;
}

void conn_explain(struct conn *conn, const char *cause)
{
	if (conn->ep && !conn->ep->refused_transfer)
		(void)snprintf(conn->ep->explanation, sizeof conn->ep->explanation, "%s", cause);
}

void conn_explain_refusal(struct conn *conn, const char *cause)
{
	conn_explain(conn, cause);
	if (conn->ep)
		conn->ep->refused_transfer = true;
}

/* Tells `dapple status` why, just before the end. */
static void record_ending(struct ep *ep, enum ending_reason reason, DAT_DTO_COMPLETION_STATUS dto_status)
{
	if (reason == REASON_BROKEN && ep->overdrawn && ep->state == DAT_EP_STATE_CONNECTED)
		reason = REASON_WATERMARK;
	if (reason == REASON_BROKEN && ep->refused_transfer)
		reason = REASON_TRANSFER_REFUSED;
	ep_publish(ep);
	status_tell_ending(&ep->ia->status, ep->record, reason, dto_status,
	                   reason >= REASON_BROKEN ? ep->explanation : "");
	forget_explanation(ep);
}

static void end_for(struct ep *ep, enum cause cause, const struct private_data *reply)
{
	static const enum ending_reason reasons[] = {
		[CAUSE_DISCONNECTED] = REASON_PEER_DISCONNECTED,
		[CAUSE_BROKEN] = REASON_BROKEN,
		[CAUSE_REJECTED] = REASON_REJECTED,
		[CAUSE_REFUSED] = REASON_REFUSED,
		[CAUSE_NO_LISTENER] = REASON_NO_LISTENER,
		[CAUSE_UNREACHABLE] = REASON_UNREACHABLE,
		[CAUSE_TIMED_OUT] = REASON_TIMED_OUT,
	};
	record_ending(ep, reasons[cause], DAT_DTO_SUCCESS);
	end(ep, (struct ep_ending){cause, event_for(ep->state, cause), reply, DAT_DTO_ERR_FLUSHED,
	                           DAT_DTO_ERR_FLUSHED});
}

/* By this side's program, which gets the same event in any state. */
static void end_on_purpose(struct ep *ep)
{
	record_ending(ep, REASON_DISCONNECTED, DAT_DTO_SUCCESS);
	end(ep, (struct ep_ending){CAUSE_DISCONNECTED, DAT_CONNECTION_EVENT_DISCONNECTED, NULL,
	                           DAT_DTO_ERR_FLUSHED, DAT_DTO_ERR_FLUSHED});
}

void connection_hang_up(struct ep *ep)
{
	if (ep->conn && ep->ia->backend->stop && !ep->ia->backend->stop(ep->conn))
		ep_set_state(ep, DAT_EP_STATE_DISCONNECT_PENDING);
	else
		end_on_purpose(ep);
}

void conn_hung_up(struct conn *conn)
{
	end_on_purpose(conn->ep);
}

void conn_failed(struct conn *conn, DAT_DTO_COMPLETION_STATUS request_status,
                 DAT_DTO_COMPLETION_STATUS receive_status)
{
	if (request_status > DAT_DTO_ERR_FLUSHED)
		record_ending(conn->ep, REASON_REQUEST_FAILED, request_status);
	else if (receive_status > DAT_DTO_ERR_FLUSHED)
		record_ending(conn->ep, REASON_RECEIVE_FAILED, receive_status);
	else
		record_ending(conn->ep, REASON_BROKEN, DAT_DTO_SUCCESS);
	end(conn->ep, (struct ep_ending){CAUSE_BROKEN, DAT_CONNECTION_EVENT_BROKEN, NULL, request_status,
	                                 receive_status});
}

void conn_ended(struct conn *conn, enum cause cause, const struct private_data *reply)
{
	struct ep *ep = conn->ep;
	if (!ep) {
		if (conn->cr)
			cr_withdraw(conn->cr, cause);
	} else if (cause == CAUSE_NO_LISTENER && ep->state == DAT_EP_STATE_ACTIVE_CONNECTION_PENDING) {
		detach(ep, cause);
		ep->attempt.refused = true;
		timer_start(&ep->ia->loop, &ep->timer, 0);
	} else {
		end_for(ep, cause, reply);
	}
}

void conn_established(struct conn *conn, const struct private_data *reply)
{
	struct ep *ep = conn->ep;
	timer_stop(&ep->ia->loop, &ep->timer);
	ia_count(ep->ia, ep->passive ? DCNT_IA_CM_PASSIVE_EST : DCNT_IA_CM_ACTIVE_EST);
	ep_publish(ep); /* Whoever has seen the event finds the peer in the status. */
	report(ep, DAT_CONNECTION_EVENT_ESTABLISHED, reply);
	ep_set_state(ep, DAT_EP_STATE_CONNECTED);
	ep->overdrawn = false;
	ep->record->mapped = (struct accesses){0};
	forget_explanation(ep);
	ep_may_hold(ep, ep->inbox.queue.count);
	if (conn->source.ops)
		source_start(&conn->source);
}

void conn_init(struct conn *conn, struct transport *transport, const struct source_ops *ops)
{
	*conn = (struct conn){.transport = transport, .socket = -1};
	source_init(&conn->source, ops);
}

void conn_destroy(struct conn *conn)
{
	/* The thread that released it may not have left it yet. */
	conn_lock(conn);
	conn_unlock(conn);
	source_destroy(&conn->source);
}

void conn_succeed(struct conn *conn, struct conn *old)
{
	conn->peer = old->peer;
	attach(old->ep, conn);
	old->ep = NULL;
}

void conn_lock(struct conn *conn)
{
	if (member_domain(&conn->source.member))
		member_lock(&conn->source.member);
}

void conn_unlock(struct conn *conn)
{
	if (member_domain(&conn->source.member))
		member_unlock(&conn->source.member);
}

int connection_open_datagrams(struct ep *ep)
{
	if (ep->conn || !ep->ia->backend->open_datagrams)
		return 0;
	struct conn *conn;
	int error = ep->ia->backend->open_datagrams(ep, &conn);
	if (error)
		return error;
	attach(ep, conn);
	ep_set_state(ep, DAT_EP_STATE_UNCONNECTED); /* Its last one may have broken. */
	return 0;
}

static void release_silently(struct ep *ep)
{
	if (ep->conn && !ep_is_datagram(ep))
		record_ending(ep, REASON_FREED, DAT_DTO_SUCCESS);
	if (ep->conn && ep->ia->backend->abandon)
		ep->ia->backend->abandon(ep->conn);
	detach(ep, CAUSE_DISCONNECTED);
}

bool connection_vacate(struct ep *ep)
{
	uint32_t serial = object_serial(&ep->object);
	struct domain *domain = member_lock(&ep->object.member);
	release_silently(ep);
	ep->released = true;
	ep_set_state(ep, DAT_EP_STATE_DISCONNECT_PENDING);
	domain_unlock(domain);
	stragglers_await(ep->ia);
	return object_serial(&ep->object) == serial;
}

void connection_abandon(struct ep *ep)
{
	release_silently(ep);
	leave_supply(ep);
}

void connection_drain(struct ep *ep)
{
	if (!ep->requests.count) {
		connection_hang_up(ep);
		return;
	}
	ep_set_state(ep, DAT_EP_STATE_DISCONNECT_PENDING);
	timer_start(&ep->ia->loop, &ep->timer, now_ns() + ep->ia->disconnect_timeout_ns);
	domain_end_lease(member_domain(&ep->object.member)); /* The program will wait on another EVD. */
}

/* Programs publish their address and only then listen, so a refusal is not believed at once. */
static void retry_or_give_up(struct ep *ep)
{
	struct attempt *attempt = &ep->attempt;
	uint64_t next = now_ns() + attempt->retry_delay_ns;
	if (!attempt->refused || next >= attempt->retry_until_ns) {
		end_for(ep, attempt->refused ? CAUSE_NO_LISTENER : CAUSE_UNREACHABLE, NULL);
		return;
	}
	attempt->transport = 0;
	attempt->refused = false;
	attempt->retry_delay_ns = MIN(2 * attempt->retry_delay_ns, (uint64_t)LONGEST_RETRY_NS);
	timer_start(&ep->ia->loop, &ep->timer, next);
}

/* Goes on with the next transport. Returns an errno if this host could not even try the last. */
static int dial(struct ep *ep)
{
	struct ia *ia = ep->ia;
	while (ep->attempt.transport < ia->transport_count) {
		struct transport *transport = ia->transports[ep->attempt.transport++];
		struct conn *conn;
		int error = transport->ops->connect(transport, &ep->request, &conn);
		if (!error) {
			attach(ep, conn);
			ia_count(ia, DCNT_IA_CM_REQ_TX);
			timer_start(&ia->loop, &ep->timer, ep->attempt.deadline_ns);
			return 0;
		}
		bool is_last = ep->attempt.transport == ia->transport_count;
		if (error != ECONNREFUSED && error != EHOSTUNREACH && is_last)
			return error;
		ep->attempt.refused |= error == ECONNREFUSED;
	}
	retry_or_give_up(ep);
	return 0;
}

void connection_timer_due(struct timer *timer)
{
	struct ep *ep = container_of(timer, struct ep, timer);
	struct domain *domain = member_lock(&ep->object.member);
	if (ep->released) {
		domain_unlock(domain);
		connection_finish_postponed_end(ep);
		return;
	}
	if (ep->state == DAT_EP_STATE_ACTIVE_CONNECTION_PENDING && !ep->conn) {
		int error = dial(ep);
		if (error) {
			log_error("cannot connect: %s", strerror(error));
			end_for(ep, CAUSE_BROKEN, NULL);
		}
	} else if (ep->state == DAT_EP_STATE_ACTIVE_CONNECTION_PENDING ||
	           ep->state == DAT_EP_STATE_COMPLETION_PENDING) {
		ia_count(ep->ia, DCNT_IA_CM_ERR_TIMEOUT);
		end_for(ep, CAUSE_TIMED_OUT, NULL);
	} else if (ep->state == DAT_EP_STATE_DISCONNECT_PENDING) {
		connection_hang_up(ep);
	} else if (ep->state == DAT_EP_STATE_CONNECTED && ep->overdrawn) {
		end_for(ep, CAUSE_BROKEN, NULL);
	}
	domain_unlock(domain);
}

int connection_dial(struct ep *ep, const struct conn_request *request, DAT_TIMEOUT timeout)
{
	uint64_t now = now_ns();
	uint64_t deadline = timeout == DAT_TIMEOUT_INFINITE ? NEVER : now + timeout * NS_PER_US;
	ep->attempt = (struct attempt){
		.deadline_ns = deadline,
		.retry_until_ns = MIN(now + ep->ia->connect_retry_ns, deadline),
		.retry_delay_ns = FIRST_RETRY_NS,
	};
	ep->request = *request;
	ep->request.ep = ep;
	ep->passive = false;
	ep_set_state(ep, DAT_EP_STATE_ACTIVE_CONNECTION_PENDING);
	int error = dial(ep);
	if (error)
		ep_set_state(ep, DAT_EP_STATE_UNCONNECTED);
	else
		ep->owner->counters[DCNT_EP_CONNECT]++;
	return error;
}

void connection_accept(struct ep *ep, struct conn *conn, const struct conn_request *request,
                       const struct private_data *reply)
{
	ep->request = *request;
	ep->passive = true;
	ep_set_state(ep, DAT_EP_STATE_COMPLETION_PENDING);
	if (!conn) {
		end_for(ep, CAUSE_BROKEN, NULL);
		return;
	}
	attach(ep, conn);
	ia_count(ep->ia, DCNT_IA_CM_REP_TX);
	timer_start(&ep->ia->loop, &ep->timer, now_ns() + ep->ia->peer_timeout_ns);
	conn->transport->ops->accept(conn, reply);
}
