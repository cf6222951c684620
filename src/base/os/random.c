#include "base/os/random.h"

#include "base/os/fd.h"
#include "base/os/system.h"
#include "base/sync/cancel.h"

/* For Linux before 3.17. */
static ssize_t read_device(void *bytes, size_t size)
{
	int device = open("/dev/urandom", O_RDONLY | O_CLOEXEC);
	ssize_t filled = device < 0 ? -1 : read(device, bytes, size);
	fd_close(device);
	return filled;
}

bool random_fill(void *bytes, size_t size)
{
	struct cancellation cancellation = cancellation_forbid();
	ssize_t filled = getrandom(bytes, size, 0);
	if (filled < 0 && errno == ENOSYS)
		filled = read_device(bytes, size);
	cancellation_restore(cancellation);
	return filled == (ssize_t)size;
}
