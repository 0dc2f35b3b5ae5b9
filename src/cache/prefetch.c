/* Fills the disk with a lazy image in the background. */
#include <string.h>

#include "private.h"

#define THREADS 4
#define RETRY_SECONDS 2.0

/* Chunks of one layer. */
struct piece {
	struct lazy_layer *layer;
	uint64_t first, end;
};

struct prefetch {
	struct lazy_image *image;
	struct pool *pool;
	struct {
		struct piece *items;
		size_t count, capacity;
	} pieces;
	_Atomic size_t unfinished;
	_Atomic uint64_t cached_bytes;
	atomic_bool failed;
};

const char *const prefetch_mode_names[] = { "auto", "all", "none", NULL };

bool prefetch_mode_parse(const char *name, enum prefetch_mode *mode, struct error *err)
{
	for (enum prefetch_mode known = 0; prefetch_mode_names[known]; known++) {
		if (strcmp(name, prefetch_mode_names[known]) == 0) {
			*mode = known;
			return true;
		}
	}
	return error_of_kind(err, ERROR_USAGE, "prefetch is auto, all or none, not \"%s\"", name);
}

static void add_pieces(struct prefetch *prefetch, struct lazy_layer *layer, uint64_t offset, uint64_t end)
{
	uint64_t chunk = layer->info->check.chunk, step = 4 * FETCH_BYTES_MAX / chunk;

	end = (end + chunk - 1) / chunk;
	for (uint64_t index = offset / chunk; index < end; index += step)
		LIST_PUSH(&prefetch->pieces, ((struct piece){ layer, index, MIN(index + step, end) }));
}

/* It outlasts an outage, however long. */
static bool load_piece(const struct piece *piece, struct error *err)
{
	struct lazy_image *image = piece->layer->image;

	for (uint64_t index = piece->first; index < piece->end && !image->disk_full;) {
		struct fetch_request request = {
			PART_CHUNK, index, index, piece->end, FETCH_FOR_DISK, clock_seconds()
		};
		struct index_view view = disk_view(image->cache->disk);

		if (!cancel_check(err))
			return false;
		if (lazy_layer_is_on_disk(piece->layer, &view, PART_CHUNK, index) ||
		    checked_blob_fetch_ahead(piece->layer->blob, &request, err))
			index++;
		else if (err->kind != ERROR_TRANSIENT || !cancel_sleep(RETRY_SECONDS, err))
			return false;
	}
	return true;
}

static bool prefetch_task(void *context, void *piece, struct error *err)
{
	struct prefetch *prefetch = context;
	struct lazy_image *image = prefetch->image;

	cancel_enter(&image->scope);
	if (!load_piece(piece, err)) {
		if (!cancel_requested() && !atomic_exchange(&prefetch->failed, true))
			report_warning(image->report, "prefetching has stopped: %s", err->message);
		return false;
	}
	const struct piece *done = piece;

	if (!image->disk_full)
		prefetch->cached_bytes += (done->end - done->first) * done->layer->info->check.chunk;
	if (!--prefetch->unfinished) {
		disk_flush(image->cache->disk);
		report_notice(image->report, "prefetching is done: the cache %s",
			      image->disk_full ? "is full" : "holds the image");
	}
	return true;
}

static struct prefetch *prefetch_start(struct lazy_image *image)
{
	struct prefetch *prefetch = NEW(struct prefetch);
	/* Sizes are only claims, so no more is planned than could be kept. */
	uint64_t space = cache_size(image->cache), metadata_space = space;

	for (struct lazy_layer *layer = image->layers; layer < image->layers + image->layer_count; layer++) {
		uint64_t bytes = MIN(layer->ranged.size - layer->data_end, metadata_space);

		add_pieces(prefetch, layer, 0, MIN(layer->ranged.size, 1));
		add_pieces(prefetch, layer, layer->data_end, layer->data_end + bytes);
		metadata_space -= bytes;
	}
	for (struct lazy_layer *layer = image->layers; layer < image->layers + image->layer_count; layer++) {
		uint64_t bytes = MIN(layer->data_end, space);

		add_pieces(prefetch, layer, 0, bytes);
		space -= bytes;
	}
	prefetch->image = image;
	prefetch->unfinished = prefetch->pieces.count;
	prefetch->pool = pool_start_within(&image->cache->resources.threads, THREADS, prefetch_task, prefetch);
	for (size_t i = 0; i < prefetch->pieces.count; i++)
		pool_submit(prefetch->pool, &prefetch->pieces.items[i]);
	return prefetch;
}

void lazy_image_prefetch(struct lazy_image *image)
{
	pthread_mutex_lock(&image->lock);
	if (!image->prefetch)
		image->prefetch = prefetch_start(image);
	pthread_mutex_unlock(&image->lock);
}

struct prefetch_status lazy_image_prefetch_status(struct lazy_image *image)
{
	struct prefetch_status status = { .total_bytes = image->image_bytes };

	pthread_mutex_lock(&image->lock);
	const struct prefetch *prefetch = image->prefetch;

	pthread_mutex_unlock(&image->lock);
	if (!prefetch)
		return status;
	status.state = prefetch->failed       ? PREFETCH_FAILED
		       : prefetch->unfinished ? PREFETCH_FILLING
		       : image->disk_full     ? PREFETCH_CACHE_FULL
					      : PREFETCH_COMPLETE;
	status.cached_bytes = status.state == PREFETCH_COMPLETE ? status.total_bytes
								: MIN(prefetch->cached_bytes, status.total_bytes);
	return status;
}

void prefetch_finish(struct prefetch *prefetch)
{
	pool_finish(prefetch->pool, &(struct error){ 0 });
	free(prefetch->pieces.items);
	free(prefetch);
}
