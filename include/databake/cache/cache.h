/*
 * A mount cache is what all the mounts of a process share: a memory cache, budgets of threads, connections and memory,
 * and a directory on disk, which other processes may use too. docs/cache.md has the disk's policy and format.
 *
 * The caller owns the cache, and closes it after its mounts. A fault of the disk fails no lazy read: the bytes are then
 * fetched again. Any thread may call. A lazy image starts threads, so a process must not fork after it has opened one.
 */
#pragma once

#include "databake/base/budget.h"
#include "databake/image/overlay.h"

#define CACHE_SIZE_MIN 4000000
/* A read that waits for the registry keeps its thread, and must not hold up those that the cache can answer. */
#define CACHE_THREADS 2048

struct cache_options {
	const char *dir; /* NULL: nothing is kept on disk, so mounts can only read layouts in place */
	uint64_t size;   /* 0: the size that the cache has, or for a new one half of the free space */
	struct report *report;
};

/* What mounts take from the cache. They give it back when they end. */
struct cache_resources {
	struct memory_cache *memory;
	struct budget threads, connections;
	struct budget dir_bytes; /* for the directories that the kernel knows */
};

/* Does no I/O. The report outlives the cache. */
struct mount_cache *mount_cache_open(const struct cache_options *options, struct error *err);
void mount_cache_close(struct mount_cache *cache);
DEFINE_AUTO(mount_cache, mount_cache_close)
struct cache_resources *cache_resources(struct mount_cache *cache);
/* NULL when it has none. The functions after this one need it. */
const char *cache_dir(const struct mount_cache *cache);
/* Makes the directory, before a mount uses it. A full disk is only a warning. */
bool cache_prepare_disk(struct mount_cache *cache, struct error *err);
uint64_t cache_size(const struct mount_cache *cache);

/* When a lazy image is fetched whole. The default is 0. */
enum prefetch_mode {
	PREFETCH_AUTO, /* once its readers look like an epoch, if it fits the cache */
	PREFETCH_ALL,  /* from the start, for which the mount calls lazy_image_prefetch() */
	PREFETCH_NONE,
};
/* In that order, and NULL-terminated. */
extern const char *const prefetch_mode_names[];
/* An unknown name is ERROR_USAGE. */
bool prefetch_mode_parse(const char *name, enum prefetch_mode *mode, struct error *err);

/* The layers that one mount reads through the cache. All of it is borrowed. */
struct cached_image {
	struct store *store;
	const struct layer_info *layers; /* in the manifest's order */
	size_t layer_count;
	struct report *report;
	/* A trust domain: what was fetched in one is never served in another, whatever its digest. NULL is one too. */
	const char *domain;
	enum prefetch_mode prefetch;
};

struct cache_counters {
	uint64_t hit_bytes, miss_bytes; /* of file data that was read lazily */
	uint64_t fetched_bytes, requests;
	uint64_t wait_microseconds; /* that reads have waited for the registry, summed over all of them */
};

/*
 * Reads an image on demand, with its own read-ahead and counters. Each layer needs a check table. It makes no request
 * yet. What is cached of these layers is now the last to be evicted. The caller's cancellation scope outlives it.
 */
struct lazy_image *lazy_image_open(struct mount_cache *cache, const struct cached_image *image, struct error *err);
/* After the last read. Cancels its background tasks, and waits for them. */
void lazy_image_close(struct lazy_image *image);
/*
 * A layer's verified bytes. Borrowed: do not close it. A miss blocks only the threads that need those bytes; in an
 * outage it fails after the store's retry timeout, and the next read tries again.
 */
struct ranged *lazy_image_layer(struct lazy_image *image, size_t layer);
/* With these a small file is one request, and read-ahead leaves a file only for a reader that goes through many. */
extern const struct file_read_ops lazy_file_reads;
/* Starts to fill the disk with the image, metadata first, until it holds that or is full. It may be called again. */
void lazy_image_prefetch(struct lazy_image *image);
/* A lookup has come while several others were waiting. An epoch starts so, and will need all the metadata. */
void lazy_image_note_crowded_lookup(struct lazy_image *image);

enum prefetch_state {
	PREFETCH_IDLE, /* It has not started. */
	PREFETCH_FILLING,
	PREFETCH_COMPLETE,
	PREFETCH_CACHE_FULL,
	PREFETCH_FAILED, /* for a reason that waiting does not cure, which has been reported */
};
struct prefetch_status {
	uint64_t cached_bytes, total_bytes; /* The first is what prefetching has found on disk or put there. */
	uint64_t state;                     /* an enum prefetch_state */
};
struct prefetch_status lazy_image_prefetch_status(struct lazy_image *image);
struct cache_counters lazy_image_counters(const struct lazy_image *image);
/* The bytes of the segments that it was the last to use. */
uint64_t lazy_image_cached_bytes(const struct lazy_image *image);

/* Whether cache_pull() has space for the image, within the cache's size and on its disk, beside what is mounted. */
bool cache_fits(struct mount_cache *cache, const struct cached_image *image);
/*
 * Makes the cache hold these blobs whole, verifies every byte, repairs what is damaged, and gives a read-only
 * descriptor for each, which the caller closes. A blob is neither evicted nor pruned while that open file lasts, in any
 * process or in a loop device that was given the descriptor. Shows progress. Lack of space has the errnum ENOSPC.
 */
bool cache_pull(struct mount_cache *cache, const struct cached_image *image, int *fds, struct error *err);

/* Keeps the manifests of a mounted image, and of its sibling, so that its digest can be mounted with no registry. */
void cache_keep_manifests(struct mount_cache *cache, const struct image *image);
/* The find_manifest of a store, whose context is a mount_cache that has a directory. */
bool cache_find_manifest(void *context, const struct reference *repository, const struct digest *digest,
			 struct document *manifest);

/* A blob that the caller writes, within the cache's size. One thread at a time. */
struct made_blob *made_blob_open(struct mount_cache *cache, struct error *err);
/* An empty file. Borrowed. */
int made_blob_fd(const struct made_blob *blob);
/* Makes space for this many more bytes. */
bool made_blob_reserve(struct made_blob *blob, uint64_t bytes, struct error *err);
/* Hands the descriptor over, or gives -1. The blob stays in the cache for as long as that open file lasts. */
int made_blob_finish(struct made_blob *blob, struct error *err);
void made_blob_close(struct made_blob *blob);
DEFINE_AUTO(made_blob, made_blob_close)

struct cache_usage {
	uint64_t size;                    /* the limit; 0 for a directory that holds no cache */
	uint64_t used_bytes;              /* on disk, with the index */
	uint64_t chunk_bytes, blob_bytes; /* of those: for lazy mounts, and for full ones */
	uint64_t blobs, mounted_blobs;
	uint64_t hit_bytes, miss_bytes; /* of file data that lazy mounts have read */
	uint64_t fetched_bytes, requests;
};
/* These two make no cache where there is none. */
bool cache_measure(const char *dir, struct cache_usage *usage, struct error *err);
/* Removes all but the blobs that are mounted, and resets the counts. Running lazy mounts fetch again what they need. */
bool cache_prune(const char *dir, uint64_t *freed_bytes, struct error *err);
