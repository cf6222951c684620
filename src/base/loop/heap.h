/* An intrusive pairing heap, least key first. It never allocates, so starting a timer cannot fail. */
#pragma once

#include <stdint.h>

struct heap_node {
	uint64_t key;
	struct heap_node *child, *sibling;
	struct heap_node **link; /* What points at this node; NULL when it is in no heap. */
};

void heap_insert(struct heap_node **root, struct heap_node *node);

/* Harmless if the node is in no heap. */
void heap_remove(struct heap_node **root, struct heap_node *node);
