/* libibverbs: the device, its port and its events. */
#include "driver.h"

#include <endian.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#undef ibv_query_port

enum { GID_TABLE = 16, ACK_DELAY = 15 };

static const uint64_t guid = 0x0002c90300000001;
static _Atomic handle_t newest_context;
static atomic_bool fork_safe, has_registered;

struct ibv_device *the_device(void)
{
	static struct ibv_device devices[] = {
		{.node_type = IBV_NODE_CA, .transport_type = IBV_TRANSPORT_IB, .name = "card0"},
		{.node_type = IBV_NODE_RNIC, .transport_type = IBV_TRANSPORT_IWARP, .name = "card0"},
	};
	return &devices[card_profile()->fabric == IWARP];
}

struct ibv_device **ibv_get_device_list(int *num_devices)
{
	use_heap();
	struct ibv_device **list = calloc(2, sizeof(struct ibv_device *));
	if (list)
		list[0] = the_device();
	if (num_devices)
		*num_devices = 1;
	return list;
}

void ibv_free_device_list(struct ibv_device **list)
{
	free(list);
}

__be64 ibv_get_device_guid(struct ibv_device *device)
{
	(void)device;
	return htobe64(guid);
}

static int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attributes,
                      size_t size)
{
	(void)context;
	const struct profile *profile = card_profile();
	bool infiniband = profile->fabric == INFINIBAND;
	struct ibv_port_attr all = {
		.state = IBV_PORT_ACTIVE,
		.max_mtu = IBV_MTU_4096,
		.active_mtu = IBV_MTU_4096,
		.gid_tbl_len = GID_TABLE,
		.max_msg_sz = profile->max_message,
		.pkey_tbl_len = infiniband ? sizeof card_pkeys / sizeof *card_pkeys : 1,
		.lid = infiniband ? CARD_LID : 0,
		.link_layer = infiniband ? IBV_LINK_LAYER_INFINIBAND : IBV_LINK_LAYER_ETHERNET,
		.flags = profile->habits & NEEDS_GRH || profile->fabric == ROCE ? IBV_QPF_GRH_REQUIRED : 0,
	};
	memcpy(attributes, &all, size);
	return port == 1 ? 0 : EINVAL;
}

int ibv_query_port(struct ibv_context *context, uint8_t port_num, struct _compat_ibv_port_attr *port_attr)
{
	return query_port(context, port_num, (void *)port_attr, offsetof(struct ibv_port_attr, flags));
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
	(void)context;
	*device_attr = card_profile()->device;
	device_attr->node_guid = htobe64(guid);
	device_attr->max_mr_size = UINT64_MAX;
	device_attr->local_ca_ack_delay = ACK_DELAY;
	device_attr->phys_port_cnt = 1;
	return 0;
}

int ibv_query_pkey(struct ibv_context *context, uint8_t port_num, int index, __be16 *pkey)
{
	(void)context, (void)port_num;
	use_heap();
	*pkey = htobe16(card_pkeys[index]);
	return 0;
}

/* NOLINTNEXTLINE(bugprone-reserved-identifier): the name is libibverbs'. */
int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port_num, uint32_t gid_index,
                      struct ibv_gid_entry *entry, uint32_t flags, size_t entry_size)
{
	(void)context, (void)port_num, (void)flags, (void)entry_size;
	use_heap();
	return profile_gid(card_profile(), gid_index, entry) ? 0 : ENODATA;
}

int ibv_query_gid(struct ibv_context *context, uint8_t port_num, int index, union ibv_gid *gid)
{
	struct ibv_gid_entry entry = {0};
	ibv_query_gid_ex(context, port_num, (uint32_t)index, &entry, 0);
	*gid = entry.gid;
	return 0;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	use_heap();
	struct context *context = calloc(1, sizeof *context);
	if (!context || (errno = channel_open(&context->channel))) {
		free(context);
		return NULL;
	}
	context->verbs.sz = sizeof context->verbs;
	context->verbs.query_port = query_port;
	context->verbs.context = (struct ibv_context){
		.device = device,
		.ops = context_ops,
		.async_fd = context->channel.fd,
		.num_comp_vectors = 1,
		.abi_compat = __VERBS_ABI_IS_EXTENDED,
	};
	newest_context = context->channel.handle;
	return &context->verbs.context;
}

int ibv_close_device(struct ibv_context *context)
{
	channel_close(&context_of(context)->channel);
	free(context_of(context));
	return 0;
}

uint32_t card_cq_entries(void)
{
	struct call call = {.verb = COUNT_CQ_ENTRIES, .handle = newest_context};
	ask(&call);
	return call.count;
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
	struct call call = {0};
	if (channel_take_event(&context_of(context)->channel, &call) != 0)
		return -1;
	*event = (struct ibv_async_event){.element.qp = call.event.subject,
	                                  .event_type = (enum ibv_event_type)call.event.type};
	return 0;
}

void ibv_ack_async_event(struct ibv_async_event *event)
{
	acknowledge(&event->element.qp->events_completed, 1);
}

struct comp_channel {
	struct ibv_comp_channel verbs;
	struct channel channel;
};

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
	struct comp_channel *made = calloc(1, sizeof *made);
	if (!made || (errno = channel_open(&made->channel))) {
		free(made);
		return NULL;
	}
	made->verbs = (struct ibv_comp_channel){context, made->channel.fd, 0};
	return &made->verbs;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
	channel_close(&((struct comp_channel *)channel)->channel);
	free(channel);
	return 0;
}

handle_t comp_channel_handle(const struct ibv_comp_channel *channel)
{
	return channel ? ((const struct comp_channel *)channel)->channel.handle : 0;
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context)
{
	struct call call = {0};
	if (channel_take_event(&((struct comp_channel *)channel)->channel, &call) != 0)
		return -1;
	*cq = call.event.subject;
	*cq_context = (*cq)->cq_context;
	return 0;
}

void ibv_ack_cq_events(struct ibv_cq *cq, unsigned nevents)
{
	acknowledge(&cq->comp_events_completed, nevents);
}

enum ibv_fork_status ibv_is_fork_initialized(void)
{
	return !(card_profile()->habits & OLD_KERNEL) ? IBV_FORK_UNNEEDED
	       : fork_safe                            ? IBV_FORK_ENABLED
	                                              : IBV_FORK_DISABLED;
}

int ibv_fork_init(void)
{
	use_heap();
	if (ibv_is_fork_initialized() == IBV_FORK_DISABLED && has_registered)
		return EINVAL;
	fork_safe = true;
	return 0;
}

/* The parent's first store to a registered page would give it a copy. The card keeps the original. */
static void lose_pages(void)
{
	if (ibv_is_fork_initialized() == IBV_FORK_DISABLED)
		ask(&(struct call){.verb = LOSE_PAGES, .handle = newest_context});
}

void note_registration(void)
{
	if (!atomic_exchange(&has_registered, true))
		pthread_atfork(NULL, lose_pages, NULL);
}
