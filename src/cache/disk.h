/*
 * A disk is the cache's directory as one process sees it: a ledger, an index, segments of chunks, and whole blobs.
 * Other processes change it too, so the ledger is locked and loaded for each change.
 *
 * The mount cache owns it. Nothing that is read from it is trusted. Any thread may call.
 */
#pragma once

#include <pthread.h>
#include <sys/stat.h>

#include "databake/cache/cache.h"
#include "databake/layer/checked_blob.h"
#include "index.h"

#define LEDGER_NAME "databake.ledger"
#define INDEX_NAME "databake.index"
#define RECENT_SEGMENTS (2 * LEDGER_SEGMENTS_MAX)

/* Bytes of the ledger's file that are locked to tell other processes something. The kernel drops them at a death. */
#define LOCK_LEDGER 0
#define LOCK_OWNERS (1LL << 32)  /* plus a layer's owner number: shared, while it is mounted lazily */
#define LOCK_PULLS (2LL << 32)   /* plus the same for a whole blob: exclusive, while it is verified or pulled */
#define LOCK_LIMITS (1LL << 52)  /* plus a --cache-size: shared, while the mount that gave it runs */
#define LOCK_FETCHES (1LL << 61) /* plus a hash of a layer and a part's number: exclusive, until that is stored */

/* What this process has read from a segment since the ledger was last told. */
struct segment_use {
	uint32_t id, owner;
	uint64_t bytes;
	bool changed;
};

struct disk {
	char *path;
	struct report *report;
	uint64_t asked_limit;
	bool may_create;
	/* -1 until the directory has been set up, which a full disk can put off. */
	_Atomic int dir, ledger_fd, index_fd;
	_Atomic int
		shared_locks_fd; /* holds our shared locks: those of `ledger_fd` itself could not be seen through it */
	_Atomic uint64_t limit;
	_Atomic uint64_t counts[CACHE_COUNTS]; /* not yet in the ledger */
	_Atomic double resume_at;              /* nothing is stored before then, after a failure */
	_Atomic double fetches_alone_until;    /* no other process's fetch is waited for before then */
	_Atomic bool stale;                    /* the ledger does not match the directory */
	_Atomic bool failing;

	pthread_mutex_t use_lock;
	struct segment_use uses[RECENT_SEGMENTS];

	pthread_mutex_t lock; /* held from disk_begin() to disk_end(); guards the rest */
	struct ledger ledger;
	uint64_t dir_bytes;
	bool limit_settled;
	double all_in_use_until;
	double locked_out_since; /* 0 unless the last try at the ledger's lock failed */
	struct {
		uint32_t *items;
		size_t count, capacity;
	} owners;
	char encoded[LEDGER_BYTES_MAX];
};

/* Does no I/O. */
struct disk *disk_new(const struct cache_options *options, bool may_create, struct error *err);
void disk_free(struct disk *disk);
DEFINE_AUTO(disk, disk_free)

/*
 * Locks out other threads and processes and loads the ledger. A directory that has no cache is ERROR_MISSING. A process
 * that keeps the lock for seconds, as a stopped one does, is ERROR_TRANSIENT.
 */
bool disk_begin(struct disk *disk, struct error *err);
/* The same, but it waits for such a process until it is cancelled. */
bool disk_await(struct disk *disk, struct error *err);
bool disk_save(struct disk *disk, struct error *err);
void disk_end(struct disk *disk);
/* Passes this process's counts on to the ledger. */
void disk_flush(struct disk *disk);
/* Warns once for a series of failures, and pauses storing. */
void disk_report_failure(struct disk *disk, const struct error *err);

/* F_RDLCK, F_WRLCK or F_UNLCK on one byte, without waiting. */
bool disk_lock_byte(int fd, short type, int64_t byte);
/* Tells every process that this layer is mounted, until it has been removed as often. */
void disk_add_owner(struct disk *disk, uint32_t owner);
void disk_remove_owner(struct disk *disk, uint32_t owner);
bool disk_owner_is_mounted(const struct disk *disk, uint32_t owner);

/* fetch_locks.c: which process fetches what. The bytes are from LOCK_FETCHES on. */

/* Locks the byte, or gives up after some seconds. True if another process had it. */
bool disk_await_fetch(struct disk *disk, int64_t byte);
/* Narrows a range around that byte to what no other process has, and locks it. */
void disk_lock_fetches(const struct disk *disk, int64_t byte, int64_t *first, int64_t *end);
void disk_unlock_fetches(const struct disk *disk, int64_t first, int64_t end);

/* files.c: the segments and blobs in the directory. Nothing else in it is ever touched. */

struct cache_name {
	char text[96];
};
struct cache_name segment_name(uint32_t id);
/* What stands for a blob's digest in names, owners and tags. With no trust domain it is that digest. */
struct digest blob_key(const char *domain, const struct digest *blob);
struct cache_name blob_name(const struct digest *blob);
uint32_t owner_of(const struct digest *blob);

struct cache_file {
	struct cache_name name;
	uint32_t segment;   /* its id; 0 for a blob */
	struct digest blob; /* if it is one */
	uint64_t size, allocated;
	int64_t used_time;
};
struct cache_files {
	struct cache_file *items; /* blobs, then segments by their ids */
	size_t count, capacity;
};
bool cache_files_list(const struct disk *disk, struct cache_files *files, struct error *err);
void cache_files_release(struct cache_files *files);
/* Follows no link, and waits for no pipe. Returns -1 on failure. */
int disk_open_file(const struct disk *disk, const char *name, int flags);
/* The most that a file of this size takes of the disk. */
uint64_t file_footprint(uint64_t size);
bool blob_is_pinned(const struct disk *disk, const struct cache_file *blob);
/* The following are for use between disk_begin() and disk_end(). This one makes the ledger agree with the directory. */
bool disk_reconcile(struct disk *disk, struct error *err);
uint64_t disk_pinned_bytes(const struct disk *disk);
/* False when it is pinned. */
bool disk_remove_blob(struct disk *disk, const struct cache_file *blob);
bool disk_remove_segment(struct disk *disk, struct segment *segment);

/* eviction.c: what is evicted. Between disk_begin() and disk_end(). */

/* What the cache takes when it is empty. */
uint64_t disk_overhead(const struct disk *disk);
/* Evicts one file of layers that nobody has mounted. False when there is none. */
bool disk_evict_unused(struct disk *disk);
/* Evicts until that many more bytes fit. False when what is pinned leaves no space. */
bool disk_make_space(struct disk *disk, uint64_t bytes);

struct admission {
	bool metadata;
	bool free_space_only; /* nothing that is in use may be evicted for it */
	bool may_wait;        /* no reader waits meanwhile, so it can wait for the lock */
	uint32_t last_seen;   /* the clock when it was stored before, or 0 */
};
/* A segment with space for `bytes`, which may be new. NULL on failure; the errnum is 0 when only space is lacking. */
struct segment *disk_admit(struct disk *disk, const struct admission *admission, uint64_t bytes, struct error *err);

/* chunks.c: what lazy mounts keep. A tag is a hash of what a chunk is. */

struct chunk {
	uint64_t tag;
	void *data;
	size_t size;
};
/* For a series of calls to disk_has(), which do not see all that is stored meanwhile. */
struct index_view disk_view(const struct disk *disk);
bool disk_has(struct disk *disk, struct index_view *view, uint64_t tag);
/* Fills up to FETCH_PARTS_MAX chunks with bytes that are not verified. Returns how many, from the first on. */
size_t disk_get(struct disk *disk, const struct chunk *chunks, size_t count, uint32_t owner);
/* The same for chunks that lie side by side in a file. */
bool chunks_read(int fd, const struct chunk *chunks, size_t count, uint64_t offset);
/* Stores up to FETCH_PARTS_MAX chunks, as far as it can. */
bool disk_put(struct disk *disk, const struct chunk *chunks, size_t count, uint32_t owner, struct admission admission);
