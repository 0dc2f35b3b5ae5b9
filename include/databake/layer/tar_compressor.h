/*
 * This compresses a tar stream into a scratch file. It cuts the stream into zstd frames or gzip members of a fixed
 * input size, so it can use all cores and still give the same bytes on any number of them. Data that does not shrink is
 * stored as it is. Only one thread may use it at a time.
 */
#pragma once

#include "databake/base/digest.h"
#include "databake/base/ordered_queue.h"
#include "databake/io/compress.h"
#include "databake/io/scratch.h"

struct tar_compressor;

/* All three are borrowed. The compressor is for zstd, gzip or none. */
struct tar_compressor *tar_compressor_open(struct compressor *compressor, struct worker_pool *workers,
					   struct scratch_file *out);
bool tar_compressor_write(struct tar_compressor *tar, const void *data, size_t size, struct error *err);
/* Gives the digest of all that went to the file. */
bool tar_compressor_finish(struct tar_compressor *tar, struct digest *digest, struct error *err);
void tar_compressor_close(struct tar_compressor *tar);
DEFINE_AUTO(tar_compressor, tar_compressor_close)
