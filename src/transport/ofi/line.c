#include "transport/ofi/line.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

static void write_some(struct line *line)
{
	long sent = syscall(SYS_sendto, line->watch.fd, line->unsent, line->unsent_length,
	                    MSG_DONTWAIT | MSG_NOSIGNAL, NULL, 0);
	if (sent < 0 && errno == EAGAIN)
		return;
	if (sent < 0)
		shutdown(line->watch.fd, SHUT_RDWR);
	size_t done = sent < 0 ? line->unsent_length : (size_t)sent;
	line->unsent_length -= done;
	memmove(line->unsent, line->unsent + done, line->unsent_length);
}

bool line_flush(struct line *line)
{
	if (line->unsent_length && line->watch.fd >= 0) {
		write_some(line);
		if (!line->unsent_length)
			watch_change(line->loop, &line->watch, EPOLLIN);
	}
	return !line->unsent_length;
}

void line_send(struct line *line, const void *message, size_t size)
{
	if (line->watch.fd < 0)
		return;
	if (!records_seal(line->noise, &(struct iovec){(void *)message, size}, 1, line->unsent)) {
		shutdown(line->watch.fd, SHUT_RDWR);
		return;
	}
	line->unsent_length = records_size(size);
	write_some(line);
	if (line->unsent_length)
		watch_change(line->loop, &line->watch, EPOLLIN | EPOLLOUT);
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
