/* A blob whose bytes are verified before they are given out, at any offset. Any thread may call. */
#pragma once

#include "databake/base/report.h"
#include "databake/io/reader.h"
#include "databake/layer/layer.h"

/* Where the unverified bytes come from. Each open() may cost a request. */
struct blob_origin {
	struct reader *(*open)(void *context, uint64_t offset, uint64_t length, struct error *err);
	void *context;
};

struct checked_blob;

/* Does no I/O. Copies what it needs of `layer`. Readers that it gives must be closed before it is. */
struct checked_blob *checked_blob_open(const struct layer_info *layer, struct blob_origin origin, struct error *err);
void checked_blob_close(struct checked_blob *blob);
DEFINE_AUTO(checked_blob, checked_blob_close)

/*
 * For a blob with no check table, which must be read this way once, by one thread, before anything else: all of its
 * bytes, not yet verified. The end is reported only if the digest matches; a table has then been made in memory.
 */
struct reader *checked_blob_learn(struct checked_blob *blob, struct report *progress, struct error *err);

/* A range of the bytes that the table covers, in one request and bounded memory. It bypasses the cache. */
struct reader *checked_blob_read(struct checked_blob *blob, uint64_t offset, uint64_t length, struct error *err);

/* Those bytes through a bounded cache that reads ahead of sequential readers. Borrowed: do not close it. */
struct ranged *checked_blob_ranged(struct checked_blob *blob);
/* Fills the cache with as much of a range as it holds, in one request. */
bool checked_blob_prefetch(struct checked_blob *blob, uint64_t offset, uint64_t length, struct error *err);
void checked_blob_drop_cache(struct checked_blob *blob);

/* Ties the table to the blob's digest. With every chunk read as well, the whole blob is proven. */
bool checked_blob_close_chain(struct checked_blob *blob, struct error *err);
