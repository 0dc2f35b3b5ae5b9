/* Connects the layers of a lazy mount to its store, and to the memory and the disk that all mounts share. */
#include <fcntl.h>
#include <unistd.h>

#include "databake/base/hash_table.h"
#include "private.h"

#define READ_AHEAD_THREADS 12
#define CONNECTION_POLL_SECONDS 0.02

void lazy_image_count(struct lazy_image *image, enum cache_count count, uint64_t amount)
{
	image->counts[count] += amount;
	image->cache->disk->counts[count] += amount;
}

struct cache_counters lazy_image_counters(const struct lazy_image *image)
{
	return (struct cache_counters){ image->counts[COUNT_HIT_BYTES], image->counts[COUNT_MISS_BYTES],
					image->counts[COUNT_FETCHED_BYTES], image->counts[COUNT_REQUESTS],
					image->wait_microseconds };
}

uint64_t lazy_image_cached_bytes(const struct lazy_image *image)
{
	struct disk *disk = image->cache->disk;
	SCOPED(hash_table) owners = HASH_SET(uint32_t);
	uint64_t bytes = 0, size = 0;

	for (size_t i = 0; i < image->layer_count; i++) {
		hash_table_add(&owners, &image->layers[i].owner);
		size += image->layers[i].info->blob.size;
	}
	pthread_mutex_lock(&disk->lock);
	for (size_t i = 0; i < disk->ledger.count; i++)
		if (hash_table_find(&owners, HASH_KEY(disk->ledger.segments[i].owner)))
			bytes += disk->ledger.segments[i].filled;
	pthread_mutex_unlock(&disk->lock);
	/* A segment counts whole for the layer that used it last, though it may hold chunks of others. */
	return MIN(bytes, size);
}

/* A response, which holds one connection of the budget. */
struct download {
	struct reader reader;
	struct lazy_image *image;
	struct reader *input;
};

static ssize_t download_read(struct reader *reader, void *data, size_t size, struct error *err)
{
	struct download *self = (struct download *)reader;
	ssize_t got = reader_read(self->input, data, size, err);

	if (got > 0)
		lazy_image_count(self->image, COUNT_FETCHED_BYTES, (uint64_t)got);
	return got;
}

static void download_close(struct reader *reader)
{
	struct download *self = (struct download *)reader;

	reader_close(self->input);
	budget_return(&self->image->connections, 1);
	free(self);
}

static bool await_connection(struct lazy_image *image, double deadline, struct error *err)
{
	double timeout = deadline - clock_seconds();
	uint64_t fetched = image->counts[COUNT_FETCHED_BYTES];

	while (!budget_take(&image->connections, 1)) {
		/* Waiting behind downloads that make progress is no outage. */
		if (fetched != image->counts[COUNT_FETCHED_BYTES]) {
			fetched = image->counts[COUNT_FETCHED_BYTES];
			deadline = clock_seconds() + timeout;
		}
		if (clock_seconds() >= deadline)
			return error_of_kind(err, ERROR_TRANSIENT, "every connection is waiting for a registry");
		if (!cancel_sleep(CONNECTION_POLL_SECONDS, err))
			return false;
	}
	return true;
}

static struct reader *open_download(void *context, struct byte_range range, double deadline, struct error *err)
{
	const struct lazy_layer *layer = context;

	if (!await_connection(layer->image, deadline, err))
		return NULL;
	struct download *self = NEW(struct download);
	AUTO(reader) *reader = &self->reader;

	*self = (struct download){ { download_read, download_close }, layer->image };
	lazy_image_count(layer->image, COUNT_REQUESTS, 1);
	self->input =
		store_read_range(layer->image->store, &layer->info->blob, range.offset, range.length, deadline, err);
	return self->input ? TAKE(reader) : NULL;
}

static bool report_damage(void *context)
{
	return store_report_damage(((const struct lazy_layer *)context)->image->store);
}

/* A lazy reader trusts the root and never sees the whole blob, so the digest alone must not name what it caches. */
static struct digest identity_of(const struct digest *key, const struct layer_info *info)
{
	struct sha256 hash;

	sha256_begin(&hash);
	sha256_add(&hash, key, DIGEST_SIZE);
	sha256_add(&hash, &info->check.root, DIGEST_SIZE);
	sha256_add_number(&hash, info->check.chunk);
	return sha256_end(&hash);
}

static bool add_layer(struct lazy_image *image, const struct layer_info *info, const char *domain, struct error *err)
{
	struct lazy_layer *layer = &image->layers[image->layer_count];
	struct disk *disk = image->cache->disk;
	struct blob_origin origin = { .open = open_download,
				      .context = layer,
				      .memory = image->cache->resources.memory,
				      .disk = &lazy_layer_disk_ops,
				      .report_damage = report_damage,
				      .report = image->report,
				      .domain = domain };
	struct digest key = blob_key(domain, &info->blob.digest);

	if (!info->check.chunk) {
		error_set(err, "it has no check table, so it cannot be read lazily");
		layer_wrap_error(info, err);
		return error_hint(err,
				  "mount without --lazy, with a --cache-size that holds the image, or build it again");
	}
	*layer = (struct lazy_layer){
		.ranged = { .size = info->check.offset, .read_at = lazy_layer_read_at },
		.image = image,
		.info = info,
		.blob = checked_blob_open(info, origin, err),
		.key = key,
		.identity = identity_of(&key, info),
		.owner = owner_of(&key),
		.position = image->data_bytes,
		.data_end = MIN(info->metadata_offset, info->check.offset),
		.whole = faccessat(disk->dir, blob_name(&key).text, F_OK, 0) == 0,
	};
	if (!layer->blob)
		return false;
	image->layer_count++;
	image->data_bytes += layer->data_end;
	image->image_bytes += info->blob.size;
	disk_add_owner(disk, layer->owner);
	return true;
}

struct lazy_image *lazy_image_open(struct mount_cache *cache, const struct cached_image *image, struct error *err)
{
	struct lazy_image *self = NEW(struct lazy_image);

	self->cache = cache;
	self->store = image->store;
	self->report = image->report;
	self->layers = memory_zeroed(image->layer_count, sizeof(*self->layers));
	self->scope.parent = cancel_current();
	self->read_ahead = pool_start_within(&cache->resources.threads, READ_AHEAD_THREADS, read_ahead_task, self);
	self->resumed_reads = pool_start_within(&cache->resources.threads, CACHE_THREADS, resume_read_task, NULL);
	self->prefetch = prefetch_open(self, image->prefetch);
	self->connections.budget = &cache->resources.connections;
	pthread_mutex_init(&self->lock, NULL);
	for (size_t i = 0; i < image->layer_count; i++) {
		if (!add_layer(self, &image->layers[i], image->domain, err)) {
			lazy_image_close(self);
			return NULL;
		}
	}
	cache_start_flushing(cache);
	return self;
}

void lazy_image_close(struct lazy_image *image)
{
	cancel_scope(&image->scope);
	pool_finish(image->read_ahead, &(struct error){ 0 });
	pool_finish(image->resumed_reads, &(struct error){ 0 });
	prefetch_close(image->prefetch);
	disk_flush(image->cache->disk);
	for (size_t i = image->layer_count; i-- > 0;) {
		disk_remove_owner(image->cache->disk, image->layers[i].owner);
		checked_blob_close(image->layers[i].blob);
	}
	pthread_mutex_destroy(&image->lock);
	free(image->layers);
	free(image);
}

struct ranged *lazy_image_layer(struct lazy_image *image, size_t layer)
{
	return &image->layers[layer].ranged;
}
