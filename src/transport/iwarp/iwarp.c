#include "transport/iwarp/iwarp.h"

#include "base/log.h"
#include "base/settings.h"
#include "transport/iwarp/interface.h"
#include "transport/iwarp/tcp.h"

#include <errno.h>
#include <stdio.h>
#include <sys/param.h>

static int use_interface(struct tcp_transport *transport, const char *name, struct adapter *adapter)
{
	int error = interface_address(name, &adapter->address);
	if (error == ENODEV)
		log_error("%s: there is no network interface \"%s\"; name one that 'ip address' lists",
		          adapter->name, name);
	else if (error == EADDRNOTAVAIL)
		log_error("%s: network interface %s has no IP address; give it one, or use another",
		          adapter->name, name);
	else if (error)
		log_error("%s: cannot list the network interfaces: %s", adapter->name, strerror(error));
	(void)snprintf(transport->interface, sizeof transport->interface, "%s", name);
	(void)snprintf(adapter->device_name, sizeof adapter->device_name, "%s", name);
	return error;
}

static int open_transport(struct transport *transport, const char *parameters, struct adapter *adapter)
{
	struct tcp_transport *own = tcp_transport_of(transport);
	list_init(&own->conns);
	list_init(&own->applicants);
	own->crc_between_hosts = setting_number(SETTING_TCP_CRC);
	own->crc_within_host = own->crc_between_hosts && setting_text(SETTING_TCP_CRC);
	own->timeout_ms = (uint32_t)MAX(transport->peer_timeout_ns / NS_PER_MS, MIN_TIMEOUT_MS);
	adapter->max_reads = MIN(adapter->max_reads, MAX_READS);
	adapter->max_private_data = MIN(adapter->max_private_data, STARTUP_MAX_PRIVATE_DATA);
	if (*parameters)
		return use_interface(own, parameters, adapter);

	char usual[IF_NAMESIZE];
	union address address;
	if (interface_of_default_route(usual) && interface_address(usual, &address) == 0 &&
	    address.any.sa_family == AF_INET)
		adapter->address = address;
	return 0;
}

static void close_transport(struct transport *transport)
{
	closing_finish_all(tcp_transport_of(transport));
	buffers_destroy(&tcp_transport_of(transport)->buffers);
}

const struct transport_ops iwarp_transport = {
	.name = "tcp",
	.size = sizeof(struct tcp_transport),
	.open = open_transport,
	.close = close_transport,
	.listen = tcp_listen,
	.unlisten = tcp_unlisten,
	.connect = tcp_connect,
	.accept = tcp_accept,
	.reject = tcp_reject,
	.release = tcp_release,
	.send = pump_send,
	.send_batch = pump_send_batch,
};
