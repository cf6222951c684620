/* One request, from the check of its keys to the last byte in the peer's memory. */
#include "card.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <sys/uio.h>

enum { PIECE = 1 << 18, WORD = 8, MTU = 4096, MEMBER = 0x8000 };

/* Checked memory: of a process, or of the card itself if that is 0. A NULL start stands for lost pages. */
struct span {
	pid_t process;
	int count;
	struct iovec pieces[MOST_SEGMENTS];
	uint64_t length;
};

static struct span own_span(const void *bytes, size_t length)
{
	return (struct span){.count = 1, .pieces = {{(void *)bytes, length}}, .length = length};
}

static bool extend(struct span *span, const struct memory *memory, const struct object *pd, uint64_t address,
                   uint64_t length, unsigned access)
{
	if (!memory || memory->pd != pd || (memory->access & access) != access || address < memory->base ||
	    length > memory->length || address - memory->base > memory->length - length)
		return false;
	void *start = memory->lost ? NULL : (void *)(uintptr_t)(memory->start + address - memory->base);
	span->process = pd->owner->process;
	span->pieces[span->count++] = (struct iovec){start, length};
	span->length += length;
	return true;
}

static struct memory *find_region(uint32_t key)
{
	struct memory *region = object_find(key >> 8, MR);
	return region && region->key == key ? region : NULL;
}

static struct memory *find_window(uint32_t key, const struct qp *qp)
{
	struct memory *window = object_find(key >> 8, MW);
	return window && window->key == key && window->qp == qp->object.handle ? window : NULL;
}

/* Segments beyond the first `most` bytes are not looked at. One of no bytes stands for 2 GiB. */
static bool local_span(struct span *span, const struct object *pd, const struct posting *posting,
                       uint64_t most, unsigned access)
{
	*span = (struct span){0};
	for (int i = 0; i < posting->wr.num_sge && span->length < most; i++) {
		const struct ibv_sge *segment = &posting->segments[i];
		uint64_t length =
			segment->length ? MIN(segment->length, most - span->length) : UINT32_C(1) << 31;
		if (!extend(span, find_region(segment->lkey), pd, segment->addr, length, access))
			return false;
	}
	return true;
}

static bool remote_span(struct span *span, const struct qp *qp, uint32_t key, uint64_t address,
                        uint64_t length, unsigned access)
{
	*span = (struct span){0};
	const struct memory *memory = find_region(key) ? find_region(key) : find_window(key, qp);
	if (!(qp->attributes.qp_access_flags & access))
		return false;
	if (!length)
		return memory || access != IBV_ACCESS_REMOTE_WRITE || !has_habit(CHECKS_EMPTY_WRITES);
	return extend(span, memory, qp->pd, address, length, access);
}

/* False if the process has died. Pages that it has only unmapped would still be pinned. */
static bool access_span(const struct span *span, uint64_t offset, uint8_t *bytes, size_t length, bool write)
{
	for (const struct iovec *piece = span->pieces; length; piece++) {
		size_t skipped = MIN(offset, piece->iov_len), size = MIN(piece->iov_len - skipped, length);
		struct iovec here = {bytes, size}, there = {(uint8_t *)piece->iov_base + skipped, size};
		if (size && !span->process)
			memcpy(write ? there.iov_base : bytes, write ? bytes : there.iov_base, size);
		else if (size && piece->iov_base &&
		         (write ? process_vm_writev : process_vm_readv)(span->process, &here, 1, &there, 1,
		                                                        0) < 0 &&
		         errno == ESRCH)
			return false;
		offset -= skipped;
		bytes += size;
		length -= size;
	}
	return true;
}

/* The last word goes by itself, after the rest. */
static bool copy(const struct span *to, uint64_t offset, const struct span *from)
{
	static uint8_t buffer[PIECE];
	for (uint64_t done = 0, size; done < from->length; done += size) {
		size = MIN(from->length - done, (uint64_t)PIECE);
		size_t tail = done + size == from->length ? MIN(size, (size_t)WORD) : 0;
		if (!access_span(from, done, buffer, size, false))
			return false;
		buffer[0] ^= has_habit(GARBLES) && done && size > WORD;
		if (!access_span(to, offset + done, buffer, size - tail, true) ||
		    !access_span(to, offset + done + size - tail, buffer + size - tail, tail, true))
			return false;
	}
	return true;
}

static bool reaches(const struct qp *qp, const struct ibv_ah_attr *address, const struct qp *peer)
{
	if (!peer || peer->type != qp->type || peer->attributes.qp_state < IBV_QPS_RTR ||
	    peer->attributes.qp_state > IBV_QPS_RTS)
		return false;
	if (profile->fabric == IWARP)
		return true;
	uint16_t own = card_pkeys[qp->attributes.pkey_index], other = card_pkeys[peer->attributes.pkey_index];
	if ((own | MEMBER) != (other | MEMBER) || !((own | other) & MEMBER))
		return false;
	struct ibv_gid_entry source;
	return (profile->fabric != INFINIBAND || address->dlid == CARD_LID) &&
	       (!address->is_global || (profile_gid(profile, address->grh.sgid_index, &source) &&
	                                memcmp(&source.gid, &address->grh.dgid, sizeof source.gid) == 0));
}

static int refuse(struct qp *peer, enum ibv_wc_status status)
{
	int type = status == IBV_WC_REM_ACCESS_ERR ? IBV_EVENT_QP_ACCESS_ERR : IBV_EVENT_QP_REQ_ERR;
	event_raise(peer->object.owner, &peer->object, (struct event){.type = type});
	qp_fail(peer);
	return (int)status;
}

static int fail_receive(struct qp *peer, enum ibv_wc_status own, enum ibv_wc_status senders)
{
	receive_complete(peer, (struct completion){.wc.status = own}, false);
	qp_fail(peer);
	return (int)senders;
}

static void unbind(struct memory *window)
{
	if (window->object.uses[1])
		window->object.uses[1]->users--;
	window->object.uses[1] = NULL;
	window->qp = 0;
}

static int deliver(struct qp *peer, const struct ibv_send_wr *wr, const struct span *message,
                   struct ibv_wc wc)
{
	struct receive_queue *queue = receives_of(peer);
	if (list_empty(&queue->posted))
		return NOT_READY;
	const struct posting *receive = &container_of(queue->posted.next, struct work, node)->posting;
	uint32_t header = peer->type == IBV_QPT_UD ? sizeof(struct ibv_grh) : 0;
	struct completion completion = {.wc = wc};
	completion.wc.opcode = IBV_WC_RECV;
	completion.wc.byte_len = header + (uint32_t)message->length;
	if (completion.wc.byte_len > receive->length)
		return fail_receive(peer, IBV_WC_LOC_LEN_ERR, IBV_WC_REM_INV_REQ_ERR);
	if (wr->opcode == IBV_WR_SEND_WITH_INV) {
		struct memory *window = find_window(wr->invalidate_rkey, peer);
		if (!window)
			return fail_receive(peer, IBV_WC_LOC_ACCESS_ERR, IBV_WC_REM_ACCESS_ERR);
		unbind(window);
		completion.wc.wc_flags |= IBV_WC_WITH_INV;
		completion.wc.invalidated_rkey = wr->invalidate_rkey;
	}
	struct span sink;
	if (peer->places_at_poll && !header && message->length &&
	    message->length <= MIN(receive->segments[0].length, (uint32_t)PLACED_AT_POLL)) {
		completion.address = receive->segments[0].addr;
		completion.length = (uint32_t)message->length;
		sink = own_span(completion.bytes, completion.length);
	} else if (!local_span(&sink, queue->pd, receive, completion.wc.byte_len, IBV_ACCESS_LOCAL_WRITE)) {
		return fail_receive(peer, IBV_WC_LOC_PROT_ERR, IBV_WC_REM_OP_ERR);
	}
	if (!copy(&sink, header, message))
		return NO_ANSWER;
	receive_complete(peer, completion, wr->send_flags & IBV_SEND_SOLICITED);
	return IBV_WC_SUCCESS;
}

static int send_datagram(struct qp *qp, const struct posting *request, const struct span *message)
{
	const struct ah *ah = object_find(request->target, AH);
	struct qp *peer = object_find(request->wr.wr.ud.remote_qpn, QP);
	if (!ah)
		return IBV_WC_LOC_QP_OP_ERR;
	if (message->length > MTU)
		return IBV_WC_LOC_LEN_ERR;
	struct ibv_wc wc = {.src_qp = qp->object.handle,
	                    .slid = profile->fabric == INFINIBAND ? CARD_LID : 0,
	                    .wc_flags = ah->address.is_global ? IBV_WC_GRH : 0};
	if (reaches(qp, &ah->address, peer) && peer->attributes.qkey == request->wr.wr.ud.remote_qkey)
		deliver(peer, &request->wr, message, wc);
	return IBV_WC_SUCCESS;
}

static int write_to(struct qp *peer, const struct ibv_send_wr *wr, const struct span *source)
{
	bool immediate = wr->opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
	struct span sink;
	if (!remote_span(&sink, peer, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr, source->length,
	                 IBV_ACCESS_REMOTE_WRITE))
		return refuse(peer, IBV_WC_REM_ACCESS_ERR);
	if (immediate && list_empty(&receives_of(peer)->posted))
		return NOT_READY;
	if (!copy(&sink, 0, source))
		return NO_ANSWER;
	struct ibv_wc wc = {.opcode = IBV_WC_RECV_RDMA_WITH_IMM,
	                    .byte_len = (uint32_t)source->length,
	                    .imm_data = wr->imm_data,
	                    .wc_flags = IBV_WC_WITH_IMM};
	if (immediate)
		receive_complete(peer, (struct completion){.wc = wc}, wr->send_flags & IBV_SEND_SOLICITED);
	return IBV_WC_SUCCESS;
}

static int read_from(struct qp *peer, const struct ibv_send_wr *wr, const struct span *sink)
{
	struct span source;
	if (!remote_span(&source, peer, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr, sink->length,
	                 IBV_ACCESS_REMOTE_READ))
		return refuse(peer, IBV_WC_REM_ACCESS_ERR);
	return copy(sink, 0, &source) ? IBV_WC_SUCCESS : NO_ANSWER;
}

static int act_atomically(struct qp *peer, const struct ibv_send_wr *wr, const struct span *sink)
{
	struct span target;
	uint64_t before = 0, after;
	if (wr->wr.atomic.remote_addr % WORD || sink->length != WORD)
		return refuse(peer, IBV_WC_REM_INV_REQ_ERR);
	if (!remote_span(&target, peer, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr, WORD,
	                 IBV_ACCESS_REMOTE_ATOMIC))
		return refuse(peer, IBV_WC_REM_ACCESS_ERR);
	if (!access_span(&target, 0, (uint8_t *)&before, WORD, false))
		return NO_ANSWER;
	if (wr->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		after = before + wr->wr.atomic.compare_add;
	else
		after = before == wr->wr.atomic.compare_add ? wr->wr.atomic.swap : before;
	if (after != before)
		access_span(&target, 0, (uint8_t *)&after, WORD, true);
	access_span(sink, 0, (uint8_t *)&before, WORD, true);
	return IBV_WC_SUCCESS;
}

static int bind_window(struct qp *qp, const struct posting *request)
{
	const struct ibv_mw_bind_info *info = &request->wr.bind_mw.bind_info;
	struct memory *window = object_find(request->wr.bind_mw.rkey >> 8, MW);
	struct memory *region = object_find(request->target, MR);
	bool changes = info->mw_access_flags & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC);
	struct span span = {0};
	if (!window || window->qp || window->pd != qp->pd ||
	    !extend(&span, region, qp->pd, info->addr, info->length,
	            IBV_ACCESS_MW_BIND | (changes ? IBV_ACCESS_LOCAL_WRITE : 0)))
		return IBV_WC_MW_BIND_ERR;
	object_use(&window->object, region);
	window->key = request->wr.bind_mw.rkey;
	window->start = (uintptr_t)span.pieces[0].iov_base;
	window->length = info->length;
	window->base = info->mw_access_flags & IBV_ACCESS_ZERO_BASED ? 0 : info->addr;
	window->access = info->mw_access_flags;
	window->qp = qp->object.handle;
	return IBV_WC_SUCCESS;
}

int wire_carry(struct qp *qp, const struct posting *request)
{
	const struct ibv_send_wr *wr = &request->wr;
	if (wr->opcode == IBV_WR_BIND_MW)
		return bind_window(qp, request);
	bool fetches = wr->opcode >= IBV_WR_RDMA_READ && wr->opcode <= IBV_WR_ATOMIC_FETCH_AND_ADD;
	/* iWARP answers a read with writes. */
	unsigned sink_access =
		IBV_ACCESS_LOCAL_WRITE | (profile->fabric == IWARP ? IBV_ACCESS_REMOTE_WRITE : 0);
	struct span local = own_span(request->bytes, request->length);
	if (!(wr->send_flags & IBV_SEND_INLINE) &&
	    !local_span(&local, qp->pd, request, UINT64_MAX, fetches ? sink_access : 0))
		return IBV_WC_LOC_PROT_ERR;
	if (local.length > profile->max_message)
		return IBV_WC_LOC_LEN_ERR;
	if (qp->type == IBV_QPT_UD)
		return send_datagram(qp, request, &local);

	struct qp *peer = object_find(qp->attributes.dest_qp_num, QP);
	if (!reaches(qp, &qp->attributes.ah_attr, peer) ||
	    peer->attributes.dest_qp_num != qp->object.handle ||
	    peer->attributes.rq_psn != qp->attributes.sq_psn)
		return NO_ANSWER;
	if (peer->attributes.path_mtu != qp->attributes.path_mtu ||
	    (fetches && (!qp->attributes.max_rd_atomic ||
	                 qp->attributes.max_rd_atomic > peer->attributes.max_dest_rd_atomic)))
		return refuse(peer, IBV_WC_REM_INV_REQ_ERR);
	if (fetches)
		return (wr->opcode == IBV_WR_RDMA_READ ? read_from : act_atomically)(peer, wr, &local);
	if (wr->opcode == IBV_WR_SEND || wr->opcode == IBV_WR_SEND_WITH_INV)
		return deliver(peer, wr, &local, (struct ibv_wc){0});
	return write_to(peer, wr, &local);
}
