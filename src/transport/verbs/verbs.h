/*
 * Adapters on RDMA devices. port/ knows a device and its addresses. qp/ is the data path, in which each
 * connection has a queue pair of its own. cm/ has the three connection managers, each a transport.
 *
 * rdma-core frees memory in most calls that make, find or destroy something, and the kernel may wait for the
 * network in some. So those calls are made without_lock(). A function that does so is marked [steps out]: it
 * needs the IA's lock and no other, and its caller has to expect that anything has changed.
 */
#pragma once

#include "core/backend.h"

extern const struct transport_ops cma_transport, scm_transport, ucm_transport;
extern const struct backend verbs_backend; /* Of all three. */
