/* Opening and closing an adapter. */
#include "base/log.h"
#include "base/log_file.h"
#include "base/mem/dispose.h"
#include "base/mem/pool.h"
#include "base/settings.h"
#include "core/adapter/attributes.h"
#include "core/adapter/provider.h"
#include "core/cm/cr.h"
#include "core/cm/ep_calls.h"
#include "core/cm/path.h"
#include "core/cm/sp.h"
#include "core/event/cno.h"
#include "core/event/evd_calls.h"
#include "core/memory/lmr.h"
#include "core/memory/rmr.h"
#include "core/memory/stragglers.h"
#include "core/object/call.h"
#include "core/transfer/srq.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static struct pool ias = {.size = sizeof(struct ia), .kept = offsetof(struct ia, registration)};

static const struct adapter core_limits = {
	.max_objects = 1 << 20,
	.max_endpoints = 1 << 20,
	.max_zones = 1 << 20,
	.max_regions = 1 << 20,
	.max_srqs = 1 << 20,
	.max_dtos = 1 << 16,
	.max_srq_dtos = 1 << 16,
	.max_events = 1 << 20,
	.max_segments = MAX_SEGMENTS,
	.max_read_segments = MAX_SEGMENTS,
	.max_reads_in = 128,
	.max_reads_out = 128,
	.max_private_data = 224,
	.max_message = UINT32_C(1) << 31,
	.datagram_mtu = 4096,
	.immediate_data = true,
	.atomics = true,
	.datagrams = true,
	.shared_queues = true,
	.endpoint_windows = true,
	.zero_based = true,
	.ip_addresses = true,
	.details = (const DAT_NAMED_ATTR[]){{"DAT_IB_PORT_STATUS", "ACTIVE"}, {0}},
};

static void initialise(struct ia *ia)
{
	for (size_t kind = 0; kind < KIND_COUNT; kind++)
		list_init(&ia->objects[kind]);
	ia->domains.loop = &ia->loop;
	list_init(&ia->domains.busy);
	loop_init(&ia->loop, &ia->lock);
	ia->adapter = core_limits;
	ia->adapter.address.v4 =
		(struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
	ia->adapter.own = identity_own();
	settings_check(log_error);
	ia->spin_ns = setting_number(SETTING_SPIN_US) * NS_PER_US;
	ia->connect_retry_ns = setting_number(SETTING_CONNECT_RETRY_MS) * NS_PER_MS;
	ia->disconnect_timeout_ns = setting_number(SETTING_DISCONNECT_TIMEOUT_MS) * NS_PER_MS;
	ia->peer_timeout_ns = setting_number(SETTING_PEER_TIMEOUT_MS) * NS_PER_MS;
}

static int open_transports(struct ia *ia)
{
	WAIVE_LOCK_RULES(); /* No handle leads to this IA yet, so no call can be waiting for its lock. */
	for (size_t i = 0; i < MAX_TRANSPORTS && ia->registration->transports[i]; i++) {
		const struct transport_ops *ops = ia->registration->transports[i];
		struct transport *transport = calloc(1, ops->size);
		if (!transport)
			return ENOMEM;
		*transport = (struct transport){
			.ops = ops,
			.ia = ia,
			.adapter = &ia->adapter,
			.loop = &ia->loop,
			.peer_timeout_ns = ia->peer_timeout_ns,
		};
		int error = ops->open(transport, ia->registration->parameters, &ia->adapter);
		if (error) {
			dispose(transport);
			return error;
		}
		ia->transports[ia->transport_count++] = transport;
	}
	return 0;
}

static void destroy_all(struct ia *ia, enum kind kind, void (*destroy)(struct object *))
{
	while (!list_empty(&ia->objects[kind]))
		destroy(container_of(ia->objects[kind].next, struct object, node));
}

/* Users before what they use. With the lock, which it lets go of while it waits for its own threads. */
static void dismantle(struct ia *ia)
{
	loop_dismiss_waiters(&ia->loop);
	destroy_all(ia, KIND_CR, cr_destroy);
	destroy_all(ia, KIND_PSP, sp_destroy);
	destroy_all(ia, KIND_RSP, sp_destroy);
	destroy_all(ia, KIND_CSP, sp_destroy);
	destroy_all(ia, KIND_EP, ep_destroy);
	stragglers_await(ia);
	paths_await_orphans(ia);
	loop_stop(&ia->loop);
	destroy_all(ia, KIND_PATH, path_destroy);
	destroy_all(ia, KIND_SRQ, srq_destroy);
	destroy_all(ia, KIND_RMR, rmr_destroy);
	destroy_all(ia, KIND_LMR, lmr_destroy);
	destroy_all(ia, KIND_EVD, evd_destroy);
	destroy_all(ia, KIND_CNO, cno_destroy);
	destroy_all(ia, KIND_PZ, pz_destroy);
	for (size_t i = 0; i < ia->transport_count; i++) {
		ia->transports[i]->ops->close(ia->transports[i]);
		dispose(ia->transports[i]);
	}
	if (member_domain(&ia->datagram_home))
		member_leave(&ia->datagram_home);
	status_close(&ia->status);
	loop_destroy(&ia->loop);
	if (ia->backend->close)
		ia->backend->close(ia);
	dispose(ia->registration);
	pool_put(&ias, ia);
}

static DAT_RETURN assemble(struct ia *ia, DAT_COUNT async_length, DAT_EVD_HANDLE *async_evd)
{
	initialise(ia);
	ia->backend = ia->registration->transports[0]->backend;
	ia->domains.lease_check_ns = ia->backend->lease_check_ns;
	ia->adapter.name = ia->registration->info.ia_name;
	int error = ia->backend->open ? ia->backend->open(ia) : 0;
	if (!error)
		error = open_transports(ia);
	if (error)
		return status_of_errno(error);
	if (!status_open(&ia->status, ia->adapter.name, &ia->adapter.address, &ia->adapter.own))
		return OUT_OF(MEMORY);
	ia_name_attributes(ia);

	if (*async_evd == DAT_HANDLE_NULL) {
		if (async_length <= 0 || async_length > ia->adapter.max_events)
			return BAD_ARGUMENT(2);
		struct evd *evd = evd_create(ia, async_length, DAT_EVD_ASYNC_FLAG);
		if (!evd)
			return OUT_OF(MEMORY);
		ia->async_evd = evd_ref(evd);
		*async_evd = evd;
	} else if (*async_evd != DAT_EVD_ASYNC_EXISTS) {
		ia->async_evd = evd_find(*async_evd, DAT_EVD_ASYNC_FLAG);
		if (!ia->async_evd.evd)
			return BAD_HANDLE(_EVD_ASYNC);
	}
	return DAT_SUCCESS;
}

/* Only the name changes when the memory is used again. */
static void set_calls(struct ia *ia)
{
	memcpy(ia->name, ia->registration->info.ia_name, sizeof ia->name);
	if (atomic_load_explicit(&ia->object.provider, memory_order_relaxed))
		return;
	ia->calls = core_calls;
	ia->calls.device_name = ia->name;
	atomic_store_explicit(&ia->object.provider, &ia->calls, memory_order_release);
}

static void begin_log(const char *name)
{
	static atomic_flag reported = ATOMIC_FLAG_INIT;
	if (!log_file_is_wanted())
		return;
	int error = log_file_hold();
	if (error && !atomic_flag_test_and_set_explicit(&reported, memory_order_relaxed))
		log_error("cannot keep a log in DAPPLE_LOG_DIR: %s; name a folder that this user may write",
		          strerror(error));
	char who[IDENTITY_TEXT_SIZE];
	struct identity own = identity_own();
	log_keep("%s (%s) opens %s of Dapple " DAPPLE_VERSION, identity_format(&own, who),
	         program_invocation_short_name, name);
}

DAT_RETURN dp_ia_open(DAT_NAME_PTR name, DAT_COUNT async_length, DAT_EVD_HANDLE *async_evd,
                      DAT_IA_HANDLE *handle)
{
	if (!name)
		return BAD_ARGUMENT(1);
	if (!async_evd)
		return BAD_ARGUMENT(3);
	if (!handle)
		return BAD_ARGUMENT(4);
	begin_log(name);
	struct registration *registration = registration_copy(name);
	struct ia *ia = registration ? pool_get(&ias) : NULL;
	if (!ia) {
		free(registration);
		return OUT_OF(MEMORY);
	}
	ia->registration = registration;
	biased_locks_enable();

	CALL(call);
	call_lock(&call, ia);
	DAT_RETURN status = assemble(ia, async_length, async_evd);
	if (status != DAT_SUCCESS) {
		dismantle(ia);
		return status;
	}
	set_calls(ia);
	object_publish(&ia->object, KIND_IA, ia);
	*handle = ia;
	return DAT_SUCCESS;
}

static bool in_use(const struct ia *ia)
{
	const struct evd *async = ia->async_evd.evd;
	bool owns_async = async && object_ia(&async->object) == ia &&
	                  object_serial(&async->object) == ia->async_evd.serial;
	int32_t count = owns_async ? -1 : 0;
	for (enum kind kind = 0; kind < KIND_PATH; kind++)
		if (kind != KIND_IA && kind != KIND_CR)
			count += ia->object_counts[kind];
	return count > 0;
}

DAT_RETURN dp_ia_close(DAT_IA_HANDLE handle, DAT_CLOSE_FLAGS flags)
{
	CALL(call);
	struct ia *ia = call_enter(&call, handle, KIND_IA);
	if (!ia)
		return BAD_HANDLE(_IA);
	if (flags != DAT_CLOSE_ABRUPT_FLAG && flags != DAT_CLOSE_GRACEFUL_FLAG)
		return BAD_ARGUMENT(2);
	if (flags == DAT_CLOSE_GRACEFUL_FLAG && in_use(ia))
		return BAD_STATE(IA_IN_USE);
	object_retire(&ia->object);
	dismantle(ia);
	return DAT_SUCCESS;
}
