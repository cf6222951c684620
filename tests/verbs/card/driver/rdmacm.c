/* librdmacm, for a program that makes its own queue pairs. */
#include "driver.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct event_channel {
	struct rdma_event_channel cm;
	struct channel channel;
};

struct id {
	struct rdma_cm_id cm;
	handle_t handle;
	uint32_t acknowledged;
};

struct cm_event {
	struct rdma_cm_event cm;
	uint8_t data[MOST_CM_DATA];
};

static struct ibv_context *shared; /* It is never closed. */

static void open_context(void)
{
	shared = ibv_open_device(the_device());
}

static void join_device(struct rdma_cm_id *id)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, open_context);
	id->verbs = shared;
	id->port_num = 1;
}

static int result_of(int error)
{
	if (error)
		errno = error;
	return error ? -1 : 0;
}

static int ask_about(struct rdma_cm_id *id, struct call *call)
{
	call->handle = ((struct id *)id)->handle;
	return result_of(ask(call));
}

struct rdma_event_channel *rdma_create_event_channel(void)
{
	use_heap();
	struct event_channel *made = calloc(1, sizeof *made);
	if (!made || (errno = channel_open(&made->channel))) {
		free(made);
		return NULL;
	}
	made->cm.fd = made->channel.fd;
	return &made->cm;
}

void rdma_destroy_event_channel(struct rdma_event_channel *channel)
{
	channel_close(&(struct channel){channel->fd, ((struct event_channel *)channel)->channel.handle});
	free(channel);
}

int rdma_create_id(struct rdma_event_channel *channel, struct rdma_cm_id **id, void *context,
                   enum rdma_port_space ps)
{
	struct id *made = calloc(1, sizeof *made);
	struct call call = {.verb = CM_CREATE,
	                    .handle = ((struct event_channel *)channel)->channel.handle,
	                    .subject = made};
	int error = made ? ask(&call) : ENOMEM;
	if (error) {
		free(made);
		return result_of(error);
	}
	*made = (struct id){{.channel = channel, .context = context, .ps = ps}, .handle = call.handle};
	*id = &made->cm;
	return 0;
}

int rdma_destroy_id(struct rdma_cm_id *id)
{
	int error = destroy(((struct id *)id)->handle, &((struct id *)id)->acknowledged);
	free(id);
	return result_of(error);
}

int rdma_bind_addr(struct rdma_cm_id *id, struct sockaddr *addr)
{
	id->route.addr.src_sin = *(struct sockaddr_in *)addr;
	join_device(id);
	return ask_about(id, &(struct call){.verb = CM_BIND, .address = id->route.addr.src_sin});
}

int rdma_listen(struct rdma_cm_id *id, int backlog)
{
	(void)backlog;
	return ask_about(id, &(struct call){.verb = CM_LISTEN});
}

int rdma_resolve_addr(struct rdma_cm_id *id, struct sockaddr *src_addr, struct sockaddr *dst_addr,
                      int timeout_ms)
{
	(void)src_addr, (void)timeout_ms;
	id->route.addr.dst_sin = *(struct sockaddr_in *)dst_addr;
	join_device(id);
	return ask_about(id, &(struct call){.verb = CM_RESOLVE_ADDRESS, .address = id->route.addr.dst_sin});
}

int rdma_resolve_route(struct rdma_cm_id *id, int timeout_ms)
{
	(void)timeout_ms;
	use_heap();
	return ask_about(id, &(struct call){.verb = CM_RESOLVE_ROUTE});
}

int rdma_set_option(struct rdma_cm_id *id, int level, int optname, void *optval, size_t optlen)
{
	(void)id, (void)optval;
	return result_of(level == RDMA_OPTION_ID && optname == RDMA_OPTION_ID_TOS && optlen == 1 ? 0
	                                                                                         : ENOSYS);
}

int rdma_init_qp_attr(struct rdma_cm_id *id, struct ibv_qp_attr *qp_attr, int *qp_attr_mask)
{
	struct call call = {.verb = CM_QP_ATTRIBUTES, .modify.attributes = *qp_attr};
	int result = ask_about(id, &call);
	*qp_attr = call.modify.attributes;
	*qp_attr_mask = call.modify.mask;
	return result;
}

static int ask_with_terms(struct rdma_cm_id *id, enum verb verb, const struct rdma_conn_param *parameters)
{
	struct call call = {.verb = verb, .terms.parameters = *parameters};
	if (parameters->private_data_len)
		memcpy(call.terms.data, parameters->private_data, parameters->private_data_len);
	return ask_about(id, &call);
}

int rdma_connect(struct rdma_cm_id *id, struct rdma_conn_param *conn_param)
{
	use_heap();
	return ask_with_terms(id, CM_CONNECT, conn_param);
}

int rdma_accept(struct rdma_cm_id *id, struct rdma_conn_param *conn_param)
{
	return ask_with_terms(id, CM_ACCEPT, conn_param);
}

int rdma_reject(struct rdma_cm_id *id, const void *private_data, uint8_t private_data_len)
{
	return ask_with_terms(id, CM_REJECT,
	                      &(struct rdma_conn_param){private_data, .private_data_len = private_data_len});
}

int rdma_establish(struct rdma_cm_id *id)
{
	return ask_about(id, &(struct call){.verb = CM_ESTABLISH});
}

int rdma_notify(struct rdma_cm_id *id, enum ibv_event_type event)
{
	(void)event;
	return ask_about(id, &(struct call){.verb = CM_NOTIFY});
}

int rdma_disconnect(struct rdma_cm_id *id)
{
	return ask_about(id, &(struct call){.verb = CM_DISCONNECT});
}

int rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **event)
{
	struct cm_event *made = calloc(1, sizeof *made);
	struct id *called = calloc(1, sizeof *called);
	struct call call = {.subject = called};
	if (!made || !called || channel_take_event(&((struct event_channel *)channel)->channel, &call) != 0) {
		free(made);
		free(called);
		return -1;
	}
	made->cm = (struct rdma_cm_event){call.event.subject, NULL, (enum rdma_cm_event_type)call.event.type,
	                                  call.event.status, .param.conn = call.event.terms.parameters};
	memcpy(made->data, call.event.terms.data, sizeof made->data);
	made->cm.param.conn.private_data = made->cm.param.conn.private_data_len ? made->data : NULL;
	*event = &made->cm;
	if (!call.event.caller) {
		free(called);
		return 0;
	}
	struct rdma_cm_id *listener = made->cm.listen_id = made->cm.id;
	*called =
		(struct id){{.channel = channel, .context = listener->context}, .handle = call.event.caller};
	called->cm.route.addr.src_sin = called->cm.route.addr.dst_sin = call.event.address;
	join_device(&called->cm);
	made->cm.id = &called->cm;
	return 0;
}

int rdma_ack_cm_event(struct rdma_cm_event *event)
{
	acknowledge(&((struct id *)(event->listen_id ? event->listen_id : event->id))->acknowledged, 1);
	free(event);
	return 0;
}
