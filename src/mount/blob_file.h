/* A layer's blob that lies whole in a local file. Any thread may read. */
#pragma once

#include "databake/base/report.h"
#include "databake/io/reader.h"
#include "databake/layer/block_cache.h"
#include "databake/layer/layer.h"

/* A descriptor for the layer's file in a layout, or -1. */
int blob_file_find(const char *layout, const struct layer_info *layer, struct error *err);

/* Where verified chunks are kept, apart so that data cannot push metadata out. Either may be NULL. */
struct blob_caches {
	struct block_cache *metadata, *data;
};
/*
 * Borrows the descriptor and the caches. Each chunk is verified whenever it is read from the file. A layer with a check
 * table costs no I/O here; any other is read whole, and compared with its digest.
 */
struct ranged *blob_file_open(int fd, const struct layer_info *layer, struct blob_caches caches,
			      struct report *progress, struct error *err);
/* Compares the whole file with the layer's digest. */
bool blob_file_verify(int fd, const struct layer_info *layer, struct report *progress, struct error *err);
