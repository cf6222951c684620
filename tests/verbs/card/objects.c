/* Handles, owners and events. */
#include "card.h"

#include <err.h>
#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

struct pending {
	struct list node;
	struct object *about;
	struct event event;
};

unsigned breaches;
static struct object *objects[MOST_HANDLES];
static handle_t last_handle = 16;

int breach(const struct object *object, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	fprintf(stderr, "card %s: process %d: ", profile->name, object->owner->process);
	vfprintf(stderr, format, arguments);
	fputc('\n', stderr);
	va_end(arguments);
	breaches++;
	kill(object->owner->process, SIGABRT);
	return EINVAL;
}

void *object_create(enum kind kind, size_t size, struct channel *owner, struct call *call)
{
	struct object *object = calloc(1, size);
	if (!object || ++last_handle == MOST_HANDLES)
		errx(EXIT_FAILURE, "too many objects");
	*object = (struct object){kind, last_handle, owner, .subject = call->subject};
	list_init(&object->node);
	if (owner)
		list_append(&owner->objects, &object->node);
	call->handle = object->handle;
	return objects[object->handle] = object;
}

void *object_find(handle_t handle, enum kind kind)
{
	struct object *object = handle < MOST_HANDLES ? objects[handle] : NULL;
	return object && object->kind == kind ? object : NULL;
}

void object_use(struct object *user, void *used)
{
	struct object **place = user->uses;
	while (*place)
		place++;
	*place = used;
	if (used)
		(*place)->users++;
}

static void ring(struct channel *channel)
{
	if (!channel->rung && !list_empty(&channel->events))
		channel->rung = send(channel->fd, "", 1, MSG_NOSIGNAL | MSG_DONTWAIT) == 1;
}

void event_raise(struct channel *channel, struct object *about, struct event event)
{
	struct pending *pending = malloc(sizeof *pending);
	if (!pending)
		err(EXIT_FAILURE, "event");
	*pending = (struct pending){.about = about, .event = event};
	list_append(&channel->events, &pending->node);
	ring(channel);
}

static int event_take(struct channel *channel, struct call *call)
{
	channel->rung = false;
	if (list_empty(&channel->events))
		return EAGAIN;
	struct pending *pending = container_of(channel->events.next, struct pending, node);
	list_remove(&pending->node);
	pending->about->reported++;
	call->event = pending->event;
	call->event.subject = pending->about->subject;
	if (pending->event.caller) /* The driver has yet to see this id, and names it now. */
		objects[pending->event.caller]->subject = call->subject;
	free(pending);
	ring(channel);
	return 0;
}

/* A listener takes the callers along that the program has not heard of. */
static void withdraw_events(struct channel *channel, const struct object *about)
{
	struct list withdrawn;
	list_init(&withdrawn);
	list_for_each (node, &channel->events) {
		if (container_of(node, struct pending, node)->about == about) {
			list_remove(node);
			list_append(&withdrawn, node);
		}
	}
	list_for_each (node, &withdrawn) {
		struct object *caller =
			object_find(container_of(node, struct pending, node)->event.caller, CM_ID);
		if (caller)
			object_destroy(caller);
	}
	list_free(&withdrawn);
}

void object_destroy(struct object *object)
{
	if (object->kind == CM_ID)
		manager_destroy(object);
	else
		verbs_destroy(object);
	struct channel *channel =
		object->kind == CQ ? object_find(((struct cq *)object)->channel, CHANNEL) : NULL;
	withdraw_events(channel ? channel : object->owner, object);
	for (size_t i = 0; i < sizeof object->uses / sizeof(struct object *) && object->uses[i]; i++)
		object->uses[i]->users--;
	list_remove(&object->node);
	objects[object->handle] = NULL;
	free(object);
}

struct channel *channel_open(int fd, pid_t process, struct call *call)
{
	struct channel *channel = object_create(CHANNEL, sizeof *channel, NULL, call);
	channel->object.owner = channel;
	channel->fd = fd;
	channel->process = process;
	list_init(&channel->objects);
	list_init(&channel->events);
	return channel;
}

/* The newest first, but a window can be older than the region to which it is bound. */
static void destroy_all(struct channel *channel)
{
	for (struct list *node = channel->objects.previous; !list_empty(&channel->objects);) {
		struct object *object = container_of(node, struct object, node);
		node = node->previous;
		if (!object->users) {
			object_destroy(object);
			node = channel->objects.previous;
		}
	}
}

void channel_close(struct channel *channel)
{
	destroy_all(channel);
	list_free(&channel->events);
	objects[channel->object.handle] = NULL;
	free(channel);
}

int object_serve(struct call *call)
{
	struct object *object = call->handle < MOST_HANDLES ? objects[call->handle] : NULL;
	if (!object)
		return EINVAL;
	switch (call->verb) {
	case GET_EVENT:
		return event_take((struct channel *)object, call);
	case CLOSE_CHANNEL:
		if (!list_empty(&object->owner->objects))
			return breach(
				object, "closed with an object of kind %d left",
				container_of(object->owner->objects.previous, struct object, node)->kind);
		return 0;
	case DESTROY:
		if (object->users)
			return breach(object, "destroyed an object of kind %d that is in use", object->kind);
		call->count = object->reported;
		object_destroy(object);
		return 0;
	case POST_SEND:
	case POST_RECV:
	case POLL_CQ:
	case NOTIFY_CQ:
		return queues_serve(object, call);
	default:
		return call->verb >= CM_CREATE ? manager_serve(object, call) : verbs_serve(object, call);
	}
}
