/* Opening and closing. Until a connection is accepted, it is the private TCP transport's. */
#include "transport/ofi/ofi.h"

#include "base/log.h"
#include "base/mem/dispose.h"
#include "base/settings.h"
#include "net/host.h"
#include "soft/backend.h"
#include "transport/ofi/circuit.h"

#include <errno.h>
#include <rdma/fi_errno.h>
#include <stdio.h>
#include <stdlib.h>

struct choice {
	char provider[32], domain[64];
};

static bool read_choice(const char *parameters, struct choice *choice)
{
	*choice = (struct choice){0};
	int fields = sscanf(parameters, "%31s %63s %c", choice->provider, choice->domain, &(char){0});
	return fields == 1 || fields == 2;
}

static bool runs_on_ip(const struct choice *choice)
{
	return strcmp(choice->provider, "tcp") == 0 || strcmp(choice->provider, "udp") == 0;
}

bool ofi_is_for_tests(const char *parameters)
{
	struct choice choice;
	return read_choice(parameters, &choice) &&
	       (runs_on_ip(&choice) || strcmp(choice.provider, "shm") == 0);
}

static struct ofi *ofi_of(struct transport *transport)
{
	return container_of(transport, struct ofi, transport);
}

/* Their domains are the interfaces. */
static void follow_own_network(struct choice *choice)
{
	const char *network = setting_text(SETTING_NETWORK);
	struct host *host = network && !*choice->domain && runs_on_ip(choice) ? host_read() : NULL;
	const struct host_address *best = host ? host_choose(host, network) : NULL;
	if (best)
		(void)snprintf(choice->domain, sizeof choice->domain, "%s", best->label);
	dispose(host);
}

static int open_fabric(struct ofi *ofi, const char *parameters, struct adapter *adapter)
{
	struct choice choice;
	if (!read_choice(parameters, &choice)) {
		log_error("%s: give a provider of libfabric in dat.conf, and perhaps a domain, not \"%s\"",
		          adapter->name, parameters);
		return EINVAL;
	}
	follow_own_network(&choice);
	int error = port_find(choice.provider, choice.domain, &ofi->info);
	if (error) {
		log_error(
			"%s: libfabric has no provider \"%s\"%s%s with reliable messages and RMA here (%s); "
			"'fi_info -t FI_EP_RDM' lists what there is",
			adapter->name, choice.provider, *choice.domain ? " on " : "", choice.domain,
			port_error_text(-error));
		return ENODEV;
	}
	error = lanes_open(&ofi->lanes, ofi->info, ofi->transport.loop)
	                ? hub_open(&ofi->hub, ofi->info, ofi->transport.loop)
	                : -FI_ENOMEM;
	if (error) {
		log_error("%s: libfabric cannot open an endpoint on %s: %s; FI_LOG_LEVEL=warn tells why",
		          adapter->name, ofi->info->domain_attr->name, port_error_text(-error));
		lanes_close(&ofi->lanes);
		fi_freeinfo(ofi->info);
		return error == -FI_ENOMEM ? ENOMEM : EIO;
	}
	(void)snprintf(adapter->device_name, sizeof adapter->device_name, "%s %s",
	               ofi->info->fabric_attr->prov_name, ofi->info->domain_attr->name);
	return 0;
}

static void close_tcp(struct ofi *ofi)
{
	ofi->tcp->ops->close(ofi->tcp);
	dispose(ofi->tcp);
}

static int open_transport(struct transport *transport, const char *parameters, struct adapter *adapter)
{
	struct ofi *ofi = ofi_of(transport);
	list_init(&ofi->circuits);
	ofi->tcp = calloc(1, private_transport.core.size);
	if (!ofi->tcp)
		return ENOMEM;
	*ofi->tcp = *transport;
	ofi->tcp->ops = &private_transport.core;
	int error = ofi->tcp->ops->open(ofi->tcp, "", adapter);
	if (error) {
		dispose(ofi->tcp);
		return error;
	}
	ofi->heir.inherit = circuit_inherit;
	tcp_name_heir(ofi->tcp, &ofi->heir);
	error = open_fabric(ofi, parameters, adapter);
	if (error)
		close_tcp(ofi);
	return error;
}

static void close_transport(struct transport *transport)
{
	struct ofi *ofi = ofi_of(transport);
	circuits_finish(ofi);
	close_tcp(ofi);
	without_lock (transport->loop) {
		lanes_close(&ofi->lanes);
		hub_close(&ofi->hub);
		fi_freeinfo(ofi->info);
	}
}

static int listen_on(struct transport *transport, uint64_t qualifier, struct listener **listener)
{
	return private_transport.core.listen(ofi_of(transport)->tcp, qualifier, listener);
}

static void unlisten(struct listener *listener)
{
	private_transport.core.unlisten(listener);
}

static uint64_t suggest_qualifier(struct transport *transport)
{
	return private_transport.core.suggest_qualifier(ofi_of(transport)->tcp);
}

static int connect_to(struct transport *transport, const struct conn_request *request, struct conn **conn)
{
	return private_transport.core.connect(ofi_of(transport)->tcp, request, conn);
}

static void catch_up(struct transport *transport)
{
	hub_catch_up(&ofi_of(transport)->hub);
}

const struct soft_transport_ops ofi_transport = {
	.core = {.name = "ofi",
                 .size = sizeof(struct ofi),
                 .backend = &soft_backend,
                 .open = open_transport,
                 .close = close_transport,
                 .listen = listen_on,
                 .unlisten = unlisten,
                 .suggest_qualifier = suggest_qualifier,
                 .connect = connect_to,
                 .release = circuit_release},
	.send = circuit_send,
	.catch_up = catch_up,
	.zero_copy = &(const struct zero_copy_ops){.revoke = bulk_revoke},
};
