#include "cli/doctor/cluster/member.h"

#include "base/identity.h"
#include "base/settings.h"
#include "cli/adapters.h"
#include "cli/doctor/checks.h"
#include "cli/doctor/cluster/probe.h"
#include "cli/output.h"
#include "cli/subprocess.h"
#include "net/host.h"
#include "net/private/key.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>

enum { LONGEST_PATIENCE_MS = 5000, PATIENCES_PER_TIMEOUT = 4 };

/* For free(). */
static char *subnet_of(const struct host_address *own)
{
	union address subnet = own->address;
	uint8_t *bytes = subnet.any.sa_family == AF_INET ? (uint8_t *)&subnet.v4.sin_addr
	                                                 : subnet.v6.sin6_addr.s6_addr;
	for (unsigned bit = own->prefix; bit < address_bits(&subnet); bit++)
		bytes[bit / 8] &= (uint8_t) ~(0x80 >> bit % 8);
	OWNED_TEXT text = address_text(&subnet);
	return format("%s/%u", text, own->prefix);
}

static json_t *describe_host(void)
{
	struct host *host = must_have(host_read());
	const char *confined = setting_text(SETTING_NETWORK);
	if (confined)
		host_choose(host, confined);
	json_t *networks = json_array();
	host_for_each (own, host) {
		if (!own->chosen || own->merit <= MERIT_LINK_LOCAL)
			continue;
		OWNED_TEXT subnet = subnet_of(own);
		json_array_append_new(networks,
		                      json_pack("{so so ss}", "interface", json_text(own->label), "address",
		                                json_address(&own->address), "subnet", subnet));
	}
	struct identity own = identity_own();
	json_t *card = json_pack("{ss so so so so}", "version", DAPPLE_VERSION, "host",
	                         json_sprintf("%.*s", HOST_NAME_BYTES, own.host), "host_id",
	                         json_sprintf("%" PRIx64, host->id), "confined", json_text(confined),
	                         "networks", networks);
	free(host);
	return card;
}

static void add_key(json_t *card, struct findings *findings)
{
	struct key *key = must_have(key_load());
	char fingerprint[FINGERPRINT_SIZE];
	if (*key->trouble) {
		const char *cure = cut_cure(key->trouble);
		find(findings, PROBLEM, "key", cure ?: "run 'dapple key'", "%s", key->trouble);
	} else {
		json_merge(card, json_pack("{ss so}", "key", key_fingerprint(key, fingerprint), "key_file",
		                           json_text(key->path)));
	}
	key_free(key);
}

static void add_adapter(struct member *member, struct findings *findings)
{
	DAT_PROVIDER_INFO entry = entry_named(member->ia_name);
	json_auto_t *adapter = probe_adapter(&entry);
	if (!is_usable(adapter)) {
		find(findings, PROBLEM, "adapter", text_at(adapter, "cure"), "%s cannot be used: %s",
		     member->ia_name, text_at(adapter, "cause"));
		return;
	}
	const char *transport = text_at(adapter, "transport");
	json_object_set_new(member->card, "transport",
	                    json_text(*transport ? transport : text_at(adapter, "provider")));
	bool is_private = strstr(transport, "tcp") || strstr(transport, "ofi");
	if (is_private)
		add_key(member->card, findings);
	uint32_t first, last;
	if (is_private || strstr(transport, "iwarp"))
		json_object_set_new(member->card, "ports",
		                    setting_ports(&first, &last) ? json_sprintf("%u-%u", first, last)
		                                                 : json_string("unset"));

	json_auto_t *listener = probe_listen(member->ia_name, &member->listener);
	OWNED_TEXT cause =
		format("%s", *text_at(listener, "cause") ? text_at(listener, "cause") : "its process died");
	const char *cure = cut_cure(cause);
	if (json_object_get(listener, "port"))
		json_object_set(member->card, "listener", listener);
	else
		find(findings, PROBLEM, "adapter", cure ?: "run 'dapple doctor' there",
		     "%s cannot listen: %s", member->ia_name, cause);
}

struct member member_start(const char *ia_name, uint32_t timeout_s)
{
	struct member member = {ia_name,
	                        MIN(timeout_s * 1000 / PATIENCES_PER_TIMEOUT, (uint32_t)LONGEST_PATIENCE_MS),
	                        .card = describe_host()};
	struct findings findings = {.json = true, .list = json_array()};
	check_host(&findings); /* A batch system's limits are not those of a login. */
	add_adapter(&member, &findings);
	json_object_set_new(member.card, "findings", findings.list);
	return member;
}

void member_finish(struct member *member)
{
	if (member->listener) {
		kill(member->listener, SIGKILL);
		child_wait(member->listener);
	}
	json_decref(member->card);
}

json_t *member_obey(const struct member *member, const json_t *order)
{
	const json_t *listeners = json_object_get(order, "call");
	if (!listeners)
		return json_incref(member->card);
	return json_pack(
		"{so}", "results",
		probe_call(member->ia_name, listeners, flag_at(order, "measure"), member->patience_ms));
}

void member_follow(const struct member *member, struct venue *venue)
{
	for (json_t *order; (order = venue->await()); json_decref(order)) {
		json_auto_t *answer = member_obey(member, order);
		venue->answer(answer);
	}
}
