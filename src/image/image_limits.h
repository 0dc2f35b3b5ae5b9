/*
 * These are the decompression-bomb limits of one image, summed over all its layers. Each layer has limits of its own,
 * but a manifest can list thousands. They also hold the memory cache that the layers share.
 *
 * The image owns them. Any thread may call.
 */
#pragma once

#include "databake/layer/layer.h"
#include "databake/layer/memory_cache.h"

/* What a layer was found to hold. */
struct layer_cost {
	uint64_t names;   /* bytes of memory */
	uint64_t content; /* bytes in its files */
};

/* NULL when one layer is listed more often than any tool would. */
struct image_limits *image_limits_open(const struct layer_info *layers, size_t count, struct error *err);
/* NULL is allowed. */
void image_limits_close(struct image_limits *limits);

/* For all the image's filesystems. Borrowed. */
struct memory_cache *image_limits_blocks(const struct image_limits *limits);
/*
 * Adds a layer's cost to the sums. Call it only after reading from the blob, which shows that its size is real. Only
 * the largest cost of a layer counts. It fails once the sums exceed what honest blobs of those sizes could hold.
 */
bool image_limits_charge(struct image_limits *limits, size_t layer, struct layer_cost cost, struct error *err);
