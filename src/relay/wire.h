/* Batches of records over one endpoint of the fabric, with credits for the other end's receives. */
#pragma once

#include "relay/fabric.h"
#include "relay/records.h"

/* A cookie is the address of the wire, plus one of these. */
enum post_kind { POST_RECEIVE, POST_SEND, POST_TRANSFER, POST_KIND_MASK };

/* One end of a connection on the fabric. A post that fails disconnects it. */
struct wire {
	DAT_PZ_HANDLE zone; /* Its own, so that no key of another connection works on it. */
	DAT_EP_HANDLE ep;
	uint32_t outstanding; /* Posts of every kind whose completion has not been seen. */
	struct batches {
		struct batch in[BATCHES], out[BATCHES];
	} * batches;
	struct region region;

	uint32_t received, announced;
	uint32_t sent, sends_completed, credited;
	uint32_t restarted; /* The batch that was last put into out[0], because none was under way. */
	uint32_t filled;    /* Bytes of records in the next batch. */
};

/* Posts the receives, once `zone` and `ep` are set. */
DAT_RETURN wire_prepare(struct wire *wire, const struct fabric *fabric);

/* Once the endpoint and the zone's other regions are gone. Frees the zone too. */
void wire_destroy(struct wire *wire);

void wire_disconnect(const struct wire *wire);

/* Takes a record in host order, and returns the place for its body. NULL if it has to wait for credit. */
uint8_t *wire_append(struct wire *wire, struct record record);
void wire_flush(struct wire *wire);

/* Hands each record of the batch that has arrived to `take`, in host order. False if one is wrong. */
bool wire_receive(struct wire *wire, uint32_t size,
                  bool (*take)(struct wire *wire, struct record record, const uint8_t *body));

void wire_transfer(struct wire *wire, bool pull, DAT_LMR_TRIPLET local, DAT_RMR_TRIPLET remote);
