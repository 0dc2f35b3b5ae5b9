#include "databake/layer/block_cache.h"

#include <pthread.h>

#include "databake/base/digest.h"

#define BYTES_PER_BUCKET (8 * KiB)

struct block_cache {
	pthread_mutex_t lock;
	size_t budget, held;
	struct cached_block *newest, *oldest;
	size_t bucket_count;
	struct cached_block *buckets[];
};

struct cached_block *cached_block_new(struct block_key key, size_t room)
{
	struct cached_block *block = memory_resize(NULL, 1, sizeof(*block) + room);

	*block = (struct cached_block){ .key = key, .size = room, .room = room, .holders = 1 };
	return block;
}

void cached_block_drop(struct cached_block *block)
{
	if (block && atomic_fetch_sub(&block->holders, 1) == 1)
		free(block);
}

struct block_cache *block_cache_open(size_t budget)
{
	size_t count = budget / BYTES_PER_BUCKET + 1;
	struct block_cache *cache = memory_zeroed(1, sizeof(*cache) + count * sizeof(struct cached_block *));

	cache->budget = budget;
	cache->bucket_count = count;
	pthread_mutex_init(&cache->lock, NULL);
	return cache;
}

void block_cache_close(struct block_cache *cache)
{
	for (struct cached_block *block = cache->newest, *older; block; block = older) {
		older = block->older;
		cached_block_drop(block);
	}
	pthread_mutex_destroy(&cache->lock);
	free(cache);
}

/* What points at the block, or else the end of its bucket. */
static struct cached_block **link_to(struct block_cache *cache, struct block_key key)
{
	uint64_t mixed = key.start + (uintptr_t)key.image;
	struct cached_block **link = &cache->buckets[hash64(&mixed, sizeof(mixed)) % cache->bucket_count];

	while (*link &&
	       ((*link)->key.start != key.start || (*link)->key.image != key.image || (*link)->key.form != key.form))
		link = &(*link)->next;
	return link;
}

static void leave_order(struct block_cache *cache, struct cached_block *block)
{
	*(block->newer ? &block->newer->older : &cache->newest) = block->older;
	*(block->older ? &block->older->newer : &cache->oldest) = block->newer;
}

static void become_newest(struct block_cache *cache, struct cached_block *block)
{
	block->newer = NULL;
	block->older = cache->newest;
	*(cache->newest ? &cache->newest->newer : &cache->oldest) = block;
	cache->newest = block;
}

struct cached_block *block_cache_find(struct block_cache *cache, struct block_key key)
{
	pthread_mutex_lock(&cache->lock);
	struct cached_block *block = *link_to(cache, key);

	if (block) {
		leave_order(cache, block);
		become_newest(cache, block);
		atomic_fetch_add(&block->holders, 1);
	}
	pthread_mutex_unlock(&cache->lock);
	return block;
}

static size_t cost_of(const struct cached_block *block)
{
	return sizeof(*block) + block->room;
}

static void evict_oldest(struct block_cache *cache)
{
	struct cached_block *block = cache->oldest;

	cache->oldest = block->newer;
	cache->oldest->older = NULL;
	*link_to(cache, block->key) = block->next;
	cache->held -= cost_of(block);
	cached_block_drop(block);
}

void block_cache_add(struct block_cache *cache, struct cached_block *block)
{
	pthread_mutex_lock(&cache->lock);
	struct cached_block **link = link_to(cache, block->key);

	/* Another thread may have added the same block meanwhile. */
	if (!*link) {
		*link = block;
		become_newest(cache, block);
		atomic_fetch_add(&block->holders, 1);
		cache->held += cost_of(block);
	}
	while (cache->held > cache->budget && cache->oldest->newer)
		evict_oldest(cache);
	pthread_mutex_unlock(&cache->lock);
}
