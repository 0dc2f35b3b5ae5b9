/*
 * A memory cache keeps the verified chunks and decompressed blocks that were used last, within fixed limits. It also
 * merges misses: one thread claims an entry and loads it, and the others that want it wait.
 *
 * Entries belong to a partition, which stands for one layer, and they go when its last user closes it. Whoever is given
 * an entry holds it until cache_entry_release(), and must do that before closing the partition. Nothing fails here but
 * a load. Any thread may call, and no lock is held while an entry is loaded or read.
 */
#pragma once

#include <pthread.h>

#include "databake/layer/layer.h"

/* Each list has a limit of its own, so that streaming data pushes out neither metadata nor what was read ahead. */
enum lru_list {
	LRU_METADATA,
	LRU_UNREAD, /* An entry moves on to LRU_READ once all its bytes have been read. */
	LRU_READ,
	LRU_BLOCKS,
	LRU_LISTS
};

/* A list holds up to that many bytes, or one larger entry. */
struct memory_limits {
	size_t bytes[LRU_LISTS];
};

struct cache_key {
	uint64_t position;
	uint64_t kind; /* whatever else decides the content */
};

/* Stands for the threads that load from one place, and so fail or stall together. It starts zeroed. */
struct cache_loader {
	_Atomic double progressed; /* They set this to clock_seconds() whenever bytes arrive. */
};

struct cache_entry {
	/* Whoever makes or claims the entry fills these. They do not change once it is published. */
	uint8_t *data;
	size_t size;           /* of `data` in use */
	size_t stored;         /* in the layer, for a decompressed block */
	bool missed;           /* Its first reading counts as a miss. */
	double fetched_at;     /* when it came from the origin, in clock_seconds(); else 0 */
	struct error *failure; /* NULL unless the load has failed */

	/* The rest is private. */
	struct cache_key key;
	struct cache_partition *partition;
	const struct cache_loader *loader; /* until it is published or failed */
	double claimed_at;
	size_t capacity;
	_Atomic size_t unread, holders;
	enum lru_list list;
	bool findable;
	pthread_cond_t settled;
	struct cache_entry *older, *newer;
};

struct memory_cache *memory_cache_open(struct memory_limits limits);
/* The cache lasts until its partitions are closed too. */
void memory_cache_close(struct memory_cache *cache);

/* All who name the same layer, table, purpose and trust domain share one partition. The domain may be NULL. */
struct cache_partition *cache_partition_open(struct memory_cache *cache, const struct layer_info *layer,
					     const char *purpose, const char *domain);
/* A partition in a cache of its own. */
struct cache_partition *cache_partition_private(struct memory_limits limits);
void cache_partition_close(struct cache_partition *partition);
/* Evicts the partition's entries from one list. */
void cache_partition_evict(struct cache_partition *partition, enum lru_list list);

/* Gives a published entry, or NULL. It does not wait. */
struct cache_entry *cache_entry_find(struct cache_partition *partition, struct cache_key key);
/* Gives an entry with space for `size` bytes, which no other thread sees until it is published. */
struct cache_entry *cache_entry_new(struct cache_partition *partition, struct cache_key key, size_t size);
/*
 * Gives an entry that is published, or that a thread of the same loader has failed, or else a new one that is *claimed:
 * the caller must then publish or fail it. The claim of another loader is taken over if that fails or stalls.
 * NULL when the caller is cancelled while it waits.
 */
struct cache_entry *cache_entry_get(struct cache_partition *partition, struct cache_key key,
				    const struct cache_loader *loader, bool *claimed);
/* The same with no waiting: it gives NULL unless it claims. */
struct cache_entry *cache_entry_claim(struct cache_partition *partition, struct cache_key key,
				      const struct cache_loader *loader);
/* Gives a claimed entry space for its data, unless it has that. */
void cache_entry_allocate(struct cache_entry *entry, size_t size);
/* The entries are of one partition, and the caller still holds them afterwards. */
void cache_entries_publish(struct cache_entry *const *entries, size_t count, enum lru_list list);
/* Those who wait get the error, and the next to ask claims the key anew. */
void cache_entry_fail(struct cache_entry *entry, const struct error *err);
/* Notes that some bytes were read, and returns how many of them count as misses. */
size_t cache_entry_note_read(struct cache_entry *entry, size_t bytes);
/* NULL is allowed. */
void cache_entry_release(struct cache_entry *entry);
DEFINE_AUTO(cache_entry, cache_entry_release)
