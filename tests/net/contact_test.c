/* What a contact carries, on hosts that are only tables. */
#include "net/contact.h"

#include <arpa/inet.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { MOST = 8 };

static unsigned seed = 1;

static uint64_t random_word(void)
{
	return (uint64_t)rand_r(&seed) << 42 ^ (uint64_t)rand_r(&seed) << 21 ^ (uint64_t)rand_r(&seed);
}

static struct host *new_host(uint64_t id)
{
	struct host *host = calloc(1, sizeof *host + MOST * sizeof *host->addresses);
	assert_non_null(host);
	host->id = id;
	return host;
}

static void add(struct host *host, uint32_t address, unsigned prefix)
{
	host->addresses[host->count++] = (struct host_address){
		{.v4 = {AF_INET, .sin_addr = {htonl(address)}}}, prefix, MERIT_IPV4, .chosen = true};
}

static struct contact publish(const struct host *host)
{
	struct contact contact;
	union address address = contact_publish(host);
	assert_true(contact_of(&address, &contact));
	assert_true(contact_is_of(&contact, host));
	return contact;
}

static void has_fixed_bytes(void **state)
{
	(void)state;
	struct host *host = new_host(0x0123456789ABCDEF);
	add(host, 0xC0000207, 24);
	add(host, 0xC6336409, 24);
	add(host, 0xCB007105, 16);
	assert_memory_equal(publish(host).bytes, "\xc0\x00\x02\x07\x09\x05\x71\x89\x67\x45\x35\x90",
	                    CONTACT_BYTES);
	free(host);
}

/* Five networks of 8 bits, three of 16, or two of any size. */
static void any_network_in_common_is_a_candidate(void **state)
{
	(void)state;
	static const unsigned shapes[][2] = {{5, 24}, {3, 16}, {2, 8}, {5, 29}, {3, 21}};
	for (int round = 0; round < 10000; round++) {
		const unsigned count = shapes[round % 5][0], prefix = shapes[round % 5][1];
		const unsigned common = (unsigned)(random_word() % count);
		struct host *hosts[2];
		for (uint32_t n = 0; n < 2; n++) {
			hosts[n] = new_host(random_word());
			for (uint32_t i = 0; i < count; i++) {
				uint32_t network = (i == common ? 10 : 20 + 10 * n + i) << 24;
				add(hosts[n], network | (uint32_t)(random_word() >> 32 >> prefix & ~1U) | n,
				    prefix);
			}
		}
		struct contact contact = publish(hosts[1]);
		assert_false(contact_is_of(&contact, hosts[0]));
		union address candidates[MAX_CANDIDATES];
		bool found = false;
		for (size_t i = contact_candidates(&contact, hosts[0], candidates); i--;)
			found |= address_equal(&candidates[i], &hosts[1]->addresses[common].address);
		assert_true(found);
		free(hosts[0]);
		free(hosts[1]);
	}
}

static void host_with_one_address_is_called_nowhere_else(void **state)
{
	(void)state;
	struct host *callee = new_host(1), *caller = new_host(2);
	add(callee, 0xC0000202, 24);
	add(caller, 0xC0000201, 24);
	add(caller, 0xC6336401, 24);
	struct contact contact = publish(callee);
	union address candidates[MAX_CANDIDATES];
	assert_int_equal(contact_candidates(&contact, caller, candidates), 1);
	free(callee);
	free(caller);
}

static void leftovers_seldom_pass_for_a_contact(void **state)
{
	(void)state;
	struct host *host = new_host(random_word());
	add(host, 0xC0000201, 24);
	union address random = contact_publish(host), reused = random;
	struct contact contact;
	unsigned random_passes = 0, reused_passes = 0;
	for (uint32_t i = 0; i < 1 << 20; i++) {
		memcpy(random.v4.sin_zero, &(uint64_t){random_word() << 1}, sizeof random.v4.sin_zero);
		random_passes += contact_of(&random, &contact);
		reused.v4.sin_addr.s_addr = htonl(0x0A000000 + i);
		reused_passes += contact_of(&reused, &contact);
	}
	assert_in_range(random_passes, 0, 2 * 64);  /* 1 in 2^14 is expected. */
	assert_in_range(reused_passes, 0, 2 * 256); /* 1 in 2^12. */
	free(host);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(has_fixed_bytes),
		cmocka_unit_test(any_network_in_common_is_a_candidate),
		cmocka_unit_test(host_with_one_address_is_called_nowhere_else),
		cmocka_unit_test(leftovers_seldom_pass_for_a_contact),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
