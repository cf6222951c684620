/* The card's process: the hardware and the kernel. It has one thread. Verbs return 0 or an errno. */
#pragma once

#include "base/list.h"
#include "protocol.h"

#include <stdatomic.h>
#include <sys/types.h>

extern const struct profile *profile;
extern _Atomic uint32_t *completion_counts;

static inline bool has_habit(enum habit habit)
{
	return profile->habits & habit;
}

enum kind { CHANNEL, PD, MR, MW, CQ, SRQ, QP, AH, CM_ID };

/* The first member of each. */
struct object {
	enum kind kind;
	handle_t handle;
	struct channel *owner;
	struct list node; /* Among the owner's. */
	void *subject;
	struct object *uses[4]; /* Which cannot be destroyed before this. */
	uint32_t users;
	uint32_t reported; /* Events that the program has taken, and has to acknowledge. */
};

struct channel {
	struct object object;
	int fd;
	pid_t process;
	struct list objects, events;
	bool rung; /* A byte is on its way. */
};

/* A region, or a window. */
struct memory {
	struct object object;
	struct object *pd;
	uint32_t key;
	uint64_t start, length, base;
	unsigned access;
	handle_t qp; /* Of a window: to which it is bound, or 0. */
	bool lost;   /* The card has pages that the program no longer sees. */
};

struct cq {
	struct object object;
	handle_t channel;
	uint32_t capacity;
	struct list entries;
	enum { UNARMED, ARMED, ARMED_FOR_SOLICITED } armed;
};

struct receive_queue {
	struct list posted;
	uint32_t depth, segments, used; /* A place is used until its completion has been polled. */
	struct object *pd;
};

struct srq {
	struct object object;
	struct receive_queue receives;
};

struct ah {
	struct object object;
	struct ibv_ah_attr address;
};

struct qp {
	struct object object;
	struct object *pd;
	struct cq *send_cq, *recv_cq;
	struct srq *srq;
	enum ibv_qp_type type;
	bool signal_all, places_at_poll;
	struct ibv_qp_attr attributes;
	struct receive_queue receives;
	struct list requests, unreported; /* The latter have succeeded unsignalled. */
	uint32_t posted, reaped;
	uint64_t due_ns; /* When it gives up on its oldest request, or flushes. */
	bool said_last;
	handle_t cm_id; /* On iWARP, while it is connected. */
	struct list busy;
};

/* objects.c */
void *object_create(enum kind kind, size_t size, struct channel *owner, struct call *call);
void *object_find(handle_t handle, enum kind kind);
void object_use(struct object *user, void *used);
void object_destroy(struct object *object);
int object_serve(struct call *call);
struct channel *channel_open(int fd, pid_t process, struct call *call);
void channel_close(struct channel *channel);
void event_raise(struct channel *channel, struct object *about, struct event event);

/* For what would corrupt memory, hang or leak on a real card. Ends the program, and fails the run. */
__attribute__((format(printf, 2, 3))) int breach(const struct object *object, const char *format, ...);
extern unsigned breaches;

/* verbs.c */
int verbs_serve(struct object *object, struct call *call);
void verbs_destroy(struct object *object);
bool address_is_valid(const struct ibv_ah_attr *address);

/* queues.c */
int queues_serve(struct object *object, struct call *call);
void queues_discard(struct qp *qp);
void list_free(struct list *list);
void qp_fail(struct qp *qp);

/* Returns whether some are waiting. */
bool queues_run(void);

/* wire.c: carries out a request. */
enum { NO_ANSWER = -1, NOT_READY = -2 }; /* Beside enum ibv_wc_status. */
struct work {
	struct list node;
	uint32_t number;
	struct posting posting;
};
int wire_carry(struct qp *qp, const struct posting *request);

/* Completes the oldest receive. */
void receive_complete(struct qp *qp, struct completion completion, bool solicited);

static inline struct receive_queue *receives_of(struct qp *qp)
{
	return qp->srq ? &qp->srq->receives : &qp->receives;
}

/* manager.c */
int manager_serve(struct object *object, struct call *call);
void manager_destroy(struct object *object);
void manager_close_stream(struct qp *qp);
