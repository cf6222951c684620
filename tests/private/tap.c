#include "tap.h"

#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>

uint8_t key_byte(unsigned key, size_t index)
{
	return (uint8_t)(index * 37 + (size_t)key * 101);
}

const char *key_file(unsigned key)
{
	static char path[4096];
	snprintf(path, sizeof path, "%s/key-%u", getenv("HOME"), key);
	return path;
}

void open_with(struct side *side, char *adapter, unsigned key)
{
	if (key) { /* By another program, so that the key is nowhere in this one. */
		shell("umask 77; f='%s'; seq 0 31 | awk '{printf \"%%02x\", ($1 * 37 + %u * 101) %% 256}' "
		      ">\"$f.$$\"; "
		      "mv \"$f.$$\" \"$f\"",
		      key_file(key), key);
		CHECK(setenv("DAPPLE_KEY_FILE", key_file(key), true) == 0);
	}
	options.adapter = adapter;
	side_open(side, false);
	if (key)
		unsetenv("DAPPLE_KEY_FILE");
}

static struct sockaddr_in loopback(DAT_CONN_QUAL port)
{
	return (struct sockaddr_in){AF_INET, htons((uint16_t)port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

static void await_input(int socket)
{
	CHECK(poll(&(struct pollfd){socket, POLLIN, 0}, 1, (int)(options.patience_us / 1000)) == 1);
}

int dial_port(DAT_CONN_QUAL port)
{
	struct sockaddr_in at = loopback(port);
	int made = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	CHECK(made >= 0 && connect(made, (struct sockaddr *)&at, sizeof at) == 0);
	return made;
}

void put_unit(int socket, const struct unit *unit)
{
	setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
	CHECK_EQ(send(socket, unit->bytes, unit->size, MSG_NOSIGNAL), unit->size);
}

static void take_until(int socket, struct unit *unit, size_t size)
{
	CHECK(size <= sizeof unit->bytes);
	while (unit->size < size) {
		await_input(socket);
		ssize_t more = recv(socket, unit->bytes + unit->size, size - unit->size, 0);
		CHECK(more > 0);
		unit->size += (size_t)more;
	}
}

struct unit take_unit(int socket)
{
	struct unit unit = {0};
	take_until(socket, &unit, 20);
	bool is_frame = unit.bytes[0] == 'D' || unit.bytes[0] == 'M';
	const uint8_t *length = unit.bytes + (is_frame ? 18 : 0);
	take_until(socket, &unit, (is_frame ? 20U : 4U) + length[0] * 256U + length[1]);
	return unit;
}

size_t await_end(int socket)
{
	size_t total = 0;
	for (ssize_t more = 1; more > 0; total += more > 0 ? (size_t)more : 0) {
		await_input(socket);
		more = recv(socket, (char[256]){0}, 256, 0);
	}
	close(socket);
	return total;
}

void tap_call(struct tap *tap, const struct side *caller)
{
	struct sockaddr_in at = loopback(0);
	*tap = (struct tap){.door = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), .sockets = {-1, -1}};
	CHECK(bind(tap->door, (struct sockaddr *)&at, sizeof at) == 0 && listen(tap->door, 8) == 0 &&
	      getsockname(tap->door, (struct sockaddr *)&at, &(socklen_t){sizeof at}) == 0);
	struct side stand_in = {.qualifier = ntohs(at.sin_port)};
	at.sin_port = 0;
	memcpy(&stand_in.address, &at, sizeof at);
	CHECK_OK(try_connect(caller, &stand_in, DAT_TIMEOUT_INFINITE, sizeof CALLERS_DATA, CALLERS_DATA));
	await_input(tap->door);
	tap->sockets[CALLER] = accept4(tap->door, NULL, NULL, SOCK_CLOEXEC);
}

int tap_intercept(struct tap *tap, struct side *listener, unsigned step)
{
	if (step == REPLY) {
		DAT_CR_HANDLE request = expect_connection_request(listener);
		DAT_CR_PARAM param;
		CHECK_OK(dat_cr_query(request, DAT_CR_FIELD_ALL, &param));
		CHECK(strcmp(param.private_data, CALLERS_DATA) == 0);
		CHECK_OK(dat_cr_accept(request, listener->ep, sizeof LISTENERS_DATA, LISTENERS_DATA));
	}
	tap->opening[step] = take_unit(tap->sockets[step % 2]);
	return tap->sockets[(step + 1) % 2];
}

void tap_open_until(struct tap *tap, const struct side *caller, struct side *listener, unsigned step)
{
	start_listening(listener);
	tap_call(tap, caller);
	tap->sockets[LISTENER] = dial_port(listener->qualifier);
	for (unsigned i = 0; i < step; i++)
		put_unit(tap_intercept(tap, listener, i), &tap->opening[i]);
}

void tap_open(struct tap *tap, const struct side *caller, struct side *listener)
{
	tap_open_until(tap, caller, listener, OPENING_STEPS);
	expect_established(caller);
	expect_established(listener);
}

void tap_close(struct tap *tap)
{
	close(tap->door);
	for (enum end end = CALLER; end <= LISTENER; end++)
		if (tap->sockets[end] >= 0)
			close(tap->sockets[end]);
}
