/*
 * What the layers of one image may stand for together. Each has limits of its own, but a manifest can list thousands.
 * Any thread may call.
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
struct allowance *allowance_open(const struct layer_info *layers, size_t count, struct error *err);
/* NULL is allowed. */
void allowance_close(struct allowance *allowance);

/* For all the image's filesystems. Borrowed. */
struct memory_cache *allowance_blocks(const struct allowance *allowance);
/*
 * For a layer whose blob has been read from, so that its size is no mere claim. Only the largest cost of a layer
 * counts, however often it is listed. Fails once the image holds more than honest blobs of those sizes could.
 */
bool allowance_charge(struct allowance *allowance, size_t layer, struct layer_cost cost, struct error *err);
