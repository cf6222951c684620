/* usage: bench_client ADDRESS PORT TITLE ADAPTER. Has the key, greets so, and orders a test that is none. */
#include "cli/bench/partner.h"
#include "net/private/key.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int count, char **words)
{
	if (count != 5)
		return EXIT_FAILURE;
	struct sockaddr_in at = {AF_INET, htons((uint16_t)strtoul(words[2], NULL, 10)),
	                         .sin_addr = {inet_addr(words[1])}};
	struct key *key = key_load();
	struct partner server = {.socket = socket(AF_INET, SOCK_STREAM, 0)};
	struct noise *noise = noise_new(true, key->bytes, "dapple bench ", strlen("dapple bench "));
	uint8_t message[NOISE_HANDSHAKE_BYTES];
	if (connect(server.socket, (struct sockaddr *)&at, sizeof at) != 0 ||
	    !noise_write(noise, key_ephemeral(key), NULL, 0, message))
		return EXIT_FAILURE;
	partner_tell(&server, message, sizeof message);
	partner_hear(&server, message, sizeof message);
	noise_read(noise, message, NULL, 0);
	server.noise = noise;
	key_free(key);

	struct {
		char title[32];
		int32_t one, cpu;
		char ia_name[256];
	} greeting = {.one = 1, .cpu = UNPINNED};
	snprintf(greeting.title, sizeof greeting.title, "%s", words[3]);
	snprintf(greeting.ia_name, sizeof greeting.ia_name, "%s", words[4]);
	partner_tell(&server, &greeting, sizeof greeting);
	partner_hear(&server, &greeting, sizeof greeting);
	partner_tell(&server, (uint32_t[]){1000, 8, 0, 0}, 4 * sizeof(uint32_t));
	partner_join(&server);
	return EXIT_SUCCESS;
}
