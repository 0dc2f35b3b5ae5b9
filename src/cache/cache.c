/* Opening, measuring and pruning a cache. */
#include <errno.h>
#include <unistd.h>

#include "databake/base/text.h"
#include "databake/io/machine.h"
#include "private.h"

#define CONNECTIONS 256
/* Each of a mount's pools is sure of this many threads, and each mount of this many connections. */
#define THREADS_MIN 8
#define CONNECTIONS_MIN 4
#define DIR_BYTES_MIN_FRACTION 256
#define FLUSH_SECONDS 0.5

static const struct memory_limits memory_limits = {
	{ [LRU_METADATA] = 64 * MiB, [LRU_UNREAD] = 64 * MiB, [LRU_READ] = 8 * MiB, [LRU_BLOCKS] = 64 * MiB }
};

/* Sleeps, but not past mount_cache_close(). False once that has begun. */
static bool await_next_flush(struct mount_cache *cache)
{
	pthread_mutex_lock(&cache->lock);
	if (!cache->closing)
		clock_wait(&cache->closed, &cache->lock, FLUSH_SECONDS);
	bool closing = cache->closing;

	pthread_mutex_unlock(&cache->lock);
	return !closing;
}

static bool keep_flushing(void *context, void *item, struct error *err)
{
	struct mount_cache *cache = context;

	(void)item, (void)err;
	/* It outlives the mount that started it. */
	cancel_enter(cancel_root());
	while (await_next_flush(cache))
		disk_flush(cache->disk);
	return true;
}

void cache_start_flushing(struct mount_cache *cache)
{
	pthread_mutex_lock(&cache->lock);
	if (!cache->flushing)
		cache->flushing = pool_submit(cache->background_tasks, NULL);
	pthread_mutex_unlock(&cache->lock);
}

bool cache_prepare_disk(struct mount_cache *cache, struct error *err)
{
	struct disk *disk = cache->disk;

	if (disk_begin(disk, err)) {
		bool saved = disk_save(disk, err);

		disk_end(disk);
		if (saved)
			return true;
	}
	if (err->errnum == ENOSPC || err->errnum == EDQUOT || err->kind == ERROR_TRANSIENT) {
		disk_report_failure(disk, err);
		return true;
	}
	return err->errnum && error_hint(err, "name a directory that you can write to with --cache-dir");
}

struct mount_cache *mount_cache_open(const struct cache_options *options, struct error *err)
{
	if (options->size && options->size < CACHE_SIZE_MIN) {
		error_of_kind(err, ERROR_USAGE, "a cache needs at least %s", text_of_size(CACHE_SIZE_MIN).text);
		return NULL;
	}
	struct disk *disk = options->dir ? disk_new(options, true, err) : NULL;
	uint64_t ceiling = machine_memory_ceiling();

	if (options->dir && !disk)
		return NULL;
	struct mount_cache *cache = NEW(struct mount_cache);

	cache->resources = (struct cache_resources){ .memory = memory_cache_open(memory_limits),
						     .threads = { CACHE_THREADS, THREADS_MIN },
						     .connections = { CONNECTIONS, CONNECTIONS_MIN },
						     .dir_bytes = { ceiling, ceiling / DIR_BYTES_MIN_FRACTION } };
	cache->disk = disk;
	cache->background_tasks = pool_start(1, keep_flushing, cache);
	pthread_mutex_init(&cache->lock, NULL);
	pthread_cond_init(&cache->closed, NULL);
	return cache;
}

void mount_cache_close(struct mount_cache *cache)
{
	pthread_mutex_lock(&cache->lock);
	cache->closing = true;
	pthread_cond_broadcast(&cache->closed);
	pthread_mutex_unlock(&cache->lock);
	pool_finish(cache->background_tasks, &(struct error){ 0 });
	memory_cache_close(cache->resources.memory);
	if (cache->disk)
		disk_free(cache->disk);
	pthread_cond_destroy(&cache->closed);
	pthread_mutex_destroy(&cache->lock);
	free(cache);
}

struct cache_resources *cache_resources(struct mount_cache *cache)
{
	return &cache->resources;
}

const char *cache_dir(const struct mount_cache *cache)
{
	return cache->disk ? cache->disk->path : NULL;
}

uint64_t cache_size(const struct mount_cache *cache)
{
	return cache->disk->limit;
}

static uint64_t allocated(int fd)
{
	struct stat status;

	return fstat(fd, &status) == 0 ? (uint64_t)status.st_blocks * 512 : 0;
}

static bool measure(struct disk *disk, struct cache_usage *usage, struct error *err)
{
	const uint64_t *counts = disk->ledger.counts;
	SCOPED(cache_files) files = { 0 };

	*usage = (struct cache_usage){ .size = disk->ledger.limit,
				       .hit_bytes = counts[COUNT_HIT_BYTES],
				       .miss_bytes = counts[COUNT_MISS_BYTES],
				       .fetched_bytes = counts[COUNT_FETCHED_BYTES],
				       .requests = counts[COUNT_REQUESTS] };
	if (!cache_files_list(disk, &files, err))
		return false;
	for (size_t i = 0; i < files.count; i++) {
		const struct cache_file *file = &files.items[i];

		if (file->segment) {
			usage->chunk_bytes += file->allocated;
		} else {
			usage->blob_bytes += file->allocated;
			usage->blobs++;
			usage->mounted_blobs += blob_is_pinned(disk, file);
		}
	}
	usage->used_bytes =
		usage->chunk_bytes + usage->blob_bytes + allocated(disk->ledger_fd) + allocated(disk->index_fd);
	return true;
}

/* Leaves in *freed what it has freed. */
static bool prune(struct disk *disk, struct cache_usage *freed, struct error *err)
{
	struct ledger *ledger = &disk->ledger;
	SCOPED(cache_files) files = { 0 };
	struct cache_usage after;

	if (!measure(disk, freed, err) || !cache_files_list(disk, &files, err))
		return false;
	for (size_t i = 0; i < files.count; i++)
		if (!files.items[i].segment)
			disk_remove_blob(disk, &files.items[i]);
	while (ledger->count)
		if (!disk_remove_segment(disk, &ledger->segments[ledger->count - 1]))
			return error_errno(err, "remove a file from %s", disk->path);
	for (size_t i = 0; i < CACHE_COUNTS; i++)
		ledger->counts[i] = 0;
	if (ftruncate(disk->index_fd, 0) < 0)
		return error_errno(err, "empty %s/" INDEX_NAME, disk->path);
	if (!chunk_index_resize(disk->index_fd, ledger, err) || !disk_save(disk, err) || !measure(disk, &after, err))
		return false;
	freed->used_bytes -= MIN(freed->used_bytes, after.used_bytes);
	return true;
}

static bool visit(const char *dir, bool (*step)(struct disk *, struct cache_usage *, struct error *),
		  struct cache_usage *usage, struct error *err)
{
	AUTO(disk) *disk = disk_new(&(struct cache_options){ .dir = dir }, false, err);

	*usage = (struct cache_usage){ 0 };
	if (!disk || !disk_begin(disk, err))
		return err->kind == ERROR_MISSING;
	bool ok = step(disk, usage, err);

	disk_end(disk);
	return ok;
}

bool cache_measure(const char *dir, struct cache_usage *usage, struct error *err)
{
	return visit(dir, measure, usage, err);
}

bool cache_prune(const char *dir, uint64_t *freed_bytes, struct error *err)
{
	struct cache_usage freed;
	bool ok = visit(dir, prune, &freed, err);

	*freed_bytes = freed.used_bytes;
	return ok;
}
