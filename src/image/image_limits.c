#include "image_limits.h"

#include <pthread.h>
#include <stdlib.h>

#include "databake/layer/node.h"

/* Docker repeats its empty layer, in images of at most 127. */
#define REPEAT_LIMIT 128
#define NAMES_FOR_ANY_IMAGE (256 * MiB)
#define NAMES_PER_BLOB_BYTE 256
/* Holes and shared blocks cost a layer nothing. Otherwise zstd does best, at 32,768 to one. */
#define CONTENT_FOR_ANY_IMAGE (1024 * GiB)
#define CONTENT_PER_BLOB_BYTE 65536
#define BLOCK_CACHE_SIZE (64 * MiB)

struct account {
	struct layer_cost cost;
	size_t first;       /* the earliest layer with the same blob */
	uint64_t uncounted; /* of the blob's bytes, until a layer that has it is charged */
	unsigned repeats;
};

struct image_limits {
	struct memory_cache *blocks;

	pthread_mutex_t lock; /* guards the rest */
	/* Not integers, which a file's claimed size could overflow. */
	double blob_bytes, names, content;
	struct account *accounts;
};

static bool open_accounts(struct account *accounts, const struct layer_info *layers, size_t count, struct error *err)
{
	AUTO_JSON json_t *firsts = json_object();

	for (size_t i = 0; i < count; i++) {
		struct digest_text name = digest_format(&layers[i].blob.digest);
		AUTO_FREE char *key = string_format("%s %ju", name.text, (uintmax_t)layers[i].blob.size);

		if (!json_object_get(firsts, key))
			json_object_set_new(firsts, key, json_integer((json_int_t)i));
		accounts[i].first = (size_t)json_integer_value(json_object_get(firsts, key));
		accounts[i].uncounted = layers[i].blob.size;
		if (++accounts[accounts[i].first].repeats > REPEAT_LIMIT)
			return error_set(err, "the manifest lists the layer %s more than %d times", name.text,
					 REPEAT_LIMIT);
	}
	return true;
}

struct image_limits *image_limits_open(const struct layer_info *layers, size_t count, struct error *err)
{
	AUTO_FREE struct account *accounts = memory_zeroed(count + 1, sizeof(*accounts));

	if (!open_accounts(accounts, layers, count, err))
		return NULL;
	struct image_limits *limits = NEW(struct image_limits);

	limits->blocks = memory_cache_open((struct memory_limits){ .bytes[LRU_BLOCKS] = BLOCK_CACHE_SIZE });
	limits->accounts = TAKE(accounts);
	pthread_mutex_init(&limits->lock, NULL);
	return limits;
}

void image_limits_close(struct image_limits *limits)
{
	if (!limits)
		return;
	memory_cache_close(limits->blocks);
	pthread_mutex_destroy(&limits->lock);
	free(limits->accounts);
	free(limits);
}

struct memory_cache *image_limits_blocks(const struct image_limits *limits)
{
	return limits->blocks;
}

/* Returns by how much. */
static double raise_to(uint64_t *charged, uint64_t cost)
{
	uint64_t before = *charged;

	*charged = MAX(before, cost);
	return (double)(*charged - before);
}

bool image_limits_charge(struct image_limits *limits, size_t layer, struct layer_cost cost, struct error *err)
{
	struct account *account = &limits->accounts[layer], *first = &limits->accounts[account->first];

	pthread_mutex_lock(&limits->lock);
	limits->blob_bytes += (double)first->uncounted;
	first->uncounted = 0;
	limits->names += raise_to(&account->cost.names, cost.names);
	limits->content += raise_to(&account->cost.content, cost.content);
	bool names_fit = limits->names <=
			 MIN(NAMES_FOR_ANY_IMAGE + NAMES_PER_BLOB_BYTE * limits->blob_bytes, (double)node_names_limit);
	bool content_fits = limits->content <= CONTENT_FOR_ANY_IMAGE + CONTENT_PER_BLOB_BYTE * limits->blob_bytes;

	pthread_mutex_unlock(&limits->lock);
	/* Not ERROR_DAMAGED, after which a check would go on to the next layer. */
	return (names_fit && content_fits) ||
	       error_set(err, "the image lists far more %s than its size can hold", names_fit ? "content" : "names");
}
