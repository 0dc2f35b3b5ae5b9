#include "databake/layer/memory_cache.h"

#include <string.h>

#include "databake/base/cancel.h"
#include "databake/base/hash_table.h"
#include "databake/layer/check.h"

#define SPARES_MAX 512
/* How long a claim holds up other loaders: while no bytes arrive, and in all. */
#define STALL_SECONDS 1.0
#define CLAIM_SECONDS 5.0
#define FOREIGN_WAITS_MAX 2
#define CANCEL_POLL_SECONDS 0.25

struct lru {
	struct cache_entry *oldest, *newest;
	size_t bytes, limit;
};

struct memory_cache {
	pthread_mutex_t lock; /* guards the cache, its partitions, and the private fields of their entries */
	bool closed;
	struct hash_table partitions;
	struct lru lists[LRU_LISTS];
	/* Buffers of the usual size go round here: malloc would keep a heap of them for each thread. */
	uint8_t *spares[SPARES_MAX];
	size_t spare_count;
};

struct cache_partition {
	struct digest name;
	struct memory_cache *cache;
	size_t users;
	struct hash_table entries; /* the table holds each of them */
};

static struct hash_key name_of(const void *context, const void *item)
{
	(void)context;
	return HASH_KEY((*(struct cache_partition *const *)item)->name);
}

static struct hash_key key_of(const void *context, const void *item)
{
	(void)context;
	return HASH_KEY((*(struct cache_entry *const *)item)->key);
}

static void lru_add(struct lru *list, struct cache_entry *entry)
{
	entry->older = list->newest;
	entry->newer = NULL;
	*(list->newest ? &list->newest->newer : &list->oldest) = entry;
	list->newest = entry;
	list->bytes += entry->capacity + sizeof(*entry);
}

static void lru_remove(struct lru *list, const struct cache_entry *entry)
{
	*(entry == list->oldest ? &list->oldest : &entry->older->newer) = entry->newer;
	*(entry == list->newest ? &list->newest : &entry->newer->older) = entry->older;
	list->bytes -= entry->capacity + sizeof(*entry);
}

static void entry_free(struct memory_cache *cache, struct cache_entry *entry)
{
	if (entry->capacity == (size_t)CHECK_CHUNK && cache->spare_count < SPARES_MAX)
		cache->spares[cache->spare_count++] = entry->data;
	else
		free(entry->data);
	pthread_cond_destroy(&entry->settled);
	free(entry->failure);
	free(entry);
}

static void release_locked(struct memory_cache *cache, struct cache_entry *entry)
{
	if (!--entry->holders)
		entry_free(cache, entry);
}

static struct cache_entry *look_up(struct cache_partition *partition, struct cache_key key)
{
	struct cache_entry **found = hash_table_find(&partition->entries, HASH_KEY(key));

	return found ? *found : NULL;
}

static void insert(struct cache_entry *entry)
{
	hash_table_add(&entry->partition->entries, &entry);
	entry->findable = true;
	entry->holders++;
}

/* Takes an entry out of the table, once it is in no list. */
static void forget(struct memory_cache *cache, struct cache_entry *entry)
{
	hash_table_remove(&entry->partition->entries, HASH_KEY(entry->key));
	entry->findable = false;
	release_locked(cache, entry);
}

static void evict(struct memory_cache *cache, struct lru *list, struct cache_entry *entry)
{
	lru_remove(list, entry);
	forget(cache, entry);
}

static void become_newest(struct memory_cache *cache, struct cache_entry *entry, enum lru_list number)
{
	struct lru *list = &cache->lists[entry->list = number];

	lru_add(list, entry);
	while (list->bytes > list->limit && list->oldest != entry)
		evict(cache, list, list->oldest);
}

static void touch(struct memory_cache *cache, struct cache_entry *entry, enum lru_list number)
{
	lru_remove(&cache->lists[entry->list], entry);
	become_newest(cache, entry, number);
}

struct memory_cache *memory_cache_open(struct memory_limits limits)
{
	struct memory_cache *cache = NEW(struct memory_cache);

	pthread_mutex_init(&cache->lock, NULL);
	cache->partitions = HASH_TABLE(struct cache_partition *, name_of, NULL);
	for (size_t i = 0; i < LRU_LISTS; i++)
		cache->lists[i].limit = limits.bytes[i];
	return cache;
}

static void unlock_and_shrink(struct memory_cache *cache)
{
	bool unused = cache->closed && !cache->partitions.count;

	while (cache->spare_count)
		free(cache->spares[--cache->spare_count]);
	pthread_mutex_unlock(&cache->lock);
	if (!unused)
		return;
	hash_table_release(&cache->partitions);
	pthread_mutex_destroy(&cache->lock);
	free(cache);
}

void memory_cache_close(struct memory_cache *cache)
{
	pthread_mutex_lock(&cache->lock);
	cache->closed = true;
	unlock_and_shrink(cache);
}

/* Entries are trusted, so the name covers every claim of the manifest that their bytes or sizes follow from. */
static struct digest partition_name(const struct layer_info *layer, const char *purpose, const char *domain)
{
	struct sha256 hash;

	sha256_begin(&hash);
	sha256_add(&hash, &layer->blob.digest, DIGEST_SIZE);
	sha256_add(&hash, &layer->check.root, DIGEST_SIZE);
	sha256_add_number(&hash, layer->blob.size);
	sha256_add_number(&hash, layer->check.offset);
	sha256_add_number(&hash, layer->check.chunk);
	sha256_add_text(&hash, purpose);
	sha256_add_number(&hash, domain != NULL);
	sha256_add_text(&hash, domain);
	return sha256_end(&hash);
}

struct cache_partition *cache_partition_open(struct memory_cache *cache, const struct layer_info *layer,
					     const char *purpose, const char *domain)
{
	struct digest name = partition_name(layer, purpose, domain);

	pthread_mutex_lock(&cache->lock);
	struct cache_partition **found = hash_table_find(&cache->partitions, HASH_KEY(name));
	struct cache_partition *partition = found ? *found : NULL;

	if (!partition) {
		partition = NEW(struct cache_partition);
		*partition = (struct cache_partition){ name, cache, 0, HASH_TABLE(struct cache_entry *, key_of, NULL) };
		hash_table_add(&cache->partitions, &partition);
	}
	partition->users++;
	pthread_mutex_unlock(&cache->lock);
	return partition;
}

struct cache_partition *cache_partition_private(struct memory_limits limits)
{
	struct memory_cache *cache = memory_cache_open(limits);

	cache->closed = true;
	return cache_partition_open(cache, &(struct layer_info){ 0 }, NULL, NULL);
}

void cache_partition_close(struct cache_partition *partition)
{
	struct memory_cache *cache = partition->cache;
	struct cache_entry **entry;

	pthread_mutex_lock(&cache->lock);
	if (!--partition->users) {
		for (size_t at = 0; (entry = hash_table_next(&partition->entries, &at));) {
			lru_remove(&cache->lists[(*entry)->list], *entry);
			entry_free(cache, *entry);
		}
		hash_table_release(&partition->entries);
		hash_table_remove(&cache->partitions, HASH_KEY(partition->name));
		free(partition);
	}
	unlock_and_shrink(cache);
}

void cache_partition_evict(struct cache_partition *partition, enum lru_list list)
{
	struct memory_cache *cache = partition->cache;

	pthread_mutex_lock(&cache->lock);
	for (struct cache_entry *entry = cache->lists[list].oldest, *newer; entry; entry = newer) {
		newer = entry->newer;
		if (entry->partition == partition)
			evict(cache, &cache->lists[list], entry);
	}
	unlock_and_shrink(cache);
}

struct cache_entry *cache_entry_find(struct cache_partition *partition, struct cache_key key)
{
	pthread_mutex_lock(&partition->cache->lock);
	struct cache_entry *entry = look_up(partition, key);
	bool published = entry && !entry->loader;

	if (published) {
		entry->holders++;
		touch(partition->cache, entry, entry->list);
	}
	pthread_mutex_unlock(&partition->cache->lock);
	return published ? entry : NULL;
}

static struct cache_entry *empty_entry(struct cache_partition *partition, struct cache_key key)
{
	struct cache_entry *entry = NEW(struct cache_entry);

	*entry = (struct cache_entry){ .key = key, .partition = partition, .holders = 1 };
	pthread_cond_init(&entry->settled, NULL);
	return entry;
}

struct cache_entry *cache_entry_new(struct cache_partition *partition, struct cache_key key, size_t size)
{
	struct cache_entry *entry = empty_entry(partition, key);

	cache_entry_allocate(entry, size);
	return entry;
}

/* How much longer a claim may hold up another loader. */
static double seconds_left(const struct cache_entry *entry)
{
	double progressed = entry->loader->progressed;

	return MIN(MAX(entry->claimed_at, progressed) + STALL_SECONDS, entry->claimed_at + CLAIM_SECONDS) -
	       clock_seconds();
}

/* A claim that is taken over stays with its own loader and waiters. */
static struct cache_entry *claim(struct cache_partition *partition, struct cache_key key,
				 const struct cache_loader *loader, struct cache_entry *taken_over)
{
	struct cache_entry *entry = empty_entry(partition, key);

	if (taken_over)
		forget(partition->cache, taken_over);
	entry->loader = loader;
	entry->claimed_at = clock_seconds();
	insert(entry);
	return entry;
}

struct cache_entry *cache_entry_claim(struct cache_partition *partition, struct cache_key key,
				      const struct cache_loader *loader)
{
	pthread_mutex_lock(&partition->cache->lock);
	struct cache_entry *entry = look_up(partition, key);
	bool is_free = !entry || (entry->loader && entry->loader != loader && seconds_left(entry) <= 0);

	entry = is_free ? claim(partition, key, loader, entry) : NULL;
	pthread_mutex_unlock(&partition->cache->lock);
	return entry;
}

/* Holds the entry, unless it is another loader's that fails or stalls, or the caller is cancelled. */
static bool await_entry(struct memory_cache *cache, struct cache_entry *entry, const struct cache_loader *loader)
{
	bool own = entry->loader == loader;

	entry->holders++;
	while (own && entry->loader && !cancel_requested())
		clock_wait(&entry->settled, &cache->lock, CANCEL_POLL_SECONDS);
	for (double left; !own && entry->loader && (left = seconds_left(entry)) > 0;)
		clock_wait(&entry->settled, &cache->lock, left);
	if (!entry->loader && (own || !entry->failure))
		return true;
	if (!own && entry->findable)
		forget(cache, entry);
	release_locked(cache, entry);
	return false;
}

struct cache_entry *cache_entry_get(struct cache_partition *partition, struct cache_key key,
				    const struct cache_loader *loader, bool *claimed)
{
	struct memory_cache *cache = partition->cache;
	struct cache_entry *entry;

	pthread_mutex_lock(&cache->lock);
	for (unsigned waits = 0;; waits++) {
		entry = look_up(partition, key);
		*claimed = !entry || (entry->loader && entry->loader != loader && waits == FOREIGN_WAITS_MAX);
		if (*claimed || await_entry(cache, entry, loader))
			break;
		entry = NULL;
		if (cancel_requested())
			break;
	}
	if (*claimed)
		entry = claim(partition, key, loader, entry);
	else if (entry && entry->findable)
		touch(cache, entry, entry->list);
	pthread_mutex_unlock(&cache->lock);
	return entry;
}

void cache_entry_allocate(struct cache_entry *entry, size_t size)
{
	struct memory_cache *cache = entry->partition->cache;

	if (entry->data)
		return;
	entry->size = entry->capacity = size;
	if (size == (size_t)CHECK_CHUNK) {
		pthread_mutex_lock(&cache->lock);
		entry->data = cache->spare_count ? cache->spares[--cache->spare_count] : NULL;
		pthread_mutex_unlock(&cache->lock);
	}
	if (!entry->data)
		entry->data = memory_resize(NULL, 1, size);
}

void cache_entries_publish(struct cache_entry *const *entries, size_t count, enum lru_list list)
{
	if (!count)
		return;
	struct memory_cache *cache = entries[0]->partition->cache;

	pthread_mutex_lock(&cache->lock);
	for (size_t i = 0; i < count; i++) {
		struct cache_entry *entry = entries[i];

		entry->loader = NULL;
		entry->unread = entry->size;
		/* Another thread may have published or claimed the same key meanwhile. */
		if (!entry->findable && !look_up(entry->partition, entry->key))
			insert(entry);
		if (entry->findable)
			become_newest(cache, entry, list);
	}
	pthread_mutex_unlock(&cache->lock);
	for (size_t i = 0; i < count; i++)
		pthread_cond_broadcast(&entries[i]->settled);
}

void cache_entry_fail(struct cache_entry *entry, const struct error *err)
{
	struct memory_cache *cache = entry->partition->cache;

	pthread_mutex_lock(&cache->lock);
	entry->loader = NULL;
	entry->failure = memcpy(NEW(struct error), err, sizeof(*err));
	pthread_cond_broadcast(&entry->settled);
	if (entry->findable)
		forget(cache, entry);
	pthread_mutex_unlock(&cache->lock);
}

size_t cache_entry_note_read(struct cache_entry *entry, size_t bytes)
{
	struct memory_cache *cache = entry->partition->cache;

	if (!entry->unread)
		return 0;
	pthread_mutex_lock(&cache->lock);
	bytes = MIN(bytes, entry->unread);
	entry->unread -= bytes;
	if (!entry->unread && entry->findable && entry->list == LRU_UNREAD)
		touch(cache, entry, LRU_READ);
	pthread_mutex_unlock(&cache->lock);
	return entry->missed ? bytes : 0;
}

void cache_entry_release(struct cache_entry *entry)
{
	if (!entry || --entry->holders)
		return;
	struct memory_cache *cache = entry->partition->cache;

	pthread_mutex_lock(&cache->lock);
	entry_free(cache, entry);
	pthread_mutex_unlock(&cache->lock);
}
