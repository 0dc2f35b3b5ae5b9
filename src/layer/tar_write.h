/*
 * These functions encode tar headers. The owner is always the same, so that builds are reproducible. Any thread may
 * call.
 */
#pragma once

#include "databake/base/buffer.h"
#include "layer_tree.h"

#define TAR_BLOCK 512
#define TAR_END_SIZE (2 * TAR_BLOCK)

/* Appends the header of a node, after the records that a long name or target needs. The root is "./". */
void tar_add_header(struct buffer *out, const struct layer_tree_node *node);
size_t tar_header_size(const struct layer_tree_node *node);
/* Appends a pax header whose one comment record takes `size` bytes, a multiple of TAR_BLOCK, mostly zeros. */
void tar_add_comment(struct buffer *out, size_t size);
