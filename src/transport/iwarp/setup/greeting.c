#include "transport/iwarp/setup/greeting.h"

#include "transport/iwarp/protocol/bytes.h"

#include <errno.h>

enum { PORT_BYTES = GREETING_BYTES - NOISE_HANDSHAKE_BYTES };
_Static_assert(PORT_BYTES == sizeof(uint16_t) && (int)WELCOME_BYTES == NOISE_HANDSHAKE_BYTES, "no payloads");

static struct noise *begin(bool initiator, const struct key *key, const struct startup *greeting)
{
	uint8_t frame[STARTUP_MAX_BYTES];
	return noise_new(initiator, key->bytes, frame,
	                 startup_encode(greeting, frame) - NOISE_HANDSHAKE_BYTES);
}

struct noise *greeting_write(struct key *key, uint16_t usual_port, struct startup *greeting)
{
	*greeting = (struct startup){STARTUP_GREETING, .revision = 2, .private_data.size = GREETING_BYTES};
	put16(greeting->private_data.bytes, usual_port);
	struct noise *noise = begin(true, key, greeting);
	if (noise &&
	    noise_write(noise, key_ephemeral(key), NULL, 0, greeting->private_data.bytes + PORT_BYTES))
		return noise;
	noise_free(noise);
	return NULL;
}

uint16_t greeting_port(const struct startup *greeting)
{
	return get16(greeting->private_data.bytes);
}

int greeting_answer(struct key *key, const struct startup *greeting, struct startup *welcome,
                    struct noise **noise)
{
	*noise = begin(false, key, greeting);
	if (!*noise)
		return ENOMEM;
	if (!noise_read(*noise, greeting->private_data.bytes + PORT_BYTES, NULL, 0))
		return EKEYREJECTED;
	*welcome = (struct startup){STARTUP_WELCOME, .revision = 2, .private_data.size = WELCOME_BYTES};
	return noise_write(*noise, key_ephemeral(key), NULL, 0, welcome->private_data.bytes) ? 0 : ENOMEM;
}

bool greeting_take_welcome(struct noise *noise, const struct startup *welcome)
{
	return noise_read(noise, welcome->private_data.bytes, NULL, 0);
}
