/* What the files of the cache share. */
#pragma once

#include "databake/base/pool.h"
#include "databake/layer/check_read.h"
#include "disk.h"
#include "resident.h"

#define STREAMS 32
#define REFUSALS 64
/* Each request has its cost for the registry, but its bytes stay in memory until all are on disk. */
#define REQUEST_MOST (8 * MiB)
/* A file up to this size is fetched whole, whichever part of it is read first. */
#define SMALL_FILE (512 * KiB)

/* A reader that may be going through the image in order. Positions count the data of all layers, end to end. */
struct stream {
	uint64_t serial;
	uint64_t next, ahead; /* how far it has read, and how far has been asked for on its behalf */
	uint64_t bytes, files, file;
	bool from_start; /* of a file */
	double used;
};

/* A read that was given up. */
struct refusal {
	const struct lazy_layer *layer;
	uint64_t offset, end;
	double when;
};

struct disk_cache {
	struct disk *disk;
	struct resident *resident;
	struct {
		struct lazy_layer **items;
		size_t count, capacity;
	} layers;
	uint64_t image_bytes, data_bytes;

	struct pool *readers_ahead, *chores;
	_Atomic bool counting, closing;

	pthread_mutex_t lock; /* for all that follows */
	pthread_cond_t closed;
	struct stream streams[STREAMS];
	uint64_t stream_serial;
	size_t layers_opened;
	struct refusal refusals[REFUSALS];
	size_t refusal_count;
};

struct lazy_layer {
	struct ranged ranged;
	struct disk_cache *cache;
	struct store *store;
	struct check_table table;
	struct digest identity; /* of the blob's digest and the table's root together */
	uint32_t owner;
	size_t number;
	uint64_t position, data_end; /* where its data starts among all layers', and where its metadata follows that */
	bool opened;                 /* or about to be; under the cache's lock */
	_Atomic bool whole;          /* the cache may have the blob in one piece */
	_Atomic(struct item *) root; /* held for good, once it is there */
};

/* fetch.c: from memory, else the disk, else the store. */

/* A chunk is verified by two states in the pages, and a page by the root. */
enum part {
	PART_CHUNK,
	PART_PAGE,
	PART_ROOT
};

enum urgency {
	URGENCY_READER,   /* someone waits */
	URGENCY_AHEAD,    /* someone soon will */
	URGENCY_PREFETCH, /* only for the disk */
};

struct want {
	struct lazy_layer *layer;
	enum part part;
	uint64_t index;
	uint64_t first, end; /* around the index: what to fetch along with it, as far as that is missing too */
	enum urgency urgency;
	double until;       /* when to stop trying again */
	_Atomic bool *full; /* may be NULL; set when the disk did not take what was fetched */
};
/* The item, ready and held. */
struct item *cache_obtain(const struct want *want, struct error *err);
/* Loads it for later, unless another thread has or is doing so. */
bool cache_load_ahead(const struct want *want, struct error *err);

/* parts.c: what each part is. */

uint64_t part_key(const struct lazy_layer *layer, enum part part, uint64_t index);
uint64_t part_tag(const struct lazy_layer *layer, enum part part, uint64_t index);
struct extent part_extent(const struct lazy_layer *layer, enum part part, uint64_t index);
bool part_is_metadata(const struct lazy_layer *layer, enum part part, uint64_t index);
/* Gets what verifies `count` parts from `first` on. For chunks that is count + 1 states, which it copies. */
bool part_get_proof(const struct want *want, uint64_t first, size_t count, struct digest *states, struct error *err);
bool part_verify(const struct lazy_layer *layer, enum part part, uint64_t index, const void *data,
		 const struct digest states[2], struct error *err);

/* ahead.c */

/*
 * Notes a read of data, and asks for what is likely to be read next. `file` has no length where it is not known.
 * Returns how many bytes from `offset` on have been asked for so far.
 */
uint64_t read_ahead_of(struct lazy_layer *layer, struct extent file, uint64_t offset, size_t size);
/* Notes a read of a superblock, and may ask for the metadata of the layers around it. */
void open_ahead_of(struct lazy_layer *layer);
pool_task read_ahead_task;

/* What `chores` runs. */
struct chore {
	void (*run)(struct disk_cache *cache);
};
/* Sleeps, but not past disk_cache_close(). False once that has begun. */
bool cache_rest(struct disk_cache *cache, double seconds);
