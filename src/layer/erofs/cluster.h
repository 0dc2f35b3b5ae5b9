/*
 * EROFS stores compressed content in clusters of whole blocks. This cuts content into extents, each of which compresses
 * to fill one cluster. The result depends only on the content and the codec. Any thread may call.
 */
#pragma once

#include <stdint.h>

#include "databake/io/compress.h"

#define PACK_BLOCK_BITS 12
#define PACK_BLOCK (1U << PACK_BLOCK_BITS)
#define CLUSTER_SIZE (8 * PACK_BLOCK) /* of compressed bytes, at most */
#define CLUSTER_WINDOW_BITS 18        /* how far back zstd looks */

struct cluster {
	uint32_t length; /* of content: at least a block, but for the last */
	uint16_t blocks;
	bool compressed; /* else it has one block */
};

struct clusters {
	struct cluster *items;
	size_t count, capacity;
};

/* Replaces the content with its clusters' blocks, which are never more. `data` is zero-padded to a whole block. */
void clusters_make(struct compression setting, char *data, size_t size, struct clusters *out);
