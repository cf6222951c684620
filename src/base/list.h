/* Circular, intrusive lists. A head is a node; a node that is on no list points at itself. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define container_of(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

struct list {
	struct list *next, *previous;
};

/* The body may remove `node`, but no other. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `node` is being declared. */
#define list_for_each(node, head)                                                                            \
	for (struct list *node = (head)->next, *node##_next = node->next; node != (head);                    \
	     node = node##_next, node##_next = node->next)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline void list_init(struct list *list)
{
	list->next = list->previous = list;
}

/* Of a node: whether it is on no list. */
static inline bool list_empty(const struct list *list)
{
	return list->next == list;
}

static inline void list_append(struct list *head, struct list *node)
{
	node->next = head;
	node->previous = head->previous;
	head->previous->next = node;
	head->previous = node;
}

/* Harmless if the node is on no list. */
static inline void list_remove(struct list *node)
{
	node->previous->next = node->next;
	node->next->previous = node->previous;
	list_init(node);
}
