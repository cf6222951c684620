/* Where devices differ in ways that no attribute tells. tests/verbs/card/README.md has the sources. */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

struct family {
	bool mlx5, rxe, siw;

	/*
	 * A failure is reported for the request that failed. Others blame the oldest that they have not
	 * reported, though it may have succeeded, so there every request has to be signalled.
	 */
	bool exact_failures;

	/* A small message is copied to its receive's address by ibv_poll_cq(), and cannot be made not to. */
	bool places_at_poll;
};

struct family family_of(struct ibv_device *device, const struct ibv_device_attr *attributes,
                        const struct ibv_port_attr *port);

/* Of a send queue with a usual number of segments and no inline data. */
int family_deepest_send_queue(const struct family *family, const struct ibv_device_attr *attributes);

/* As ibv_create_qp(). */
struct ibv_qp *family_create_qp(const struct family *family, struct ibv_pd *pd,
                                struct ibv_qp_init_attr *shape);
