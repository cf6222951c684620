#include "transport/iwarp/iwarp.h"

#include "base/log.h"
#include "base/mem/dispose.h"
#include "base/settings.h"
#include "soft/backend.h"
#include "transport/iwarp/tcp.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

static int explain_absence(const struct adapter *adapter, const char *network, bool by_variable)
{
	const char *source = by_variable ? " (DAPPLE_NETWORK)" : "";
	if (if_nametoindex(network))
		log_error("%s: network interface %s%s has no IP address; give it one, or use another",
		          adapter->name, network, source);
	else
		log_error(
			"%s: there is no network interface \"%s\"%s, and no such address or subnet; name one "
			"that 'ip address' lists",
			adapter->name, network, source);
	return ENODEV;
}

/* The adapter's own parameters come before the variable. */
static int choose_network(struct tcp_transport *transport, const char *parameters, struct adapter *adapter)
{
	const char *network = *parameters ? parameters : setting_text(SETTING_NETWORK);
	const struct host_address *best = network ? host_choose(transport->host, network) : NULL;
	if (network && !best)
		return explain_absence(adapter, network, !*parameters);
	adapter->confined = network;
	adapter->address = contact_publish(transport->host);
	if (!*parameters)
		return 0;
	(void)snprintf(adapter->device_name, sizeof adapter->device_name, "%s", parameters);
	if (strcmp(best->label, parameters) == 0)
		memcpy(transport->device, best->label, strcspn(best->label, ":"));
	if (best->address.any.sa_family == AF_INET6) /* Whole, for any route and any peer. */
		adapter->address = best->address;
	return 0;
}

static int open_transport(struct transport *transport, const char *parameters, struct adapter *adapter)
{
	struct tcp_transport *own = tcp_transport_of(transport);
	list_init(&own->conns);
	own->ports = ports_read(own->key);
	own->timeout_ms = (uint32_t)MAX(transport->peer_timeout_ns / NS_PER_MS, MIN_TIMEOUT_MS);
	callers_init(&own->callers, &tcp_caller_ops, transport->loop, own->timeout_ms * NS_PER_MS);
	adapter->max_reads_in = adapter->max_reads_out = MAX_READS;
	adapter->max_private_data = MIN(adapter->max_private_data, STARTUP_MAX_PRIVATE_DATA - CONTACT_BYTES);
	own->host = host_read();
	int error = own->host ? choose_network(own, parameters, adapter) : errno;
	if (error)
		dispose(own->host);
	return error;
}

static int open_plain(struct transport *transport, const char *parameters, struct adapter *adapter)
{
	struct tcp_transport *own = tcp_transport_of(transport);
	own->crc_between_hosts = setting_number(SETTING_TCP_CRC);
	own->crc_within_host = own->crc_between_hosts && setting_text(SETTING_TCP_CRC);
	return open_transport(transport, parameters, adapter);
}

/* Only here may the file be read. Trouble with it is told when a connection needs the key, if one ever does.
 */
static int open_private(struct transport *transport, const char *parameters, struct adapter *adapter)
{
	struct tcp_transport *own = tcp_transport_of(transport);
	own->key = key_load();
	int error = own->key ? open_transport(transport, parameters, adapter) : ENOMEM;
	if (error)
		key_free(own->key);
	return error;
}

static void close_transport(struct transport *transport)
{
	closing_finish_all(tcp_transport_of(transport));
	key_free(tcp_transport_of(transport)->key);
	buffers_destroy(&tcp_transport_of(transport)->buffers);
	dispose(tcp_transport_of(transport)->host);
}

void tcp_name_heir(struct transport *transport, struct tcp_heir *heir)
{
	tcp_transport_of(transport)->heir = heir;
}

#define TCP_OPS(title, opener)                                                                               \
	{                                                                                                    \
		.core = {.name = {title},                                                                    \
		         .size = sizeof(struct tcp_transport),                                               \
		         .backend = &soft_backend,                                                           \
		         .open = (opener),                                                                   \
		         .close = close_transport,                                                           \
		         .listen = tcp_listen,                                                               \
		         .unlisten = tcp_unlisten,                                                           \
		         .suggest_qualifier = tcp_suggest_qualifier,                                         \
		         .connect = tcp_connect,                                                             \
		         .accept = tcp_accept,                                                               \
		         .reject = tcp_reject,                                                               \
		         .release = tcp_release},                                                            \
		.send = pump_send, .send_batch = pump_send_batch,                                            \
	}

const struct soft_transport_ops private_transport = TCP_OPS("tcp", open_private);
const struct soft_transport_ops iwarp_transport = TCP_OPS("iwarp", open_plain);
