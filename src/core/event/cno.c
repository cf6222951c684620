#include "core/event/cno.h"
#include "base/mem/pool.h"
#include "base/os/fd.h"
#include "base/os/futex.h"
#include "base/sync/mutex.h"
#include "core/object/call.h"
#include "core/progress/source.h"

#include <sys/eventfd.h>

struct cno {
	struct object object;

	/* These outlive the CNO, so a waiter can learn of its end. The mutex also guards the next group. */
	pthread_mutex_t mutex;
	_Atomic uint32_t changes; /* Waiters and the agent's thread sleep on it. */
	uint32_t times_emptied;   /* Of its last EVD. */

	struct list triggered; /* EVDs, each at most once. */
	int fd;                /* Fixed; -1 if it has none. Readable while `triggered` is not empty. */
	bool has_sleeper;
	DAT_OS_WAIT_PROXY_AGENT agent;
	DAT_OS_WAIT_PROXY_AGENT due_agent;
	DAT_EVD_HANDLE due_evd;
	struct wait_habits habits;

	/* Guarded by the IA's lock. */
	struct list evds;
	bool has_thread; /* An agent may block or call the library, so it cannot borrow the service thread. */
	pthread_t thread;
	uint32_t thread_serial; /* The CNO's, when that was started. */
};

static struct pool cnos = {.size = sizeof(struct cno), .kept = offsetof(struct cno, triggered)};

static void unlock_and_announce(struct cno *cno)
{
	bool wake = cno->has_sleeper;
	cno->has_sleeper = false;
	atomic_fetch_add_explicit(&cno->changes, 1, memory_order_relaxed);
	mutex_unlock(&cno->mutex);
	if (wake)
		futex_wake(&cno->changes);
}

/* Returns the value to sleep on. */
static uint32_t unlock_to_sleep(struct cno *cno)
{
	uint32_t seen = atomic_load_explicit(&cno->changes, memory_order_relaxed);
	cno->has_sleeper = true;
	mutex_unlock(&cno->mutex);
	return seen;
}

/* With the mutex, and so not through libc's cancellation points. */
static void set_triggered(struct cno *cno, struct evd *evd, bool on)
{
	assert_locked(&cno->mutex);
	bool was_quiet = list_empty(&cno->triggered);
	if (!on)
		list_remove(&evd->triggered);
	else if (list_empty(&evd->triggered))
		list_append(&cno->triggered, &evd->triggered);
	uint64_t count = 1;
	if (cno->fd >= 0 && was_quiet != list_empty(&cno->triggered))
		syscall(was_quiet ? SYS_write : SYS_read, cno->fd, &count, sizeof count);
}

/* With the mutex. Behind a descriptor an EVD stays triggered until it is empty, and only goes to the back. */
static struct evd *take_triggered(struct cno *cno)
{
	if (list_empty(&cno->triggered))
		return NULL;
	struct evd *evd = container_of(cno->triggered.next, struct evd, triggered);
	list_remove(&evd->triggered);
	if (cno->fd >= 0)
		list_append(&cno->triggered, &evd->triggered);
	return evd;
}

OUT_OF_LINE void cno_follow(struct evd *evd)
{
	assert_locked(member_domain(&evd->object.member));
	struct cno *cno = evd->cno;
	if (cno->fd < 0)
		return;
	/* The program's next step may be to sleep on the descriptor. */
	if (!evd->count && !evd->waiter)
		domain_end_lease(member_domain(&evd->object.member));
	mutex_lock(&cno->mutex, LOCK_CNO);
	set_triggered(cno, evd, evd->count && !evd->disabled);
	unlock_and_announce(cno);
}

OUT_OF_LINE void cno_trigger(struct cno *cno, struct evd *evd)
{
	assert_locked(member_domain(&evd->object.member));
	mutex_lock(&cno->mutex, LOCK_CNO);
	set_triggered(cno, evd, true);
	if (cno->agent.proxy_agent_func && !cno->due_agent.proxy_agent_func) {
		cno->due_agent = cno->agent;
		cno->due_evd = evd;
		cno->agent = DAT_OS_WAIT_PROXY_AGENT_NULL;
	}
	unlock_and_announce(cno);
}

void cno_assign(struct evd *evd, struct cno *cno)
{
	assert_locked(member_domain(&evd->object.member));
	struct cno *old = evd->cno;
	if (old == cno)
		return;
	if (old) {
		list_remove(&evd->cno_node);
		mutex_lock(&old->mutex, LOCK_CNO);
		set_triggered(old, evd, false);
		if (list_empty(&old->evds) && object_is(object_ia(&old->object), KIND_IA))
			old->times_emptied++;
		unlock_and_announce(old);
	}
	evd->cno = cno;
	if (cno) {
		list_append(&cno->evds, &evd->cno_node);
		cno_follow(evd);
	}
}

static void *run_agents(void *argument)
{
	struct cno *cno = argument;
	uint32_t serial = cno->thread_serial; /* An agent may free the CNO. */
	mutex_lock(&cno->mutex, LOCK_CNO);
	while (object_serial(&cno->object) == serial) {
		DAT_OS_WAIT_PROXY_AGENT agent = cno->due_agent;
		DAT_EVD_HANDLE evd = cno->due_evd;
		if (agent.proxy_agent_func) {
			cno->due_agent = DAT_OS_WAIT_PROXY_AGENT_NULL;
			mutex_unlock(&cno->mutex);
			agent.proxy_agent_func(agent.instance_data, evd);
		} else {
			futex_wait(&cno->changes, unlock_to_sleep(cno), NEVER);
		}
		mutex_lock(&cno->mutex, LOCK_CNO);
	}
	mutex_unlock(&cno->mutex);
	return NULL;
}

/* May let go of the IA's lock. */
static DAT_RETURN set_agent(struct ia *ia, struct cno *cno, DAT_OS_WAIT_PROXY_AGENT agent)
{
	if (agent.proxy_agent_func && !cno->has_thread) {
		cno->thread_serial = object_serial(&cno->object);
		int error = loop_start_thread(&ia->loop, &cno->thread, "dapple-agent", run_agents, cno);
		if (error)
			return status_of_errno(error);
		cno->has_thread = true;
	}
	mutex_lock(&cno->mutex, LOCK_CNO);
	cno->agent = agent;
	mutex_unlock(&cno->mutex);
	return DAT_SUCCESS;
}

static DAT_RETURN create(DAT_IA_HANDLE ia_handle, DAT_OS_WAIT_PROXY_AGENT agent, DAT_FD *fd,
                         DAT_CNO_HANDLE *handle)
{
	CALL(call);
	struct ia *ia = call_enter(&call, ia_handle, KIND_IA);
	if (!ia)
		return BAD_HANDLE(_IA);
	if (!handle)
		return BAD_ARGUMENT(3);
	struct cno *cno = ia_has_room(ia, KIND_CNO) ? pool_get(&cnos) : NULL;
	if (!cno)
		return OUT_OF(MEMORY);
	list_init(&cno->triggered);
	list_init(&cno->evds);
	cno->fd = fd ? fd_own(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) : -1;
	DAT_RETURN status = fd && cno->fd < 0 ? status_of_errno(errno) : set_agent(ia, cno, agent);
	if (status != DAT_SUCCESS) {
		pool_put(&cnos, cno);
		return status;
	}
	object_publish(&cno->object, KIND_CNO, ia);
	if (fd)
		*fd = cno->fd;
	*handle = cno;
	return DAT_SUCCESS;
}

DAT_RETURN dp_cno_create(DAT_IA_HANDLE ia, DAT_OS_WAIT_PROXY_AGENT agent, DAT_CNO_HANDLE *handle)
{
	return create(ia, agent, NULL, handle);
}

DAT_RETURN dp_cno_fd_create(DAT_IA_HANDLE ia, DAT_FD *fd, DAT_CNO_HANDLE *handle)
{
	if (!fd)
		return object_is(ia, KIND_IA) ? BAD_ARGUMENT(2) : BAD_HANDLE(_IA);
	return create(ia, DAT_OS_WAIT_PROXY_AGENT_NULL, fd, handle);
}

DAT_RETURN dp_cno_trigger(DAT_CNO_HANDLE handle, DAT_EVD_HANDLE *evd)
{
	CALL(call);
	struct cno *cno = call_enter(&call, handle, KIND_CNO);
	if (!cno)
		return BAD_HANDLE(_CNO);
	if (!evd)
		return BAD_ARGUMENT(2);
	mutex_lock(&cno->mutex, LOCK_CNO);
	*evd = take_triggered(cno);
	mutex_unlock(&cno->mutex);
	return *evd ? DAT_SUCCESS : DAT_ERROR(DAT_QUEUE_EMPTY, DAT_NO_SUBTYPE);
}

/* For the calls that start or end its thread, which must not find that half started. */
static struct cno *enter_settled(struct call *call, DAT_CNO_HANDLE handle)
{
	if (!call_enter(call, handle, KIND_CNO))
		return NULL;
	loop_await_starts(&call->ia->loop);
	return object_of(call->ia, handle, KIND_CNO);
}

DAT_RETURN dp_cno_modify_agent(DAT_CNO_HANDLE handle, DAT_OS_WAIT_PROXY_AGENT agent)
{
	CALL(call);
	struct cno *cno = enter_settled(&call, handle);
	if (!cno)
		return BAD_HANDLE(_CNO);
	return cno->fd < 0 ? set_agent(call.ia, cno, agent) : BAD_STATE(CNO_IN_USE);
}

DAT_RETURN dp_cno_query(DAT_CNO_HANDLE handle, DAT_CNO_PARAM_MASK mask, DAT_CNO_PARAM *param)
{
	CALL(call);
	struct cno *cno = call_enter(&call, handle, KIND_CNO);
	if (!cno)
		return BAD_HANDLE(_CNO);
	/* "All" does not cover the others. */
	DAT_RETURN status = check_query(mask, DAT_CNO_FIELD_ALL | DAT_CNO_FIELD_PROXY, param);
	if (status != DAT_SUCCESS)
		return status;
	param->ia_handle = ia_handle(call.ia);
	mutex_lock(&cno->mutex, LOCK_CNO);
	param->proxy_type = cno->agent.proxy_agent_func ? DAT_PROXY_TYPE_AGENT : DAT_PROXY_TYPE_NONE;
	param->proxy.agent = cno->agent;
	mutex_unlock(&cno->mutex);
	if (cno->fd >= 0) {
		param->proxy_type = DAT_PROXY_TYPE_FD;
		param->proxy.fd = cno->fd;
	}
	return DAT_SUCCESS;
}

void cno_destroy(struct object *object)
{
	struct cno *cno = container_of(object, struct cno, object);
	struct ia *ia = object_ia(object);
	mutex_lock(&cno->mutex, LOCK_CNO);
	object_retire(object);
	unlock_and_announce(cno);
	if (cno->has_thread && pthread_equal(cno->thread, pthread_self())) {
		pthread_detach(cno->thread);
	} else if (cno->has_thread) {
		fair_unlock(&ia->lock);
		pthread_join(cno->thread, NULL);
		fair_lock(&ia->lock);
	}
	fd_close(cno->fd);
	pool_put(&cnos, cno);
}

DAT_RETURN dp_cno_free(DAT_CNO_HANDLE handle)
{
	CALL(call);
	struct cno *cno = enter_settled(&call, handle);
	if (!cno)
		return BAD_HANDLE(_CNO);
	if (!list_empty(&cno->evds))
		return BAD_STATE(CNO_IN_USE);
	cno_destroy(&cno->object);
	return DAT_SUCCESS;
}

/* Polls for all of its EVDs, or hands that back to the service thread. Returns whether it found work. */
static bool make_progress(struct cno *cno, bool going_to_sleep)
{
	CALL(call);
	bool found = false;
	if (!call_enter(&call, cno, KIND_CNO))
		return false;
	list_for_each (node, &cno->evds) {
		struct domain *domain = member_lock(&container_of(node, struct evd, cno_node)->object.member);
		if (going_to_sleep)
			domain_end_lease(domain);
		else
			found |= domain_poll(domain);
		domain_unlock(domain);
	}
	return found;
}

/* Comes and goes with the mutex. The two numbers are the CNO's at the start of the call. */
static DAT_RETURN await_trigger(struct cno *cno, uint32_t serial, uint32_t times_emptied,
                                struct waiting *wait, DAT_EVD_HANDLE *handle)
{
	for (bool spinning = true, timed_out = false;; mutex_lock(&cno->mutex, LOCK_CNO)) {
		if (cno->times_emptied != times_emptied)
			return DAT_SUCCESS;
		if (object_serial(&cno->object) != serial)
			return DAT_ERROR(DAT_ABORT, DAT_NO_SUBTYPE);
		cno->habits = wait->habits;
		*handle = take_triggered(cno);
		if (*handle)
			return DAT_SUCCESS;
		if (timed_out)
			return DAT_QUEUE_EMPTY; /* Not TIMEOUT_EXPIRED: programs know the old code. */
		if (spinning) {
			mutex_unlock(&cno->mutex);
			spinning = wait_spin(wait, make_progress(cno, false));
			timed_out = now_ns() >= wait->deadline_ns;
		} else {
			uint32_t seen = unlock_to_sleep(cno);
			make_progress(cno, true);
			timed_out = wait_sleep(wait, &cno->changes, seen) == ETIMEDOUT;
		}
	}
}

static DAT_RETURN wait_for_trigger(DAT_CNO_HANDLE handle, DAT_TIMEOUT timeout, DAT_EVD_HANDLE *evd)
{
	CALL(call);
	struct cno *cno = call_enter(&call, handle, KIND_CNO);
	if (!cno)
		return BAD_HANDLE(_CNO);
	if (!evd)
		return BAD_ARGUMENT(3);
	*evd = DAT_HANDLE_NULL;
	mutex_lock(&cno->mutex, LOCK_CNO);
	struct waiting wait = wait_begin(timeout, call.ia->spin_ns, cno->habits);
	uint32_t serial = object_serial(&cno->object), times_emptied = cno->times_emptied;
	mutex_unlock(&cno->mutex);
	call_leave(&call);

	mutex_lock(&cno->mutex, LOCK_CNO);
	DAT_RETURN status = await_trigger(cno, serial, times_emptied, &wait, evd);
	mutex_unlock(&cno->mutex);
	return status;
}

DAT_RETURN dp_cno_wait(DAT_CNO_HANDLE handle, DAT_TIMEOUT timeout, DAT_EVD_HANDLE *evd)
{
	int cancel_type = cancellation_defer();
	DAT_RETURN status = wait_for_trigger(handle, timeout, evd);
	pthread_setcanceltype(cancel_type, NULL);
	return status;
}
