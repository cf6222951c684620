#include "soft/responder.h"
#include "base/mem/guarded.h"

static enum outcome find_receive(struct conn *conn, const struct piece *piece, const struct work **receive)
{
	*receive = conn_receive(conn);
	if (unlikely(!*receive))
		return OUTCOME_NO_RECEIVE;
	bool fits = piece->op != OP_SEND || (uint64_t)piece->offset + piece->remaining <= (*receive)->length;
	return likely(fits) ? OUTCOME_DONE : OUTCOME_TOO_LONG;
}

static enum outcome place_send(struct conn *conn, const struct piece *piece, const struct work *receive)
{
	if (unlikely(piece->key) && piece->last && !conn_invalidate(conn, piece->key))
		return OUTCOME_CANNOT_INVALIDATE;
	return likely(conn_scatter(conn, receive, piece->offset, piece->data, piece->length, piece->last))
	               ? OUTCOME_DONE
	               : OUTCOME_BAD_RECEIVE;
}

static bool count(const struct piece *piece, void *word)
{
	if (copies_are_guarded && !memory_probe(word, ATOMIC_BYTES, true))
		return false;
	uint64_t earlier = apply_atomic(piece->op, word, piece->operand, piece->compare);
	memcpy(piece->data, &earlier, sizeof earlier);
	return true;
}

static enum outcome access_memory(struct conn *conn, const struct piece *piece)
{
	void *memory;
	enum outcome outcome = conn_access(conn, piece->op, piece->key, piece->address, piece->remaining,
	                                   piece->length, &memory);
	if (unlikely(outcome != OUTCOME_DONE))
		return outcome;
	bool moved = likely(piece->op < OP_READ)
	                     ? copy_to_program(memory, piece->data, piece->length, piece->last)
	             : piece->op == OP_READ ? copy_from_program(piece->data, memory, piece->length)
	                                    : count(piece, memory);
	return likely(moved) ? OUTCOME_DONE : OUTCOME_BAD_MEMORY;
}

enum outcome responder_carry_out(struct conn *conn, const struct piece *piece)
{
	if (!op_needs_receive(piece->op))
		return access_memory(conn, piece);

	const struct work *receive;
	enum outcome outcome = find_receive(conn, piece, &receive);
	if (likely(outcome == OUTCOME_DONE))
		outcome =
			piece->op == OP_SEND ? place_send(conn, piece, receive) : access_memory(conn, piece);
	if (likely(outcome == OUTCOME_DONE && piece->last))
		conn_complete_receive(conn, (struct arrival){
						    .length = piece->offset + piece->length,
						    .immediate = piece->immediate,
						    .has_immediate = piece->op == OP_WRITE_IMMEDIATE,
						    .solicited = piece->solicited,
					    });
	return outcome;
}

enum outcome responder_locate(struct conn *conn, const struct piece *piece, struct iovec memory[MAX_SEGMENTS],
                              int *count)
{
	const struct work *receive = NULL;
	enum outcome outcome =
		op_needs_receive(piece->op) ? find_receive(conn, piece, &receive) : OUTCOME_DONE;
	if (outcome != OUTCOME_DONE)
		return outcome;
	if (piece->op == OP_SEND) {
		*count = conn_map(conn, receive, piece->offset, piece->length, memory);
		return *count < 0 ? OUTCOME_BAD_RECEIVE : OUTCOME_DONE;
	}
	*count = 1;
	memory->iov_len = piece->length;
	return conn_access(conn, piece->op, piece->key, piece->address, piece->remaining, 0,
	                   &memory->iov_base);
}

const char *outcome_text(enum outcome failure)
{
	static const char *const texts[] = {
		[OUTCOME_NO_RECEIVE] = "a send for which no receive was posted",
		[OUTCOME_BAD_KEY] = "an unknown memory key",
		[OUTCOME_OTHER_ZONE] = "a memory key of another protection zone",
		[OUTCOME_OUT_OF_RANGE] = "an access outside its region",
		[OUTCOME_NO_RIGHT] = "an access that the region's rights do not allow",
		[OUTCOME_MISALIGNED] = "an atomic on a word that is not aligned",
		[OUTCOME_BAD_MEMORY] = "an access to memory that is unmapped or protected",
		[OUTCOME_TOO_LONG] = "a send too long for its receive",
		[OUTCOME_BAD_RECEIVE] = "an unusable receive buffer",
		[OUTCOME_CANNOT_INVALIDATE] = "a key that cannot be invalidated",
	};
	return texts[failure];
}

DAT_DTO_COMPLETION_STATUS receive_status_after(enum outcome failure)
{
	return failure == OUTCOME_TOO_LONG            ? DAT_DTO_ERR_LOCAL_LENGTH
	       : failure == OUTCOME_BAD_RECEIVE       ? DAT_DTO_ERR_LOCAL_PROTECTION
	       : failure == OUTCOME_CANNOT_INVALIDATE ? DAT_DTO_ERR_LOCAL_MM_ERROR
	                                              : DAT_DTO_ERR_FLUSHED;
}

DAT_DTO_COMPLETION_STATUS request_status_after(enum outcome failure)
{
	return failure == OUTCOME_TOO_LONG || failure == OUTCOME_BAD_RECEIVE ? DAT_DTO_ERR_REMOTE_RESPONDER
	                                                                     : DAT_DTO_ERR_REMOTE_ACCESS;
}
