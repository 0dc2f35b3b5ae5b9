/* This is the state that the files of the cache share: that of the process, and that of each lazy mount. */
#pragma once

#include "databake/base/cancel.h"
#include "databake/base/pool.h"
#include "databake/layer/checked_blob.h"
#include "disk.h"

#define STREAMS 32
#define RUNS 32
#define FAILED_READS 64
/* A file up to this size is fetched whole, whichever part of it is read first. */
#define SMALL_FILE (512 * KiB)

struct mount_cache {
	struct cache_resources resources;
	struct disk *disk; /* may be NULL */

	struct pool *background_tasks;
	pthread_mutex_t lock; /* guards the rest */
	pthread_cond_t closed;
	bool flushing, closing;
};

/* From now on, the counts and the uses of segments reach the ledger twice a second. */
void cache_start_flushing(struct mount_cache *cache);

/* A reader that may be going through the image in order. Positions count the data of all layers, end to end. */
struct stream {
	uint64_t serial;
	uint64_t start, next, ahead; /* how far it has read, and how far has been asked for on its behalf */
	uint64_t bytes, files, file;
	bool whole_file; /* It seems to want all of its file. */
	bool saw_tail;   /* of that file */
	bool has_large_reads;
	uint64_t run; /* 0, or its number among the image's runs */
	double started, used;
};

/* A long read of a part of a file, such as a column. The kernel hands it over in pieces, and never tells its size. */
struct run_length {
	uint64_t bytes;
	double used;
};

struct failed_read {
	const struct lazy_layer *layer;
	uint64_t offset, end;
	double when;
};

struct lazy_image {
	struct mount_cache *cache;
	struct store *store;
	struct report *report;
	struct lazy_layer *layers;
	size_t layer_count;
	uint64_t image_bytes, data_bytes;

	struct cancel_scope scope; /* of its background tasks */
	struct pool *read_ahead, *resumed_reads;
	struct prefetch *prefetch;
	struct budget_share connections;
	_Atomic uint64_t counts[CACHE_COUNTS], wait_microseconds;
	atomic_bool disk_full; /* The disk did not take what was prefetched. */

	pthread_mutex_t lock; /* guards the rest */
	struct stream streams[STREAMS];
	uint64_t stream_serial;
	struct run_length runs[RUNS];
	uint64_t run_count;
	size_t layers_opened;
	struct failed_read failed_reads[FAILED_READS];
	size_t failed_read_count;
};

struct lazy_layer {
	struct ranged ranged; /* Its size is what the check table covers. */
	struct lazy_image *image;
	const struct layer_info *info;
	struct checked_blob *blob;
	struct digest key;      /* from blob_key() */
	struct digest identity; /* of that key and the table's root together */
	uint32_t owner;
	uint64_t position, data_end; /* where its data starts among all layers', and where its metadata follows that */
	bool opened;                 /* or about to be; under the image's lock */
	bool planned;                /* Prefetching will get to its data; under its lock. */
	atomic_bool whole;           /* The disk may have the blob in one piece. */
};

/* lazy_image.c */

void lazy_image_count(struct lazy_image *image, enum cache_count count, uint64_t amount);

/* layer_parts.c */

extern const struct blob_disk_ops lazy_layer_disk_ops;
bool lazy_layer_is_on_disk(const struct lazy_layer *layer, struct index_view *view, enum blob_part part,
			   uint64_t index);

/* read.c */

bool lazy_layer_read_at(struct ranged *ranged, void *data, size_t size, uint64_t offset, struct error *err);
pool_task resume_read_task;

/* read_ahead.c */

/*
 * Notes a read of data, and asks for what is likely to be read next. `file` has no length where it is not known.
 * Returns how many bytes from `offset` on have been asked for so far.
 */
uint64_t read_ahead_of(struct lazy_layer *layer, struct byte_range file, uint64_t offset, size_t size);
/* Notes a read of a superblock, and may ask for the metadata of the layers around it. */
void open_ahead_of(struct lazy_layer *layer);
pool_task read_ahead_task;

/* prefetch.c */

struct prefetch *prefetch_open(struct lazy_image *image, enum prefetch_mode mode);
/* `scattered` is 1 for a read that follows no other, and -1 when such a read has turned out to be a long run. */
void prefetch_note_read(struct lazy_layer *layer, int scattered);
/* Waits for its tasks, which must have been cancelled. */
void prefetch_close(struct prefetch *prefetch);
