/* What the examples share: opening an adapter, registering memory and connecting. Any failure exits. */
#pragma once

#include <dat2/udat.h>

#include <stddef.h>

enum {
	QUALIFIER = 7471, /* What a port is to TCP. */
	MESSAGE_BYTES = 256,
};

#define CHECK(call) check(call, #call)
void check(DAT_RETURN status, const char *what);

struct adapter {
	DAT_IA_HANDLE ia;
	DAT_PZ_HANDLE pz;
	DAT_EVD_HANDLE callers;      /* Requests for a connection. */
	DAT_EVD_HANDLE connections;  /* The beginning and the end of each. */
	DAT_EVD_HANDLE transfers;    /* The completion of everything that is posted. */
	DAT_EVD_HANDLE asynchronous; /* Whatever else the adapter has to tell. */
};

/* Opens "dapple", or what DAPPLE_IA names. An abrupt dat_ia_close() frees all that was made on it. */
struct adapter adapter_open(void);

/* Returns the key for local use. `remote_key` may be NULL. */
DAT_LMR_CONTEXT register_memory(const struct adapter *adapter, void *memory, size_t length,
                                DAT_MEM_PRIV_FLAGS rights, DAT_RMR_CONTEXT *remote_key);
DAT_LMR_TRIPLET segment(void *memory, size_t length, DAT_LMR_CONTEXT key);

DAT_EP_HANDLE endpoint_create(const struct adapter *adapter);
DAT_PSP_HANDLE start_listening(const struct adapter *adapter);

/* Listens, and returns once `ep` is connected to the first caller, who gets the private data. */
void accept_one(const struct adapter *adapter, DAT_EP_HANDLE ep, void *private_data, DAT_COUNT size);

/* Returns once `ep` is connected, with the server's private data. */
DAT_CONNECTION_EVENT_DATA connect_to(const struct adapter *adapter, DAT_EP_HANDLE ep, const char *host);
void disconnect(const struct adapter *adapter, DAT_EP_HANDLE ep);

/* Sleeps until the next event, which must be the expected one. */
DAT_EVENT_DATA await_event(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER expected);

/* The same for a transfer: with any outcome, or with success. */
DAT_DTO_COMPLETION_EVENT_DATA await_completion(const struct adapter *adapter);
DAT_DTO_COMPLETION_EVENT_DATA await_success(const struct adapter *adapter);
