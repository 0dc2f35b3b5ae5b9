/*
 * A layer tree holds the members of one layer, and the directories above them, as an array in path order. The tar,
 * EROFS and SquashFS writers lay their output out from it. It borrows the members. Nothing here can fail.
 */
#pragma once

#include "databake/tree/tree.h"

struct layer_tree_node {
	const struct entry *entry; /* a directory that is no member borrows one beneath it, for the path */
	uint32_t parent;
	uint32_t end;   /* the first node that is not beneath it: so also its next sibling */
	uint32_t mtime; /* FILE_TIME_FIXED, until a writer has seen the content */
	unsigned name_start : 15, path_length : 15, type : 2;
};

/* Nodes are in path order. Node 0 is the root, and the first child of a directory follows it. */
struct layer_tree {
	struct {
		struct layer_tree_node *items;
		size_t count, capacity;
	} nodes;
	uint32_t *node_of_member;
};

/* The members may be in any order, but no two share a path and none lies beneath a file. They are borrowed. */
void layer_tree_build(struct layer_tree *tree, struct entry *const *members, size_t count);
void layer_tree_release(struct layer_tree *tree);

static inline const char *node_name(const struct layer_tree_node *node)
{
	return node->entry->path + node->name_start;
}

static inline size_t node_name_length(const struct layer_tree_node *node)
{
	return (size_t)node->path_length - node->name_start;
}

/* Permission bits alone. */
static inline unsigned node_mode(const struct layer_tree_node *node)
{
	if (node->type == ENTRY_SYMLINK)
		return 0777;
	return node->type == ENTRY_DIR || node->entry->executable ? 0755 : 0644;
}
