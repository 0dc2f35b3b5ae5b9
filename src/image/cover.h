/*
 * The paths that the upper layers of an image hide in the lower ones. Only their hashes are kept. Only one thread may
 * use it at a time.
 */
#pragma once

#include "databake/base/hash_table.h"
#include "databake/layer/node.h"

/* Starts zeroed. */
struct cover {
	struct hash_table hashes;
};

/* Adds all that this layer hides. */
void cover_add(struct cover *hidden, const struct node_list *layer);
/* Whether a lower layer's file at `path` is hidden. Rarely, a collision of hashes gives a false yes. */
bool cover_hides(const struct cover *hidden, const char *path);
void cover_release(struct cover *hidden);
