/* The decompressed blocks that were used last. Any thread may call, and none waits while another copies. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "databake/base/memory.h"

struct block_key {
	const void *image; /* tells apart the filesystems that share a cache */
	uint64_t start;    /* of the stored bytes */
	uint64_t form;     /* whatever else decides what they give */
};

/* Does not change once it is in a cache. */
struct cached_block {
	struct block_key key;
	size_t size;   /* of `data` in use */
	size_t stored; /* in the image */

	/* private */
	size_t room;
	atomic_uint holders;
	struct cached_block *next, *newer, *older;

	uint8_t data[];
};

/* Its size starts as `room`. */
struct cached_block *cached_block_new(struct block_key key, size_t room);
/* NULL is allowed. */
void cached_block_drop(struct cached_block *block);
DEFINE_AUTO(cached_block, cached_block_drop)

/* Holds up to `budget` bytes, or one larger block. */
struct block_cache *block_cache_open(size_t budget);
void block_cache_close(struct block_cache *cache);

/* NULL when absent. The caller drops the result. */
struct cached_block *block_cache_find(struct block_cache *cache, struct block_key key);
/* The caller keeps its own hold. */
void block_cache_add(struct block_cache *cache, struct cached_block *block);
