#include "base/loop/heap.h"

#include <stddef.h>

static void attach(struct heap_node **link, struct heap_node *node)
{
	*link = node;
	if (node)
		node->link = link;
}

/* Of two trees; the result's own link and sibling are for the caller to set. */
static struct heap_node *meld(struct heap_node *a, struct heap_node *b)
{
	if (!a || !b)
		return a ? a : b;
	struct heap_node *parent = b->key < a->key ? b : a;
	struct heap_node *child = parent == a ? b : a;
	attach(&child->sibling, parent->child);
	attach(&parent->child, child);
	return parent;
}

static struct heap_node *meld_siblings(struct heap_node *first)
{
	struct heap_node *pairs = NULL;
	while (first) {
		struct heap_node *second = first->sibling;
		struct heap_node *rest = second ? second->sibling : NULL;
		struct heap_node *pair = meld(first, second);
		pair->sibling = pairs;
		pairs = pair;
		first = rest;
	}
	struct heap_node *all = NULL;
	while (pairs) {
		struct heap_node *rest = pairs->sibling;
		all = meld(all, pairs);
		pairs = rest;
	}
	return all;
}

static void add_tree(struct heap_node **root, struct heap_node *tree)
{
	attach(root, meld(*root, tree));
	if (*root)
		(*root)->sibling = NULL;
}

void heap_insert(struct heap_node **root, struct heap_node *node)
{
	node->child = NULL;
	add_tree(root, node);
}

void heap_remove(struct heap_node **root, struct heap_node *node)
{
	if (!node->link)
		return;
	attach(node->link, node->sibling);
	node->link = NULL;
	add_tree(root, meld_siblings(node->child));
}
