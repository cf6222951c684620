/* A connection's lifetime, its watch and its timer. */
#include "base/log.h"
#include "base/mem/dispose.h"
#include "transport/iwarp/tcp.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/* `events` is 0 for the timer. */
static void dispatch(struct tcp_conn *tcp, uint32_t events)
{
	conn_lock(&tcp->conn);
	tcp->reset |= (events & (EPOLLHUP | EPOLLERR)) != 0;
	bool released = tcp->phase >= PHASE_CLOSING;
	if (!released && !events)
		handshake_nudge(tcp);
	if (released)
		closing_step(tcp);
	else if (tcp->phase <= PHASE_AWAITING_REPLY)
		dial_step(tcp, !events);
	else if (tcp->phase != PHASE_OPEN)
		handshake_step(tcp);
	else if (events)
		source_serve(&tcp->conn.source);
	else
		pump_timer(tcp);
	bool finished = tcp->phase == PHASE_FINISHED;
	conn_unlock(&tcp->conn);
	if (finished)
		tcp_conn_free(tcp);
}

static void on_ready(struct watch *watch, uint32_t events)
{
	dispatch(container_of(watch, struct tcp_conn, watch), events);
}

static void on_due(struct timer *timer)
{
	dispatch(container_of(timer, struct tcp_conn, timer), 0);
}

struct tcp_conn *tcp_conn_new(struct tcp_transport *transport, const union address *peer)
{
	struct tcp_conn *tcp = calloc(1, sizeof *tcp);
	struct startups *startups = tcp ? calloc(1, sizeof *startups) : NULL;
	if (!startups) {
		dispose(tcp);
		return NULL;
	}
	tcp->startups = startups;
	conn_init(&tcp->conn, &transport->transport, &pump_ops);
	tcp->transport = transport;
	tcp->watch = (struct watch){.fd = -1, .ready = on_ready};
	tcp->timer.due = on_due;
	tcp->check.due = pump_check_peer;
	tcp->peer = *peer;
	tcp->local = host_has(transport->host, peer);
	list_append(&transport->conns, &tcp->node);
	return tcp;
}

void tcp_conn_free(struct tcp_conn *tcp)
{
	struct loop *loop = tcp->transport->transport.loop;
	watch_close(loop, &tcp->watch);
	search_free(tcp->search);
	noise_free(tcp->noise);
	dispose(tcp->startups);
	timer_stop(loop, &tcp->timer);
	timer_stop(loop, &tcp->check);
	timer_stop(loop, &tcp->acks.timer);
	buffer_give(&tcp->transport->buffers, &tcp->inbox.bytes);
	buffer_give(&tcp->transport->buffers, &tcp->stream.outbox.bytes);
	dispose(tcp->stream.responses.ring);
	list_remove(&tcp->node);
	conn_destroy(&tcp->conn);
	dispose(tcp);
}

int tcp_attach(struct tcp_conn *tcp, int fd, uint32_t interest)
{
	watch_close(tcp->transport->transport.loop, &tcp->watch);
	tcp->conn.socket = tcp->watch.fd = fd;
	tcp->interest = interest;
	tcp->reset = false;
	return watch_add(tcp->transport->transport.loop, &tcp->watch, interest);
}

void tcp_watch(struct tcp_conn *tcp, uint32_t interest)
{
	if (interest != tcp->interest)
		watch_change(tcp->transport->transport.loop, &tcp->watch, interest);
	tcp->interest = interest;
}

void tcp_wake_at(struct tcp_conn *tcp, uint64_t deadline_ns)
{
	timer_start(tcp->transport->transport.loop, &tcp->timer, deadline_ns);
}

bool tcp_may_explain(uint64_t *quiet_until_ns)
{
	enum { QUIET_S = 60 };
	uint64_t now = now_ns();
	if (now < *quiet_until_ns)
		return false;
	*quiet_until_ns = now + QUIET_S * NS_PER_S;
	return true;
}

void tcp_complain(struct tcp_conn *tcp, const char *format, ...)
{
	char address[INET6_ADDRSTRLEN], who[IDENTITY_TEXT_SIZE], text[200] = "the peer ";
	char *predicate = text + strlen(text);
	va_list arguments;
	va_start(arguments, format);
	(void)vsnprintf(predicate, sizeof text - strlen(text), format, arguments);
	va_end(arguments);
	conn_explain(&tcp->conn, text);
	bool known = *identity_format(&tcp->conn.peer, who);
	log_error("TCP peer %s%s%s%s %s", address_format(&tcp->peer, address), known ? " (" : "", who,
	          known ? ")" : "", predicate);
}
