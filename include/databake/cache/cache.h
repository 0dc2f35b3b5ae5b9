/*
 * The disk cache that mounts share, between threads and between processes. docs/cache.md has its policy and format.
 * Any thread may call, unless a function says otherwise. Reads and cache_prefetch() start threads, so a process
 * must not fork after them.
 */
#pragma once

#include <sys/uio.h>

#include "databake/layer/layer.h"
#include "databake/oci/store.h"

#define CACHE_SIZE_LEAST 4000000

struct cache_options {
	const char *folder; /* NULL: cache_default_folder() */
	uint64_t size;      /* 0: the size that the cache has, or for a new one half of the free space */
	struct report *report;
};

/* $DATABAKE_CACHE_DIR, else $XDG_CACHE_HOME/databake, else ~/.cache/databake. The caller frees it. */
char *cache_default_folder(struct error *err);

/* One for each mount. Makes the folder. A full disk is only a warning. The report outlives the cache. */
struct disk_cache *disk_cache_open(const struct cache_options *options, struct error *err);
/* After the last read, and before its stores close. Waits for requests in flight, which cancel_request() ends. */
void disk_cache_close(struct disk_cache *cache);
DEFINE_AUTO(disk_cache, disk_cache_close)
const char *cache_folder(const struct disk_cache *cache);
uint64_t cache_size(const struct disk_cache *cache);

/*
 * A layer to be read on demand, which lasts as long as the cache. It needs a check table, and makes no request. Add all
 * of an image's layers, in the manifest's order, from one thread, before the first read: read-ahead runs on from one
 * into the next, and what is cached of them is then the last to be evicted.
 */
struct lazy_layer *cache_add_layer(struct disk_cache *cache, struct store *store, const struct layer_info *info,
				   struct error *err);

/*
 * The layer's verified bytes. Borrowed: do not close it. A miss blocks only the threads that need those bytes; in an
 * outage it fails after $DATABAKE_RETRY_SECONDS, and the next read tries again.
 */
struct ranged *lazy_layer_ranged(struct lazy_layer *layer);

/* Where a file's content lies in the blob. */
struct extent {
	uint64_t offset, length;
};
/*
 * As ranged_read(), for bytes of a file that is stored in one piece; `offset` counts from the start of the blob. A
 * small file is then one request however it is read, and read-ahead leaves a file only for a reader that goes through
 * many.
 */
bool lazy_layer_read(struct lazy_layer *layer, struct extent file, void *data, size_t size, uint64_t offset,
		     struct error *err);
/* The same with no copy: on success `use` has been called once, with under 1,000 pieces that last until it returns. */
typedef void lazy_use(void *context, const struct iovec *pieces, size_t count);
bool lazy_layer_lend(struct lazy_layer *layer, struct extent file, struct extent range, lazy_use *use, void *context,
		     struct error *err);
/* For a compressed file, before its blocks are read through the ranged: if it is small, one request brings them all. */
bool lazy_layer_expect(struct lazy_layer *layer, struct extent file, struct error *err);

/* Starts to fill the cache with the added layers, metadata first, until it holds them or is full. Returns at once. */
void cache_prefetch(struct disk_cache *cache);

/* Whether cache_pull() has room for these layers, within the cache's size and on its disk, beside what is mounted. */
bool cache_fits(struct disk_cache *cache, const struct layer_info *layers, size_t count);
/*
 * Makes the cache hold these blobs whole, verifies every byte, mends what is damaged, and gives a read-only descriptor
 * for each, which the caller closes. A blob is neither evicted nor pruned while that open file lasts, in any process or
 * in a loop device that was given the descriptor. Shows progress. Lack of room has the errnum ENOSPC.
 */
bool cache_pull(struct disk_cache *cache, struct store *store, const struct layer_info *layers, size_t count, int *fds,
		struct error *err);

struct cache_usage {
	uint64_t size;                    /* the limit; 0 for a folder that holds no cache */
	uint64_t used_bytes;              /* on disk, with the index */
	uint64_t chunk_bytes, blob_bytes; /* of those: for lazy mounts, and for full ones */
	uint64_t blobs, mounted_blobs;
	uint64_t hit_bytes, miss_bytes; /* of file data that lazy mounts have read */
	uint64_t fetched_bytes, requests;
};
/* These two make no cache where there is none. */
bool cache_measure(const char *folder, struct cache_usage *usage, struct error *err);
/* Removes all but the blobs that are mounted, and resets the counts. Running lazy mounts fetch again what they need. */
bool cache_prune(const char *folder, uint64_t *freed_bytes, struct error *err);
