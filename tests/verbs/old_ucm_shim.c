/*
 * Preloaded into the old library, whose ucm and UD know only LIDs, so that they work on RoCE within one port:
 * the port gets a LID, and every address handle a route to the port's own first GID.
 */
#include <dlfcn.h>
#include <infiniband/verbs.h>

static int (*query_port)(struct ibv_context *, uint8_t, struct ibv_port_attr *, size_t);

static int query_port_with_lid(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attributes,
                               size_t size)
{
	int error = query_port(context, port, attributes, size);
	attributes->lid = 1;
	return error;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	struct ibv_context *(*open_device)(struct ibv_device *) = dlsym(RTLD_NEXT, "ibv_open_device");
	struct ibv_context *context = open_device(device);
	struct verbs_context *calls = context ? verbs_get_ctx(context) : NULL;
	if (calls) {
		query_port = calls->query_port;
		calls->query_port = query_port_with_lid;
	}
	return context;
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	struct ibv_ah *(*create_ah)(struct ibv_pd *, struct ibv_ah_attr *) =
		dlsym(RTLD_NEXT, "ibv_create_ah");
	struct ibv_ah_attr routed = *attr;
	routed.is_global = 1;
	routed.grh = (struct ibv_global_route){.hop_limit = 1};
	return ibv_query_gid(pd->context, attr->port_num, 0, &routed.grh.dgid) == 0 ? create_ah(pd, &routed)
	                                                                            : NULL;
}
