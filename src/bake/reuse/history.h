/* What earlier builds left in the targets: build records and checkpoints. Read-only once loaded. */
#pragma once

#include "../bake.h"

struct cached_layer {
	struct store *store;
	struct layer_info info;
	struct descriptor twin;
	struct digest diff_id;
	bool has_inputs;
	struct digest inputs;
	struct group_mark group;
};

/* Why a layer had to be read. */
enum miss {
	MISS_NO_VERSION,
	MISS_SAME_CONTENT,
	MISS_ARCHIVE,
	MISS_NEW_CONTENT,
	MISS_NEW_FILES,
	MISS_BLOB_GONE,
	MISS_KINDS,
};

/* A descriptor whose annotations also hold the fingerprints, as records and checkpoints list it. */
json_t *cached_layer_to_json(const struct cached_layer *layer);
/* False for one that cannot be understood. */
bool cached_layer_from_json(struct cached_layer *layer, struct store *store, const json_t *descriptor);
struct cached_layer cached_layer_of(const struct layer *layer);
void cached_layer_restore(const struct cached_layer *cached, struct layer *layer);

/* Fails only if --max-shrink cannot learn what a tag holds now, or --cache-from is misspelt. */
struct cache *cache_load(struct bake *bake, struct error *err);
void cache_close(struct cache *cache);

/* The image that the tag names now; NULL when there is none. */
const struct image *cache_previous(const struct cache *cache, const struct store *store, const char *tag);

/* Each goes on after `previous`, or from the start when that is NULL. */
typedef bool cache_test(const struct cached_layer *layer, const void *wanted);
const struct cached_layer *cache_find(const struct cache *cache, const struct cached_layer *previous, cache_test *test,
				      const void *wanted);
/* The first that passes the test and whose blob is still stored. */
const struct cached_layer *cache_find_stored(struct cache *cache, cache_test *test, const void *wanted);

/* Any thread may call. */
void cache_count_miss(struct cache *cache, enum miss why);
/* Says why layers were read or sent, if an earlier build could have spared that. */
void cache_explain(const struct cache *cache, const struct bake *bake);
