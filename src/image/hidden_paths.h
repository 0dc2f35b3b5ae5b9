/*
 * The paths that the upper layers of an image hide in the lower ones. Only their hashes are kept. Only one thread may
 * use it at a time.
 */
#pragma once

#include "databake/base/hash_table.h"
#include "databake/layer/node.h"

/* Starts zeroed. */
struct hidden_paths {
	struct hash_table hashes;
};

/* Adds all that this layer hides. */
void hidden_paths_add(struct hidden_paths *hidden, const struct node_list *layer);
/* Whether a lower layer's file at `path` is hidden. Rarely, a collision of hashes gives a false yes. */
bool hidden_paths_contain(const struct hidden_paths *hidden, const char *path);
void hidden_paths_release(struct hidden_paths *hidden);
