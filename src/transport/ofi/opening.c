/*
 * From the hand-over of the socket until a connection is established. After the hellos, a frame goes from the
 * caller and one comes back. So the fabric is known to work, and the caller is last and may disconnect at
 * once.
 */
#include "transport/ofi/circuit.h"

#include <errno.h>
#include <stdio.h>

static struct hello hello_of(const struct circuit *circuit)
{
	const struct fi_info *info = circuit->ofi->info;
	struct hello hello = {FORMAT_MAGIC, info->ep_attr->protocol, circuit->flow.entry.key,
	                      .name = circuit->ofi->hub.port->name};
	(void)snprintf(hello.provider, sizeof hello.provider, "%s", info->fabric_attr->prov_name);
	return hello;
}

void opening_say_hello(struct circuit *circuit)
{
	struct hello hello = hello_of(circuit);
	line_send(&circuit->line, &hello, sizeof hello);
}

int opening_hear_hello(struct circuit *circuit)
{
	struct hello own = hello_of(circuit), hello;
	int error = line_receive(&circuit->line, &hello, sizeof hello);
	if (error)
		return error;
	bool matches = hello.magic == own.magic && hello.protocol == own.protocol &&
	               memcmp(hello.provider, own.provider, sizeof own.provider) == 0;
	if (matches && !flow_connect(&circuit->flow, &hello.name, hello.token))
		return EADDRNOTAVAIL;
	if (!circuit->calling) /* That tells the caller that its hub has been met, or why it cannot be. */
		opening_say_hello(circuit);
	if (!matches)
		return EPROTO;
	/* tcp loses frames if two hubs connect to each other at once. So the one with the lower name begins.
	 */
	int order = memcmp(&hello.name, &own.name, sizeof own.name);
	circuit->knocks = circuit->calling ? order < 0 : order > 0;
	if (circuit->calling && circuit->knocks)
		circuit_put_note(circuit, NOTE_BELL);
	return 0;
}

bool opening_trade_frames(struct circuit *circuit)
{
	struct flow *flow = &circuit->flow;
	uint32_t awaited = 1U + (circuit->calling && circuit->knocks);
	uint32_t due = circuit->calling ? !circuit->knocks || flow->seen
	                                : (uint32_t)(circuit->knocks && circuit->noted) + (flow->seen != 0);
	if (flow->sent < due) {
		circuit_acknowledge(circuit);
		circuit->rung = flow->sent;
	}
	if (!circuit->parted && flow->seen < awaited)
		circuit->expected = flow->seen + 1;
	return flow->seen >= awaited && (!flow->blocked || circuit->parted);
}
