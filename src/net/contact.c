#include "net/contact.h"

#include "base/hash.h"
#include "base/mem/dispose.h"

#include <endian.h>
#include <errno.h>
#include <string.h>
#include <sys/param.h>

/* The spare bytes, as a little-endian number, are a seal above a body. */
enum { BODY_BITS = 50, CHECK_BITS = 12, SEAL_MARK = 2 };

/* The usual body has hints from its low end on, and a bit at ENDS_AT for the last byte of each. */
enum { HINT_BYTES = 4, ENDS_AT = 46 };

/* The IPv6 form is in 127.128.0.0/9, where it has room for the top of a digest, a tag and a flag. */
enum { IPV6_FORM = 0x7F800000, IPV6_FORM_BITS = 23, DIGEST_TOP_BITS = 64 - BODY_BITS, TAG_BITS = 8 };
enum { HAS_SUBNET = 1 << (DIGEST_TOP_BITS + TAG_BITS) };

/* A hint up to this is a host's number within a network. A greater one is a whole IPv4 address. */
enum { MAX_NUMBER = 0xFFFFFF };

struct fields {
	uint32_t first; /* sin_addr */
	uint64_t body;
};

struct hints {
	size_t count, bytes;
	uint32_t values[HINT_BYTES];
};

static uint64_t low_bits(uint64_t value, size_t count)
{
	return count < 64 ? value & ((UINT64_C(1) << count) - 1) : value;
}

static union address ipv4(uint32_t address)
{
	union address made = {.v6 = {0}};
	made.v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(address)}};
	return made;
}

static bool is_ipv4(const struct host_address *own)
{
	return own->address.any.sa_family == AF_INET;
}

static uint32_t ipv6_word(const struct host_address *own, size_t index)
{
	return ntohl(own->address.v6.sin6_addr.s6_addr32[index]);
}

/* Programs leave anything in sin_zero, or put another sin_addr before it. Neither may pass for a contact. */
static struct contact seal(struct fields fields)
{
	struct contact contact;
	uint32_t first = htonl(fields.first);
	uint64_t spare = htole64(fields.body);
	uint64_t check = low_bits(hash_bytes(fields.first, &spare, sizeof spare), CHECK_BITS);
	spare = htole64((SEAL_MARK << CHECK_BITS | check) << BODY_BITS | fields.body);
	memcpy(mempcpy(contact.bytes, &first, sizeof first), &spare, sizeof spare);
	return contact;
}

static struct fields fields_of(const struct contact *contact)
{
	uint32_t first;
	uint64_t spare;
	memcpy(&first, contact->bytes, sizeof first);
	memcpy(&spare, contact->bytes + sizeof first, sizeof spare);
	return (struct fields){ntohl(first), low_bits(le64toh(spare), BODY_BITS)};
}

bool contact_of(const union address *address, struct contact *contact)
{
	if (address->any.sa_family != AF_INET)
		return false;
	memcpy(contact->bytes, (const char *)&address->v4 + offsetof(struct sockaddr_in, sin_addr),
	       CONTACT_BYTES);
	return memcmp(seal(fields_of(contact)).bytes, contact->bytes, CONTACT_BYTES) == 0;
}

/* The usual form */

static size_t width_of(uint32_t hint)
{
	return hint > MAX_NUMBER ? 4 : hint > UINT16_MAX ? 3 : hint > UINT8_MAX ? 2 : 1;
}

static size_t number_bits(const struct host_address *own)
{
	return address_bits(&own->address) - own->prefix;
}

/* False if no hint can say this address. */
static bool hint_for(const struct host_address *own, uint32_t *hint)
{
	if (is_ipv4(own)) {
		uint32_t whole = ntohl(own->address.v4.sin_addr.s_addr);
		uint32_t number = (uint32_t)low_bits(whole, number_bits(own));
		*hint = number_bits(own) && number <= MAX_NUMBER ? number : whole;
		return true;
	}
	uint64_t number = low_bits((uint64_t)ipv6_word(own, 2) << 32 | ipv6_word(own, 3), number_bits(own));
	*hint = (uint32_t)number;
	return number_bits(own) && number <= MAX_NUMBER && own->merit != MERIT_LINK_LOCAL_IPV6;
}

/* What a hint would mean in the network of `own`. False if it cannot be meant for that. */
static bool apply_hint(uint32_t hint, const struct host_address *own, union address *address)
{
	if (hint > MAX_NUMBER) {
		*address = ipv4(hint);
		return true;
	}
	*address = own->address;
	uint32_t *words = is_ipv4(own) ? &address->v4.sin_addr.s_addr : address->v6.sin6_addr.s6_addr32 + 3;
	uint64_t mask = low_bits(UINT64_MAX, number_bits(own));
	words[0] = (words[0] & ~htonl((uint32_t)mask)) | htonl(hint);
	if (!is_ipv4(own))
		words[-1] &= ~htonl((uint32_t)(mask >> 32));
	return mask && hint <= mask && own->merit != MERIT_LINK_LOCAL_IPV6;
}

static void add_hint(struct hints *hints, uint32_t hint)
{
	for (size_t i = 0; i < hints->count; i++)
		if (hints->values[i] == hint)
			return;
	if (hints->bytes + width_of(hint) <= HINT_BYTES) {
		hints->values[hints->count++] = hint;
		hints->bytes += width_of(hint);
	}
}

/* All the room that hints leave goes to the host's id. */
static uint64_t pack(const struct hints *hints, uint64_t id)
{
	uint64_t body = 0;
	size_t at = 0;
	for (size_t i = 0; i < hints->count; i++) {
		body |= (uint64_t)hints->values[i] << 8 * at;
		at += width_of(hints->values[i]);
		body |= UINT64_C(1) << (ENDS_AT + at - 1);
	}
	return body | low_bits(id, ENDS_AT) >> 8 * at << 8 * at;
}

static struct hints unpack(uint64_t body)
{
	struct hints hints = {0};
	for (size_t end = 1; end <= HINT_BYTES; end++) {
		if (body >> (ENDS_AT + end - 1) & 1) {
			hints.values[hints.count++] = (uint32_t)(low_bits(body, 8 * end) >> 8 * hints.bytes);
			hints.bytes = end;
		}
	}
	return hints;
}

static bool is_offered(const struct host_address *own)
{
	return own->chosen && own->merit > MERIT_NONE;
}

/* How many addresses that lead to other hosts a hint can say. `last` becomes one of them. */
static size_t count_hintable(const struct host *host, const struct host_address *except,
                             const struct host_address **last)
{
	size_t count = 0;
	uint32_t hint;
	host_for_each (own, host) {
		if (own != except && is_offered(own) && own->merit > MERIT_GUEST_BRIDGE &&
		    hint_for(own, &hint)) {
			*last = own;
			count++;
		}
	}
	return count;
}

/* `first` is NULL on a host with no IPv4 address. */
static struct fields usual_form(const struct host *host, const struct host_address *first)
{
	struct hints hints = {0};
	const struct host_address *second;
	if (count_hintable(host, first, &second) == 1 && is_ipv4(second))
		add_hint(&hints, ntohl(second->address.v4.sin_addr.s_addr)); /* Then a route to it will do. */
	uint32_t hint;
	host_for_each (own, host)
		if (own != first && is_offered(own) && hint_for(own, &hint))
			add_hint(&hints, hint);
	return (struct fields){first ? ntohl(first->address.v4.sin_addr.s_addr) : INADDR_LOOPBACK,
	                       pack(&hints, host->id)};
}

/* The IPv6 form */

static bool is_ipv6_form(struct fields fields)
{
	return fields.first >> IPV6_FORM_BITS == IPV6_FORM >> IPV6_FORM_BITS;
}

/* The digest is the address's low half. Where that starts with 32 zeros, its subnet takes their place. */
static struct fields ipv6_form(const struct host_address *own, uint64_t id)
{
	bool has_subnet = !ipv6_word(own, 2);
	uint64_t digest = (uint64_t)ipv6_word(own, has_subnet ? 1 : 2) << 32 | ipv6_word(own, 3);
	uint64_t rest = low_bits(id, TAG_BITS) << DIGEST_TOP_BITS | digest >> BODY_BITS;
	return (struct fields){IPV6_FORM | (has_subnet ? HAS_SUBNET : 0) | (uint32_t)rest,
	                       low_bits(digest, BODY_BITS)};
}

/* What the digest leaves out is taken from `own`. */
static union address apply_digest(struct fields fields, const struct host_address *own)
{
	uint64_t digest = (uint64_t)fields.first << BODY_BITS | fields.body;
	union address address = own->address;
	uint32_t *words = address.v6.sin6_addr.s6_addr32;
	words[2] = 0;
	words[fields.first & HAS_SUBNET ? 1 : 2] = htonl((uint32_t)(digest >> 32));
	words[3] = htonl((uint32_t)digest);
	return address;
}

/* Both forms */

static const struct host_address *best_chosen(const struct host *host, bool only_ipv4)
{
	host_for_each (own, host)
		if (own->chosen && (!only_ipv4 || is_ipv4(own)))
			return own;
	return NULL;
}

static struct fields best_form(const struct host *host)
{
	const struct host_address *best = best_chosen(host, false), *other;
	uint32_t hint;
	if (best && !is_ipv4(best) && !(hint_for(best, &hint) && count_hintable(host, best, &other)))
		return ipv6_form(best, host->id);
	return usual_form(host, best_chosen(host, true));
}

union address contact_publish(const struct host *host)
{
	union address address = ipv4(0);
	memcpy((char *)&address.v4 + offsetof(struct sockaddr_in, sin_addr), seal(best_form(host)).bytes,
	       CONTACT_BYTES);
	return address;
}

static bool has_hinted(const struct host *host, uint32_t hint)
{
	union address address;
	host_for_each (own, host)
		if (apply_hint(hint, own, &address) && address_equal(&address, &own->address))
			return true;
	return false;
}

/* Adapters of one host may have chosen different networks, so their contacts need not be equal. */
bool contact_is_of(const struct contact *contact, const struct host *host)
{
	struct fields fields = fields_of(contact);
	if (is_ipv6_form(fields)) {
		host_for_each (own, host)
			if (!is_ipv4(own) &&
			    !memcmp(seal(ipv6_form(own, host->id)).bytes, contact, CONTACT_BYTES))
				return true;
		return false;
	}
	struct hints hints = unpack(fields.body);
	for (size_t i = 0; i < hints.count; i++)
		if (!has_hinted(host, hints.values[i]))
			return false;
	union address first = ipv4(fields.first);
	return pack(&hints, host->id) == fields.body && host_has(host, &first);
}

struct shortlist {
	const struct host *host;
	bool local;    /* The contact is the host's own. */
	bool confined; /* The host has chosen one of its networks. */
	enum promise { LIKELY, OUTSIDE_CHOSEN, WRONG_HOST, PROMISES } promise; /* Of those now taken. */
	size_t count;
	union address *addresses;
};

static enum promise promise_of(const struct shortlist *list, const union address *address)
{
	if (host_has(list->host, address) != list->local)
		return WRONG_HOST;
	host_for_each (own, list->host)
		if (own->chosen && in_network_of(own, address))
			return LIKELY;
	return list->confined ? OUTSIDE_CHOSEN : LIKELY;
}

static void consider(struct shortlist *list, union address address)
{
	for (size_t i = 0; i < list->count; i++)
		if (address_equal(&list->addresses[i], &address) &&
		    list->addresses[i].v6.sin6_scope_id == address.v6.sin6_scope_id)
			return;
	if (list->count < MAX_CANDIDATES && promise_of(list, &address) == list->promise)
		list->addresses[list->count++] = address;
}

static void consider_all(struct shortlist *list, struct fields fields)
{
	bool ipv6 = is_ipv6_form(fields);
	struct hints hints = ipv6 ? (struct hints){0} : unpack(fields.body);
	if (!ipv6 && (fields.first != INADDR_LOOPBACK || !hints.count))
		consider(list, ipv4(fields.first));
	host_for_each (own, list->host) {
		if (!list->local && !is_offered(own))
			continue;
		bool fits =
			list->local || own->merit != MERIT_LINK_LOCAL_IPV6 || !(fields.first & HAS_SUBNET);
		if (ipv6 && !is_ipv4(own) && fits)
			consider(list, apply_digest(fields, own));
		union address address;
		for (size_t i = 0; i < hints.count; i++)
			if (apply_hint(hints.values[i], own, &address))
				consider(list, address);
	}
}

size_t contact_candidates(const struct contact *contact, const struct host *host,
                          union address candidates[static MAX_CANDIDATES])
{
	struct shortlist list = {
		.host = host, .local = contact_is_of(contact, host), .addresses = candidates};
	host_for_each (own, host)
		list.confined |= !own->chosen && !list.local;
	/* Even the host's own addresses get a turn: two of its processes may see different ids. */
	for (; list.promise < PROMISES; list.promise++)
		consider_all(&list, fields_of(contact));
	return list.local ? MIN(list.count, 1) : list.count;
}

bool address_means_same(const union address *a, const union address *b)
{
	return address_equal(a, b) && (a->any.sa_family != AF_INET ||
	                               memcmp(a->v4.sin_zero, b->v4.sin_zero, sizeof a->v4.sin_zero) == 0);
}

int address_is_local(const union address *address, bool *local)
{
	struct contact contact;
	bool plain = !contact_of(address, &contact);
	*local = plain && address_is_loopback(address);
	if (*local)
		return 0;
	struct host *host = host_read();
	if (!host)
		return errno;
	*local = plain ? host_has(host, address) : contact_is_of(&contact, host);
	dispose(host);
	return 0;
}
