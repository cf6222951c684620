/*
 * Lies between a copy of the provider and libfabric's tcp, and is as hard to please as a real fabric. It
 * demands the registrations that FABRIC_LIKE names, and aborts on a breach. Sends, completions and the parts
 * of a read take any order, and nothing moves but in a poll.
 */
#include "layer.h"

#include "base/mem/dispose.h"
#include "transport/ofi/line.h"

#include <err.h>
#include <errno.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define DEMAND(condition) ((condition) ? (void)0 : (warnx("the fabric demands %s", #condition), abort()))

enum { MOST_HELD = 16, READ_PARTS = 3, MOST_READS = 2, RAW_KEY_BYTES = 24, SERIAL_BITS = 16 };

struct layer_controls layer_controls;

struct transfer {
	char *bytes;
	size_t length;
	fi_addr_t peer;
	uint64_t offset, key;
	void *context;
	bool is_read;
};

/* A domain, with its one queue and endpoint. It is the context of each. */
struct state {
	struct fid_domain *domain;
	struct fid_cq *cq;
	struct fid_ep *ep;
	struct fid_av *av;
	bool has_received;
	unsigned seed, regions, bound, mapped_keys, receives, serial;
	size_t transfer_count, completion_count;
	struct transfer transfers[MOST_HELD];
	struct fi_cq_msg_entry completions[MOST_HELD];
	struct split_read {
		void *context;
		unsigned parts;
	} reads[MOST_READS];

	/* What Dapple holds in their place. */
	struct fid_domain own_domain;
	struct fid_cq own_cq;
	struct fid_ep own_ep;
};

struct region {
	struct fid_mr own, *real;
	struct state *state;
	char *start;
	size_t length;
	uint64_t access, key;
	bool bound;
};

static int mode(void)
{
	const char *like = getenv("FABRIC_LIKE") ?: "efa";
	if (strcmp(like, "efa") == 0)
		return FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	if (strcmp(like, "cxi") == 0)
		return FI_MR_ENDPOINT | FI_MR_ALLOCATED;
	DEMAND(strcmp(like, "all") == 0);
	return FI_MR_LOCAL | FI_MR_RAW | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT |
	       FI_MR_RMA_EVENT | FI_MR_MMU_NOTIFY;
}

static size_t draw(struct state *state, size_t bound)
{
	return (size_t)rand_r(&state->seed) % bound;
}

static int enable_region(struct region *region)
{
	struct state *state = region->state;
	DEMAND(state->ep && !region->real);
	int error = fi_mr_reg(state->domain, region->start, region->length, region->access, 0, region->key, 0,
	                      &region->real, NULL);
	if (!error && !(mode() & FI_MR_RAW))
		region->own.key = region->key;
	return error;
}

static int close_region(struct fid *fid)
{
	struct region *region = (struct region *)fid;
	struct state *state = region->state;
	DEMAND(region->bound || !(region->access & FI_RECV) || !state->ep || !state->receives);
	state->regions--;
	state->bound -= region->bound;
	int error = region->real ? fi_close(&region->real->fid) : 0;
	dispose(region);
	return error;
}

static int bind_region(struct fid *fid, struct fid *ep, uint64_t flags)
{
	struct region *region = (struct region *)fid;
	DEMAND(mode() & FI_MR_ENDPOINT && ep == &region->state->own_ep.fid && !flags && !region->bound);
	region->bound = true;
	region->state->bound++;
	return 0;
}

static int control_region(struct fid *fid, int command, void *argument)
{
	struct region *region = (struct region *)fid;
	if (command == FI_ENABLE) {
		DEMAND(region->bound);
		return enable_region(region);
	}
	struct fi_mr_raw_attr *raw = argument;
	DEMAND(command == FI_GET_RAW_MR && region->real && *raw->key_size >= RAW_KEY_BYTES);
	*raw->base_addr = (uintptr_t)region->start;
	*raw->key_size = RAW_KEY_BYTES;
	memcpy(raw->raw_key + RAW_KEY_BYTES - sizeof region->key, &region->key, sizeof region->key);
	return 0;
}

static struct fi_ops region_ops = {sizeof region_ops, close_region, bind_region, .control = control_region};

/* A key of the layer's holds the region's start, from which the reader finds the offset that tcp wants. */
static int register_region(struct fid *domain, const void *start, size_t length, uint64_t access,
                           uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **mr, void *context)
{
	struct state *state = domain->context;
	uintptr_t page = (uintptr_t)start & -(uintptr_t)getpagesize();
	DEMAND(!offset && !flags && (mode() & FI_MR_PROV_KEY || key <= UINT32_MAX));
	if (msync((void *)page, (uintptr_t)start - page + length, MS_ASYNC) != 0)
		return -FI_EFAULT;
	if (access & FI_REMOTE_READ && layer_controls.refuses_lending)
		return -FI_ENOMEM;
	struct region *region = malloc(sizeof *region);
	DEMAND(region);
	if (mode() & FI_MR_PROV_KEY)
		key = (uintptr_t)start << SERIAL_BITS | (uint16_t)++state->serial;
	*region = (struct region){
		{{FI_CLASS_MR, context, &region_ops}, region, FI_KEY_NOTAVAIL},
		.state = state,
		.start = (char *)start,
		.length = length,
		.access = access,
		.key = key,
	};
	state->regions++;
	*mr = &region->own;
	int error = mode() & FI_MR_ENDPOINT ? 0 : enable_region(region);
	if (error)
		close_region(&region->own.fid);
	return error;
}

static void check_operation(const struct state *state, const char *bytes, size_t length,
                            const struct region *region, uint64_t access, void *context)
{
	memset(context, 0xee, sizeof(struct fi_context2));
	if (!(mode() & FI_MR_LOCAL) && !region)
		return;
	DEMAND(region && region->state == state && region->real && region->access & access);
	DEMAND(bytes >= region->start && bytes + length <= region->start + region->length);
}

static ssize_t receive(struct fid_ep *ep, void *bytes, size_t length, void *descriptor, fi_addr_t peer,
                       void *context)
{
	struct state *state = ep->fid.context;
	check_operation(state, bytes, length, descriptor, FI_RECV, context);
	state->receives++;
	return fi_recv(state->ep, bytes, length, NULL, peer, context);
}

/* Two that begin at once can lose messages. */
static bool may_begin(const struct state *state, fi_addr_t peer)
{
	char own[64] = "", other[64] = "";
	return fi_getname(&state->ep->fid, own, &(size_t){sizeof own}) == 0 &&
	       fi_av_lookup(state->av, peer, other, &(size_t){sizeof other}) == 0 &&
	       memcmp(own, other, sizeof own) <= 0;
}

static ssize_t hold_send(struct fid_ep *ep, const void *bytes, size_t length, void *descriptor,
                         fi_addr_t peer, void *context)
{
	struct state *state = ep->fid.context;
	check_operation(state, bytes, length, descriptor, FI_SEND, context);
	DEMAND(state->has_received || may_begin(state, peer));
	if (!draw(state, 16))
		return -FI_EAGAIN;
	if (state->transfer_count == MOST_HELD) /* Those for a dead peer stay for ever. */
		return fi_send(state->ep, bytes, length, NULL, peer, context);
	layer_controls.bytes_sent += length;
	if (!layer_controls.loses_sends)
		state->transfers[state->transfer_count++] =
			(struct transfer){(char *)bytes, length, peer, .context = context};
	return 0;
}

static ssize_t hold_read(struct fid_ep *ep, void *bytes, size_t length, void *descriptor, fi_addr_t peer,
                         uint64_t address, uint64_t key, void *context)
{
	struct state *state = ep->fid.context;
	check_operation(state, bytes, length, descriptor, FI_READ, context);
	struct split_read *read = &state->reads[state->reads->parts != 0];
	if (read->parts || state->transfer_count + READ_PARTS > MOST_HELD || !draw(state, 4))
		return -FI_EAGAIN;
	if (mode() & FI_MR_RAW)
		key = ~key;
	uint64_t offset = address - (mode() & FI_MR_VIRT_ADDR ? key >> SERIAL_BITS : 0);
	*read = (struct split_read){context, 0};
	for (size_t i = 0; i < READ_PARTS; i++) {
		size_t from = length * i / READ_PARTS, to = length * (i + 1) / READ_PARTS;
		if (to > from)
			state->transfers[state->transfer_count++] = (struct transfer){
				(char *)bytes + from, to - from, peer, offset + from, key, read, true};
		read->parts += to > from;
	}
	layer_controls.bytes_read += length;
	return 0;
}

static void release_transfers(struct state *state)
{
	while (state->transfer_count && draw(state, 8)) {
		struct transfer *one = &state->transfers[draw(state, state->transfer_count)];
		ssize_t error = one->is_read ? fi_read(state->ep, one->bytes, one->length, NULL, one->peer,
		                                       one->offset, one->key, one->context)
		                             : fi_send(state->ep, one->bytes, one->length, NULL, one->peer,
		                                       one->context);
		if (!error)
			*one = state->transfers[--state->transfer_count];
	}
}

static struct split_read *read_of(struct state *state, void *context)
{
	return context == &state->reads[0] || context == &state->reads[1] ? context : NULL;
}

static ssize_t poll_queue(struct fid_cq *cq, void *entries, size_t most)
{
	struct state *state = cq->fid.context;
	release_transfers(state);
	ssize_t result = 1;
	while (state->completion_count < MOST_HELD && result == 1) {
		struct fi_cq_msg_entry *entry = &state->completions[state->completion_count];
		result = fi_cq_read(state->cq, entry, 1);
		struct split_read *read = result == 1 ? read_of(state, entry->op_context) : NULL;
		state->has_received |= result == 1 && entry->flags & FI_RECV;
		if (read)
			entry->op_context = read->context;
		state->completion_count += result == 1 && (!read || !--read->parts);
	}
	size_t count = 0;
	for (; state->completion_count && count < most && (!count || draw(state, 4)); count++) {
		struct fi_cq_msg_entry *entry = &state->completions[draw(state, state->completion_count)];
		((struct fi_cq_msg_entry *)entries)[count] = *entry;
		*entry = state->completions[--state->completion_count];
	}
	return count ? (ssize_t)count : result;
}

static ssize_t take_error(struct fid_cq *cq, struct fi_cq_err_entry *entry, uint64_t flags)
{
	struct state *state = cq->fid.context;
	ssize_t result = fi_cq_readerr(state->cq, entry, flags);
	if (result == 1 && read_of(state, entry->op_context))
		entry->op_context = read_of(state, entry->op_context)->context;
	return result;
}

static int close_queue(struct fid *cq)
{
	return fi_close(&((struct state *)cq->context)->cq->fid);
}

static int open_queue(struct fid_domain *domain, struct fi_cq_attr *attributes, struct fid_cq **cq,
                      void *context)
{
	static struct fi_ops base = {sizeof base, .close = close_queue};
	static struct fi_ops_cq ops = {sizeof ops, .read = poll_queue, .readerr = take_error};
	struct state *state = domain->fid.context;
	DEMAND(attributes->wait_obj == FI_WAIT_NONE && attributes->format == FI_CQ_FORMAT_MSG);
	state->own_cq = (struct fid_cq){{FI_CLASS_CQ, state, &base}, &ops};
	*cq = &state->own_cq;
	return fi_cq_open(state->domain, attributes, &state->cq, context);
}

static int close_endpoint(struct fid *ep)
{
	struct state *state = ep->context;
	DEMAND(!state->bound);
	int error = state->ep ? fi_close(&state->ep->fid) : 0;
	state->ep = NULL;
	return error;
}

static int bind_endpoint(struct fid *ep, struct fid *other, uint64_t flags)
{
	struct state *state = ep->context;
	return fi_ep_bind(state->ep, other == &state->own_cq.fid ? &state->cq->fid : other, flags);
}

static int control_endpoint(struct fid *ep, int command, void *argument)
{
	return fi_control(&((struct state *)ep->context)->ep->fid, command, argument);
}

static int get_name(struct fid *ep, void *name, size_t *size)
{
	return fi_getname(&((struct state *)ep->context)->ep->fid, name, size);
}

/* As tcp gave it. */
#define PLAIN_INFO(name, info)                                                                               \
	struct fi_domain_attr domain_attributes = *(info)->domain_attr;                                      \
	struct fi_info name = *(info);                                                                       \
	domain_attributes.mr_mode = 0;                                                                       \
	(name).domain_attr = &domain_attributes

static int open_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep, void *context)
{
	static struct fi_ops base = {sizeof base, close_endpoint, bind_endpoint, .control = control_endpoint};
	static struct fi_ops_cm cm = {sizeof cm, .getname = get_name};
	static struct fi_ops_msg msg = {sizeof msg, .recv = receive, .send = hold_send};
	static struct fi_ops_rma rma = {sizeof rma, .read = hold_read};
	struct state *state = domain->fid.context;
	state->own_ep = (struct fid_ep){{FI_CLASS_EP, state, &base}, .cm = &cm, .msg = &msg, .rma = &rma};
	*ep = &state->own_ep;
	PLAIN_INFO(plain, info);
	return fi_endpoint(state->domain, &plain, &state->ep, context);
}

static int open_addresses(struct fid_domain *domain, struct fi_av_attr *attributes, struct fid_av **av,
                          void *context)
{
	struct state *state = domain->fid.context;
	int error = fi_av_open(state->domain, attributes, &state->av, context);
	*av = state->av;
	return error;
}

static int control_domain(struct fid *domain, int command, void *argument)
{
	struct state *state = domain->context;
	DEMAND(mode() & FI_MR_RAW);
	if (command == FI_UNMAP_KEY) {
		state->mapped_keys--;
		return 0;
	}
	struct fi_mr_map_raw *map = argument;
	DEMAND(command == FI_MAP_RAW_MR && map->key_size == RAW_KEY_BYTES);
	memcpy(map->key, map->raw_key + RAW_KEY_BYTES - sizeof *map->key, sizeof *map->key);
	*map->key = ~*map->key;
	state->mapped_keys++;
	return 0;
}

static int close_domain(struct fid *domain)
{
	struct state *state = domain->context;
	DEMAND(!state->ep && !state->regions && !state->mapped_keys);
	int error = state->domain ? fi_close(&state->domain->fid) : 0;
	dispose(state);
	return error;
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain,
                       void *context)
{
	static struct fi_ops base = {sizeof base, close_domain, .control = control_domain};
	static struct fi_ops_domain ops = {sizeof ops, open_addresses, open_queue, .endpoint = open_endpoint};
	static struct fi_ops_mr mr = {sizeof mr, .reg = register_region};
	struct state *state = calloc(1, sizeof *state);
	DEMAND(state);
	state->seed = (unsigned)strtoul(getenv("SUITE_SEED") ?: "1", NULL, 10);
	state->own_domain = (struct fid_domain){{FI_CLASS_DOMAIN, state, &base}, &ops, &mr};
	*domain = &state->own_domain;
	PLAIN_INFO(plain, info);
	return fi_domain(fabric->fid.context, &plain, &state->domain, context);
}

static int close_fabric(struct fid *fabric)
{
	int error = fi_close(fabric->context);
	dispose(fabric);
	return error;
}

/* The linker's names for a wrapper and for what it wraps. */
__typeof__(fi_fabric) layer_fabric __asm__("__wrap_fi_fabric"), real_fabric __asm__("__real_fi_fabric");
__typeof__(fi_getinfo) layer_getinfo __asm__("__wrap_fi_getinfo"), real_getinfo __asm__("__real_fi_getinfo");

int layer_fabric(struct fi_fabric_attr *attributes, struct fid_fabric **fabric, void *context)
{
	static struct fi_ops base = {sizeof base, .close = close_fabric};
	static struct fi_ops_fabric ops = {sizeof ops, .domain = open_domain};
	struct fid_fabric *real;
	int error = real_fabric(attributes, &real, context);
	if (error)
		return error;
	*fabric = malloc(sizeof **fabric);
	DEMAND(*fabric);
	**fabric = (struct fid_fabric){{FI_CLASS_FABRIC, real, &base}, .ops = &ops};
	return 0;
}

int layer_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
                  const struct fi_info *hints, struct fi_info **info)
{
	DEMAND(!(mode() & ~hints->domain_attr->mr_mode) && hints->mode & FI_CONTEXT2);
	DEMAND(!(hints->tx_attr->msg_order & ~FI_ORDER_SAS) && !hints->tx_attr->comp_order);
	DEMAND(hints->domain_attr->data_progress == FI_PROGRESS_MANUAL);
	int error = real_getinfo(version, node, service, flags, hints, info);
	if (error)
		return error;
	(*info)->domain_attr->mr_mode = mode();
	(*info)->domain_attr->mr_key_size = mode() & FI_MR_PROV_KEY ? sizeof(uint64_t) : sizeof(uint32_t);
	return 0;
}

long layer_syscall(long number, ...) __asm__("__wrap_syscall"),
	real_syscall(long number, ...) __asm__("__real_syscall");

/* The line's socket is full at times, too. Like libc's, this reads six arguments however many there are. */
__attribute__((no_sanitize("address"))) long layer_syscall(long number, ...)
{
	static atomic_uint notes;
	long a[6];
	va_list arguments;
	va_start(arguments, number);
	for (size_t i = 0; i < sizeof a / sizeof *a; i++)
		a[i] = va_arg(arguments, long);
	va_end(arguments);
	bool is_note = number == SYS_sendto && (size_t)a[2] == records_size(sizeof(struct note));
	unsigned turn = is_note ? ++notes % 8 : 0;
	if (turn == 3) {
		errno = EAGAIN;
		return -1;
	}
	return real_syscall(number, a[0], a[1], turn == 6 ? a[2] / 2 : a[2], a[3], a[4], a[5]);
}
