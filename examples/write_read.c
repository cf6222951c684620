/*
 * One-sided transfers. The client reads the server's notice board and then overwrites it. The server takes
 * no part in either: it only tells where the board is.
 *
 *     write_read
 *     write_read HOST TEXT
 */
#include "common.h"

#include <endian.h>
#include <err.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

/* The private data of the accept. Big-endian, since the hosts may differ. */
struct invitation {
	uint64_t address;
	uint32_t length, key;
};

static void serve(const struct adapter *adapter, DAT_EP_HANDLE ep)
{
	static char board[MESSAGE_BYTES] = "nothing yet";
	DAT_RMR_CONTEXT key;
	register_memory(adapter, board, sizeof board,
	                DAT_MEM_PRIV_LOCAL_WRITE_FLAG | DAT_MEM_PRIV_REMOTE_READ_FLAG |
	                        DAT_MEM_PRIV_REMOTE_WRITE_FLAG,
	                &key);
	struct invitation invitation = {htobe64((uintptr_t)board), htobe32(sizeof board), htobe32(key)};
	accept_one(adapter, ep, &invitation, sizeof invitation);

	/* A write raises no event here. The client's leaving says that it is done; a send could, too. */
	await_event(adapter->connections, DAT_CONNECTION_EVENT_DISCONNECTED);
	printf("the board says: %.*s\n", (int)sizeof board, board);
}

static DAT_RMR_TRIPLET find_board(DAT_CONNECTION_EVENT_DATA accepted)
{
	struct invitation invitation;
	if (accepted.private_data_size < (DAT_COUNT)sizeof invitation) /* Devices may pad it. */
		errx(1, "that server has no board");
	memcpy(&invitation, accepted.private_data, sizeof invitation);
	return (DAT_RMR_TRIPLET){
		.virtual_address = be64toh(invitation.address),
		.segment_length = be32toh(invitation.length),
		.rmr_context = be32toh(invitation.key),
	};
}

static void visit(const struct adapter *adapter, DAT_EP_HANDLE ep, const char *host, const char *text)
{
	static char copy[MESSAGE_BYTES];
	/* On iWARP cards, the answer to a read is a remote write. */
	DAT_LMR_CONTEXT key = register_memory(adapter, copy, sizeof copy,
	                                      DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_LOCAL_WRITE_FLAG |
	                                              DAT_MEM_PRIV_REMOTE_WRITE_FLAG,
	                                      NULL);
	DAT_LMR_TRIPLET local = segment(copy, sizeof copy, key);
	DAT_RMR_TRIPLET board = find_board(connect_to(adapter, ep, host));
	DAT_DTO_COOKIE unused = {0};

	CHECK(dat_ep_post_rdma_read(ep, 1, &local, unused, &board, DAT_COMPLETION_DEFAULT_FLAG));
	await_success(adapter);
	printf("the board said: %.*s\n", (int)sizeof copy, copy);

	snprintf(copy, sizeof copy, "%s", text);
	CHECK(dat_ep_post_rdma_write(ep, 1, &local, unused, &board, DAT_COMPLETION_DEFAULT_FLAG));
	await_success(adapter);
	disconnect(adapter, ep);
}

int main(int count, char **arguments)
{
	if (count != 1 && count != 3)
		errx(2, "usage: write_read [HOST TEXT]");
	struct adapter adapter = adapter_open();
	DAT_EP_HANDLE ep = endpoint_create(&adapter);
	if (count == 1)
		serve(&adapter, ep);
	else
		visit(&adapter, ep, arguments[1], arguments[2]);
	CHECK(dat_ia_close(adapter.ia, DAT_CLOSE_ABRUPT_FLAG));
}
