#include "transport/ofi/line.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The window keeps the notes that a peer has not read far fewer than a socket holds. */
void line_send(struct line *line, const void *message, size_t size)
{
	uint8_t record[sizeof line->record];
	size_t whole = records_size(size);
	if (line->watch.fd < 0)
		return;
	if (!records_seal(line->noise, &(struct iovec){(void *)message, size}, 1, record) ||
	    syscall(SYS_sendto, line->watch.fd, record, whole, MSG_DONTWAIT | MSG_NOSIGNAL, NULL, 0) !=
	            (long)whole)
		shutdown(line->watch.fd, SHUT_RDWR);
}

int line_receive(struct line *line, void *message, size_t size)
{
	size_t whole = records_size(size);
	ssize_t received =
		recv(line->watch.fd, line->record + line->length, whole - line->length, MSG_DONTWAIT);
	if (received <= 0)
		return received < 0 && errno != ECONNRESET ? errno : EPIPE;
	line->length += (size_t)received;
	if (line->length >= RECORD_HEADER_BYTES && record_size(line->record, line->length) != whole)
		return EPROTO;
	if (line->length < whole)
		return EAGAIN;
	line->length = 0;
	return record_open(line->noise, line->record, whole, message) ? 0 : EBADMSG;
}
