/* These functions hand the listings of layers to other modules. */
#pragma once

#include "databake/layer/node.h"
#include "databake/tree/tree.h"

/* Fills an empty list with the regular files of another, borrowed, in the order in which they are cheapest to read. */
void node_list_add_files(struct node_list *files, const struct node_list *listing);
/* Adds a file, directory or symlink, with its path as `origin`. False for any other node. */
bool tree_add_node(struct tree *tree, const struct node *node);
