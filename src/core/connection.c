#include "core/connection.h"

#include "base/log.h"
#include "core/binding.h"
#include "core/calls.h"
#include "core/completion.h"
#include "core/datagram.h"
#include "core/revocation.h"
#include "core/sp.h"
#include "core/transfer.h"
#include "core/watermark.h"

#include <errno.h>
#include <sched.h>
#include <string.h>
#include <sys/param.h>

enum {
	FIRST_RETRY_NS = 500000,
	LONGEST_RETRY_NS = 32000000,
	CONFIRMATION_NS = 1000000,
	STRAGGLER_CHECK_NS = 1000000
};

DAT_RETURN private_data_take(struct private_data *data, int32_t limit, DAT_COUNT size, const void *bytes,
                             unsigned number)
{
	if (size < 0 || size > limit)
		return BAD_ARGUMENT(1) + number - 1;
	if (size && !bytes)
		return BAD_ARGUMENT(1) + number;
	data->size = (uint16_t)size;
	if (size)
		memcpy(data->bytes, bytes, data->size);
	return DAT_SUCCESS;
}

static void report(struct ep *ep, DAT_EVENT_NUMBER number, const struct private_data *reply)
{
	log_debug("endpoint %p: connection event %#x", (void *)ep, number);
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
	if (!ep_is_path(ep) || path_translate(ep, &event))
		evd_post(ep->connect_evd, &event);
}

static void attach(struct ep *ep, struct conn *conn)
{
	ep->conn = conn;
	conn->ep = ep;
	ep_publish(ep);
	member_join(&conn->source.member, member_domain(&ep->object.member));
}

static void detach(struct ep *ep, enum cause cause)
{
	timer_stop(&ep->ia->loop, &ep->timer);
	struct conn *conn = ep->conn;
	if (!conn)
		return;
	source_stop(&conn->source);
	ep_stop_starving(ep);
	conn->transport->ops->release(conn, cause);
	if (ep->ia->device)
		bindings_close_with(ep);
	list_remove(&conn->exposed);
	conn->ep = NULL;
	ep->conn = NULL;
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
	const struct conn *conn = ep->conn;
	if (conn && ep->ia->device)
		ep->ia->device->settle(ep->conn);
	detach(ep, ending.cause);
	if (conn && conn->straggles)
		postpone_end(ep, ending);
	else
		announce_end(ep, ending);
}

/* With the IA's lock alone. */
static void finish_postponed_end(struct ep *ep)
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

/* Tells `dapple status` why, just before the end. */
static void record_ending(struct ep *ep, enum ending_reason reason, DAT_DTO_COMPLETION_STATUS dto_status)
{
	if (reason == REASON_BROKEN && ep->overdrawn && ep->state == DAT_EP_STATE_CONNECTED)
		reason = REASON_WATERMARK;
	ep_publish(ep);
	status_add_ending(&ep->ia->status, ep->record, reason, dto_status);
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

static void hang_up(struct ep *ep)
{
	if (ep->conn && ep->ia->device && !ep->ia->device->stop(ep->conn))
		ep->state = DAT_EP_STATE_DISCONNECT_PENDING;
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
	report(ep, DAT_CONNECTION_EVENT_ESTABLISHED, reply);
	ep_set_state(ep, DAT_EP_STATE_CONNECTED);
	ep->overdrawn = false;
	ep_may_hold(ep, ep->inbox.queue.count);
	if (!ep->ia->device)
		source_start(&conn->source);
}

void conn_init(struct conn *conn, struct transport *transport, const struct source_ops *ops)
{
	*conn = (struct conn){.transport = transport};
	source_init(&conn->source, ops);
	list_init(&conn->exposed);
}

void conn_destroy(struct conn *conn)
{
	/* The thread that released it may not have left it yet. */
	conn_lock(conn);
	conn_forget_straggler(conn);
	conn_unlock(conn);
	source_destroy(&conn->source);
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

bool connection_catch_up(struct ep *ep)
{
	if (ep->conn && ep->ia->device)
		ep->ia->device->catch_up(ep->conn);
	if (!ep->conn || !ep->conn->source.started)
		return false;
	return source_poll_all(&ep->conn->source);
}

int connection_open_datagrams(struct ep *ep)
{
	if (ep->conn)
		return 0;
	struct conn *conn;
	int error = ep->ia->device->open_datagrams(ep->ia->transports[0], ep, &conn);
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
	if (ep->conn && ep->conn->source.started && ep->conn->transport->ops->send_batch)
		ep->conn->transport->ops->send_batch(ep->conn);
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
		hang_up(ep);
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
		int error = transport->ops->connect(transport, &ep->request, &ep->attributes, &conn);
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
		finish_postponed_end(ep);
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
		hang_up(ep);
	} else if (ep->state == DAT_EP_STATE_CONNECTED && ep->overdrawn) {
		end_for(ep, CAUSE_BROKEN, NULL);
	} else if (ep_is_path(ep) && path_is_unwanted(ep)) {
		connection_drain(ep);
	}
	bool spent = ep_is_path(ep) && path_is_spent(ep);
	domain_unlock(domain);
	if (spent)
		path_destroy(&ep->object);
}

static int start_attempt(struct ep *ep, const struct conn_request *request, DAT_TIMEOUT timeout)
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

DAT_RETURN dp_ep_connect(DAT_EP_HANDLE handle, DAT_IA_ADDRESS_PTR address, DAT_CONN_QUAL qualifier,
                         DAT_TIMEOUT timeout, DAT_COUNT size, DAT_PVOID bytes, DAT_QOS qos,
                         DAT_CONNECT_FLAGS flags)
{
	CALL(call);
	struct ep *ep = call_enter(&call, handle, KIND_EP);
	if (!ep)
		return BAD_HANDLE(_EP);
	struct conn_request request = {.qualifier = qualifier, .datagrams = ep_is_datagram(ep)};
	if (!address)
		return BAD_ARGUMENT(2);
	if (!address_copy(&request.address, address))
		return DAT_ERROR(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED);
	if (timeout == 0)
		return BAD_ARGUMENT(4);
	DAT_RETURN status =
		private_data_take(&request.private_data, call.ia->adapter.max_private_data, size, bytes, 5);
	if (status != DAT_SUCCESS)
		return status;
	if (qos != DAT_QOS_BEST_EFFORT || flags != DAT_CONNECT_DEFAULT_FLAG)
		return NOT_SUPPORTED;
	int error = loop_start(&call.ia->loop);
	if (error)
		return status_of_errno(error);
	if (!object_of(call.ia, handle, KIND_EP)) /* That may have let go of the lock. */
		return BAD_HANDLE(_EP);
	if (!ep->connect_evd.evd)
		return BAD_HANDLE(_EVD_CONN);

	struct ep *target = request.datagrams ? path_create(ep) : ep;
	if (!target)
		return OUT_OF(MEMORY);
	struct domain *domain = member_lock(&ep->object.member);
	if (target->state != DAT_EP_STATE_UNCONNECTED)
		status = ep_state_error(target->state);
	else
		status = status_of_errno(start_attempt(target, &request, timeout));
	domain_unlock(domain);
	if (status != DAT_SUCCESS && target != ep)
		path_destroy(&target->object);
	return status;
}

DAT_RETURN connect_with_implied_qualifier(DAT_EP_HANDLE handle, DAT_IA_ADDRESS_PTR address,
                                          DAT_CONN_QUAL qualifier, DAT_TIMEOUT timeout, DAT_COUNT size,
                                          DAT_PVOID bytes, DAT_QOS qos)
{
	DAT_RETURN status = dp_ep_connect(handle, address, qualifier, timeout, size, bytes, qos,
	                                  DAT_CONNECT_DEFAULT_FLAG);
	return status >= BAD_ARGUMENT(4) && status <= BAD_ARGUMENT(6) ? status - 1 : status;
}

DAT_RETURN dp_ep_dup_connect(DAT_EP_HANDLE handle, DAT_EP_HANDLE model_handle, DAT_TIMEOUT timeout,
                             DAT_COUNT size, DAT_PVOID bytes, DAT_QOS qos)
{
	struct ep *model = object_lock(model_handle, KIND_EP);
	if (!model)
		return BAD_HANDLE(_EP);
	/* Only the side that connected knows of a listener at the other end. */
	bool usable = model->state == DAT_EP_STATE_CONNECTED && !model->passive && !ep_is_datagram(model);
	DAT_RETURN refusal = ep_state_error(model->state);
	union address address = model->request.address;
	uint64_t qualifier = model->request.qualifier;
	object_unlock(model);
	if (!usable)
		return object_is(handle, KIND_EP) ? refusal : BAD_HANDLE(_EP);
	return connect_with_implied_qualifier(handle, &address.any, qualifier, timeout, size, bytes, qos);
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
	conn->transport->ops->accept(conn, reply, &ep->attributes);
}

/*
 * What has left will still be delivered, and on a card it is confirmed before a disconnect can flush it.
 * So a running peer gets the moment that it needs for that.
 */
static void await_confirmations(struct ep *ep)
{
	connection_catch_up(ep);
	for (uint64_t deadline = now_ns() + CONFIRMATION_NS;
	     ep->issued && !ep->ia->device && now_ns() < deadline;) {
		object_unlock(ep);
		sched_yield();
		member_lock(&ep->object.member);
		connection_catch_up(ep);
	}
}

static DAT_RETURN disconnect(struct ep *ep, bool graceful)
{
	if (ep_is_datagram(ep))
		return DAT_SUCCESS;
	if (graceful)
		connection_catch_up(ep);
	else
		await_confirmations(ep);
	if (ep->released)
		return DAT_SUCCESS;
	switch (ep->state) {
	case DAT_EP_STATE_DISCONNECTED:
		return DAT_SUCCESS;
	case DAT_EP_STATE_DISCONNECT_PENDING:
		if (graceful)
			return ep_state_error(ep->state);
		break;
	case DAT_EP_STATE_CONNECTED:
	case DAT_EP_STATE_ACTIVE_CONNECTION_PENDING:
	case DAT_EP_STATE_COMPLETION_PENDING:
		break;
	default:
		return ep_state_error(ep->state);
	}
	ep->counters[DCNT_EP_DISCONNECT]++;
	if (graceful)
		connection_drain(ep);
	else
		hang_up(ep);
	return DAT_SUCCESS;
}

DAT_RETURN dp_ep_disconnect(DAT_EP_HANDLE handle, DAT_CLOSE_FLAGS flags)
{
	CALL(call);
	struct ep *ep = call_enter(&call, handle, KIND_EP);
	if (!ep)
		return BAD_HANDLE(_EP);
	if (flags != DAT_CLOSE_ABRUPT_FLAG && flags != DAT_CLOSE_GRACEFUL_FLAG)
		return BAD_ARGUMENT(2);
	struct domain *domain = member_lock(&ep->object.member);
	DAT_RETURN status = disconnect(ep, flags == DAT_CLOSE_GRACEFUL_FLAG);
	bool postponed = ep->released;
	domain_unlock(domain);

	if (postponed) {
		uint32_t serial = object_serial(&ep->object);
		stragglers_await(call.ia);
		if (object_serial(&ep->object) == serial)
			finish_postponed_end(ep);
	}
	return status;
}

DAT_RETURN dp_ep_reset(DAT_EP_HANDLE handle)
{
	CALL(call);
	struct ep *ep = call_enter(&call, handle, KIND_EP);
	if (!ep)
		return BAD_HANDLE(_EP);
	struct domain *domain = member_lock(&ep->object.member);
	if (ep->state == DAT_EP_STATE_DISCONNECTED)
		ep_set_state(ep, DAT_EP_STATE_UNCONNECTED);
	DAT_RETURN status = ep->state == DAT_EP_STATE_UNCONNECTED ? DAT_SUCCESS : ep_state_error(ep->state);
	domain_unlock(domain);
	return status;
}
