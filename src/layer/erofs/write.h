/*
 * This writes the EROFS metadata of a default layer, whose files already have their places in the tar. Blocks are 512
 * bytes, as in tar. Nothing here can fail.
 */
#pragma once

#include "../layer_tree.h"
#include "databake/base/buffer.h"
#include "format.h"

/*
 * Appends inodes, directories and symlink targets to the empty `out`, for placing at `offset` of the blob, and fills in
 * the zeroed superblock. blocks[i] is the first block of node i's content, and nids[i] receives its nid.
 */
void erofs_write_metadata(const struct layer_tree *tree, const uint32_t *blocks, uint64_t offset, struct buffer *out,
			  uint64_t *nids, struct erofs_superblock *superblock);
/* Sets the time of a file with content, in what erofs_write_metadata() wrote. */
void erofs_write_time(struct buffer *metadata, uint64_t nid, uint32_t mtime);
