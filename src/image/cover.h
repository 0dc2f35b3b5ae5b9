/* What the upper layers of an image hide, kept as hashes of paths. One thread at a time. */
#pragma once

#include "databake/layer/node.h"

/* Starts zeroed. */
struct cover {
	uint64_t *slots;
	size_t count, capacity;
};

void cover_add(struct cover *cover, const struct node_list *layer);
/* Whether a lower layer's file at `path` is hidden. Rarely, it says so of one that is not. */
bool cover_hides(const struct cover *cover, const char *path);
void cover_release(struct cover *cover);
