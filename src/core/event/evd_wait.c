/* dat_evd_wait(). */
#include "base/sync/cancel.h"
#include "core/calls.h"
#include "core/event/cno.h"
#include "core/progress/source.h"
#include "core/progress/ward.h"

#include <errno.h>

struct evd_wait {
	struct evd *evd;
	struct domain *domain; /* The one last locked. */
	struct waiter waiter;
	struct waiting wait;
};

/* If so, the EVD was freed meanwhile, and only its lock may be touched. */
static bool aborted(const struct waiter *waiter)
{
	return DAT_GET_TYPE(waiter->outcome) == DAT_ABORT;
}

/* With the EVD's lock. */
static bool is_finished(const struct waiter *waiter)
{
	return atomic_load_explicit(&waiter->finished, memory_order_relaxed);
}

static void abandon(void *argument)
{
	struct evd_wait *self = argument;
	struct domain *domain = member_lock(&self->evd->object.member);
	if (!aborted(&self->waiter))
		self->evd->waiter = NULL;
	biased_unlock(&domain->lock);
}

static int sleep_unlocked(struct evd_wait *self)
{
	self->waiter.asleep = true;
	self->evd->counters[DCNT_EVD_WAIT_BLOCKED]++;
	domain_unlock_and_dismiss_wards(self->domain); /* Another thread may have taken some on. */
	biased_resign(&self->domain->lock);
	volatile int error; /* The clean-up handler is set with a setjmp(). */
	pthread_cleanup_push(abandon, self);
	error = wait_sleep(&self->wait, &self->waiter.finished, 0);
	pthread_cleanup_pop(false);
	return error;
}

/* Comes and goes with the EVD's lock. Returns why it gave up, as an errno, or 0. */
static int await(struct evd_wait *self, bool interruptible)
{
	const struct member *member = &self->evd->object.member;
	if (self->domain->wards[0]) {
		domain_unlock_and_dismiss_wards(self->domain);
		self->domain = member_lock(member);
		if (is_finished(&self->waiter))
			return 0;
	}
	for (bool spinning = self->domain->hot_count > 0, progressed = false; spinning;) {
		domain_unlock(self->domain);
		spinning = wait_spin(&self->wait, progressed);
		self->domain = member_lock(member);
		/* On a shared core the service thread always is first, until a lease keeps it asleep. */
		if (is_finished(&self->waiter) && self->waiter.outcome == DAT_SUCCESS)
			domain_count_find(self->domain);
		progressed = !is_finished(&self->waiter) && domain_poll(self->domain);
		if (is_finished(&self->waiter))
			return 0;
	}
	int error = now_ns() >= self->wait.deadline_ns ? ETIMEDOUT : 0;
	while (!error && !is_finished(&self->waiter)) {
		domain_end_lease(self->domain);
		if (is_finished(&self->waiter))
			break;
		error = sleep_unlocked(self);
		if (error == EINTR && !interruptible)
			error = 0;
		self->domain = member_lock(member);
	}
	return is_finished(&self->waiter) ? 0 : error;
}

/* Comes with the EVD's lock, and lets go of it. */
static DAT_RETURN wait_for_events(struct evd *evd, DAT_TIMEOUT timeout, uint32_t threshold, DAT_EVENT *event,
                                  DAT_COUNT *remaining)
{
	/* The old library slept differently on these, and programs know it by the codes. */
	bool device_like = evd->flags & DAT_EVD_DTO_FLAG && !evd->cno;
	int error = ETIMEDOUT;
	DAT_RETURN status = DAT_SUCCESS;
	if (evd->count < threshold) {
		struct evd_wait self = {.evd = evd, .waiter.threshold = threshold};
		self.domain = member_domain(&evd->object.member);
		evd->waiter = &self.waiter;
		domain_poll(self.domain);
		if (evd->count < threshold && timeout) {
			self.wait = wait_begin(timeout, object_ia(&evd->object)->spin_ns, evd->habits);
			error = await(&self, device_like);
			status = self.waiter.outcome;
			if (aborted(&self.waiter)) {
				biased_unlock(&self.domain->lock);
				return status;
			}
			evd->habits = self.wait.habits;
		}
		evd->waiter = NULL;
	}
	if (status == DAT_SUCCESS && evd->count >= threshold)
		evd_take(evd, event);
	else if (status == DAT_SUCCESS && error == EINTR)
		status = DAT_INTERRUPTED_CALL;
	else if (status == DAT_SUCCESS)
		status = device_like ? DAT_TIMEOUT_EXPIRED : DAT_ERROR(DAT_TIMEOUT_EXPIRED, DAT_NO_SUBTYPE);
	*remaining = (DAT_COUNT)evd->count;
	if (unlikely(evd->cno))
		cno_follow(evd);
	object_unlock(evd);
	return status;
}

static DAT_RETURN check_wait(const struct evd *evd, DAT_COUNT threshold, const DAT_EVENT *event,
                             const DAT_COUNT *remaining)
{
	if (threshold <= 0 || threshold > evd->length)
		return BAD_ARGUMENT(3);
	if (!event)
		return BAD_ARGUMENT(4);
	if (!remaining)
		return BAD_ARGUMENT(5);
	if (evd->unwaitable)
		return BAD_STATE(EVD_UNWAITABLE);
	return evd->waiter ? BAD_STATE(EVD_WAITER) : DAT_SUCCESS;
}

DAT_RETURN dp_evd_wait(DAT_EVD_HANDLE handle, DAT_TIMEOUT timeout, DAT_COUNT threshold, DAT_EVENT *event,
                       DAT_COUNT *remaining)
{
	int cancel_type = cancellation_defer();
	struct evd *evd = object_lock(handle, KIND_EVD);
	DAT_RETURN status = evd ? check_wait(evd, threshold, event, remaining) : BAD_HANDLE(1);
	if (status == DAT_SUCCESS) {
		evd->counters[DCNT_EVD_WAIT]++;
		status = wait_for_events(evd, timeout, (uint32_t)threshold, event, remaining);
	} else if (evd) {
		object_unlock(evd);
	}
	pthread_setcanceltype(cancel_type, NULL);
	return status;
}
