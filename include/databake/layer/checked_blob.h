/*
 * A checked blob gives a layer's bytes at any offset, and verifies each against the layer's check table before it is
 * given out. It looks in memory, then in a disk cache if it has one, and then asks its origin, such as a registry.
 *
 * The caller owns the blob, and closes the readers and releases the entries that it gave before closing it. Bytes that
 * do not match are ERROR_DAMAGED. No failure is remembered. Any thread may call, and misses of one chunk are merged.
 */
#pragma once

#include <sys/uio.h>

#include "databake/base/report.h"
#include "databake/io/reader.h"
#include "databake/layer/memory_cache.h"

/* A request has its cost for the registry, but its bytes stay in memory until all are on disk. */
#define FETCH_BYTES_MAX (8 * MiB)
#define FETCH_PARTS_MAX 512
#define DEFERRED_PARTS_MAX 20

/* The disk cache stores these numbers. */
enum blob_part {
	PART_CHUNK,
	PART_PAGE, /* of the check table */
	PART_ROOT
};

enum fetch_purpose {
	FETCH_FOR_READER, /* Someone waits for it, or soon will. */
	FETCH_FOR_DISK,
};

struct fetch_request {
	enum blob_part part;
	uint64_t index;
	uint64_t first,
		end; /* These parts around the index come in the same request, as far as they are missing too. */
	enum fetch_purpose purpose;
	double deadline; /* for the origin's retries, in clock_seconds() */
};

/* How a blob uses a disk cache. What that gives is not trusted. Each function gets the origin's context. */
struct blob_disk_ops {
	/* How many parts, from the index on, the disk seems to have and are worth loading at once. */
	size_t (*count_stored)(void *context, const struct fetch_request *request);
	/* Fills the parts from `first` on, from the first or second place that may have them. Returns how many. */
	size_t (*load)(void *context, const struct fetch_request *request, bool second,
		       struct cache_entry *const *entries, size_t count);
	/* Keeps other processes from fetching the index's part. True if it had to wait for one that was. */
	bool (*await_turn)(void *context, const struct fetch_request *request);
	/* After await_turn(): narrows `first` and `end` to the parts that the disk lacks, and whose turns it gets. */
	void (*take_turns)(void *context, struct fetch_request *request);
	/* Stores `count` verified parts from `first` on, as far as it can, and gives up the turns up to `end`. */
	void (*store)(void *context, const struct fetch_request *request, struct cache_entry *const *entries,
		      size_t count);
};

/* Where the unverified bytes come from. All but the first two fields may be zero, and the blob borrows them. */
struct blob_origin {
	/* Each call may cost a request. The deadline is 0 unless a fetch_request gave one. */
	struct reader *(*open)(void *context, struct byte_range range, double deadline, struct error *err);
	void *context;
	struct memory_cache *memory; /* Without it, the blob has a cache of its own. */
	bool local;                  /* Requests cost nothing, so only what is needed is read. */
	/* With a disk cache, more of the table is fetched at once, and bytes that arrive damaged are fetched again. */
	const struct blob_disk_ops *disk;
	/* Is told that damaged bytes have arrived. True if the next ones will come from another place. */
	bool (*report_damage)(void *context);
	struct report *report;
	const char *domain; /* Only blobs of one trust domain share what is in `memory`. */
};

/* Does no I/O. Copies what it needs of `layer`. */
struct checked_blob *checked_blob_open(const struct layer_info *layer, struct blob_origin origin, struct error *err);
/* A blob that lies whole in a local file. It borrows the descriptor. `memory` may be NULL. */
struct checked_blob *checked_blob_of_file(const struct layer_info *layer, int fd, struct memory_cache *memory,
					  struct error *err);
void checked_blob_close(struct checked_blob *blob);
DEFINE_AUTO(checked_blob, checked_blob_close)

/*
 * For a blob with no check table, which must be read this way once, by one thread, before anything else: all of its
 * bytes, not yet verified. The end is reported only if the digest matches; a table has then been made in memory.
 */
struct reader *checked_blob_learn(struct checked_blob *blob, struct report *progress, struct error *err);
/* Does that for a caller that wants none of the bytes. It does nothing if the blob has a table. */
bool checked_blob_ensure_table(struct checked_blob *blob, struct report *progress, struct error *err);
/* Ties the table to the blob's digest. With every chunk read as well, the whole blob is proven. */
bool checked_blob_close_chain(struct checked_blob *blob, struct error *err);

/* Streams a range of the bytes that the table covers, in one request and bounded memory. It caches no chunk. */
struct reader *checked_blob_read(struct checked_blob *blob, uint64_t offset, uint64_t length, struct error *err);
/* Gives those bytes through the memory cache, and reads ahead of sequential readers. Borrowed: do not close it. */
struct ranged *checked_blob_ranged(struct checked_blob *blob);
/* Fills a blob's own cache with as much of a range as it holds. */
bool checked_blob_prefetch(struct checked_blob *blob, uint64_t offset, uint64_t length, struct error *err);
void checked_blob_drop_cache(struct checked_blob *blob);

/* For a caller that plans its own requests: gives the part, which the caller releases. */
struct cache_entry *checked_blob_fetch(struct checked_blob *blob, const struct fetch_request *request,
				       struct error *err);

/* A few chunks that are claimed, and whose bytes the caller brings. Other threads wait for it meanwhile. */
struct deferred_fetch {
	struct byte_range range; /* of the blob */
	struct iovec parts[DEFERRED_PARTS_MAX];
	size_t part_count;
};
/* The same, but a small request to the origin is left to the caller: it then gives NULL, and sets *deferred. */
struct cache_entry *checked_blob_fetch_or_defer(struct checked_blob *blob, const struct fetch_request *request,
						struct deferred_fetch **deferred, struct error *err);
/* Verifies the parts, unless there is a failure, and hands the outcome to those who wait. It does not block. */
void deferred_fetch_arrived(struct deferred_fetch *fetch, const struct error *failure);
/* In place of that: asks the origin after all. */
void deferred_fetch_receive(struct deferred_fetch *deferred);
/* After either: stores the chunks, frees the fetch, and gives what checked_blob_fetch() would have. */
struct cache_entry *deferred_fetch_finish(struct deferred_fetch *fetch, struct error *err);

/* Loads the part for later, unless another thread has or is doing so. */
bool checked_blob_fetch_ahead(struct checked_blob *blob, const struct fetch_request *request, struct error *err);
struct byte_range checked_blob_locate(const struct checked_blob *blob, enum blob_part part, uint64_t index);
bool checked_blob_is_metadata(const struct checked_blob *blob, enum blob_part part, uint64_t index);
