/* Fills the disk with a lazy image in the background: from the start, or once its readers look like an epoch. */
#include <string.h>

#include "databake/layer/check.h"
#include "private.h"

/* Together these keep a long link busy, and bound how long a reader waits for a chunk that the fill has claimed. */
#define THREADS 12
#define PIECE_BYTES (4 * MiB)
#define RETRY_SECONDS 2.0
/* An epoch is this many scattered reads, and at least one for each so many bytes that it would fetch. */
#define EPOCH_READS 32
#define BYTES_PER_EPOCH_READ (64 * MiB)
#define METADATA_PER_CROWDED_LOOKUP (4 * MiB)
#define EPOCH_IDLE_SECONDS 5.0
/* The cache's share that is left for its index, and the one that metadata may take when the data does not fit. */
#define OVERHEAD_FRACTION 32
#define METADATA_FRACTION 3

/* Parts of one layer. */
struct span {
	struct lazy_layer *layer;
	enum blob_part part;
	uint64_t first, end;
};

struct prefetch {
	struct lazy_image *image;
	struct pool *pool;
	_Atomic uint64_t cached_bytes;
	atomic_bool failed;

	pthread_mutex_t lock; /* guards the rest, and `planned` of the layers */
	enum prefetch_mode mode;
	struct {
		struct span *items;
		size_t count, capacity;
	} plan;
	size_t next; /* in the plan */
	size_t layers_planned;
	uint64_t bytes_planned;                 /* of data */
	bool has_metadata, started, takes_data; /* The first is about the plan. */
	bool cut_short;                         /* The plan leaves data out, for lack of space. */
	unsigned workers;
	int64_t scattered_reads;
	uint64_t crowded_lookups;
	double last_read;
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

static void plan_bytes(struct prefetch *prefetch, struct lazy_layer *layer, uint64_t offset, uint64_t length)
{
	uint64_t chunk = layer->info->check.chunk;
	struct span span = { layer, PART_CHUNK, offset / chunk, (offset + length + chunk - 1) / chunk };

	if (length)
		LIST_PUSH(&prefetch->plan, span);
}

/* Sizes are only claims, so here and for data no more is planned than could be kept. */
static void plan_metadata(struct prefetch *prefetch)
{
	struct lazy_image *image = prefetch->image;
	uint64_t space = cache_size(image->cache);

	if (prefetch->has_metadata)
		return;
	prefetch->has_metadata = true;
	for (struct lazy_layer *layer = image->layers; layer < image->layers + image->layer_count; layer++) {
		uint64_t bytes = MIN(layer->ranged.size - layer->data_end, space);

		plan_bytes(prefetch, layer, 0, MIN(layer->ranged.size, 1));
		plan_bytes(prefetch, layer, layer->data_end, bytes);
		space -= bytes;
	}
}

/* A fill of data brings these along. Without one, a read would wait for its checksums before it asks for its bytes. */
static void plan_tables(struct prefetch *prefetch)
{
	struct lazy_image *image = prefetch->image;

	for (struct lazy_layer *layer = image->layers; layer < image->layers + image->layer_count; layer++) {
		uint64_t pages = check_layout(layer->ranged.size, layer->info->check.chunk).pages;

		LIST_PUSH(&prefetch->plan, ((struct span){ layer, PART_PAGE, 0, pages }));
	}
}

static void plan_data(struct prefetch *prefetch, struct lazy_layer *layer)
{
	uint64_t size = cache_size(prefetch->image->cache);
	uint64_t bytes = MIN(layer->data_end, size - MIN(size, prefetch->bytes_planned));

	if (layer->planned)
		return;
	layer->planned = true;
	prefetch->layers_planned++;
	prefetch->bytes_planned += bytes;
	plan_bytes(prefetch, layer, 0, bytes);
	prefetch->cut_short |= bytes < layer->data_end;
}

static void plan_all_data(struct prefetch *prefetch)
{
	for (size_t i = 0; i < prefetch->image->layer_count; i++)
		plan_data(prefetch, &prefetch->image->layers[i]);
}

static bool has_work(const struct prefetch *prefetch)
{
	return prefetch->next < prefetch->plan.count && !prefetch->failed && !prefetch->image->disk_full;
}

static enum prefetch_state state_of(const struct prefetch *prefetch)
{
	if (prefetch->failed)
		return PREFETCH_FAILED;
	if (prefetch->workers)
		return PREFETCH_FILLING;
	if (prefetch->image->disk_full || prefetch->cut_short)
		return PREFETCH_CACHE_FULL;
	return has_work(prefetch) || prefetch->layers_planned < prefetch->image->layer_count ? PREFETCH_IDLE
											     : PREFETCH_COMPLETE;
}

static void start_workers(struct prefetch *prefetch)
{
	while (has_work(prefetch) && prefetch->workers < THREADS && pool_submit(prefetch->pool, NULL))
		prefetch->workers++;
}

/* False when the worker has nothing more to do. The last one says so. */
static bool take_piece(struct prefetch *prefetch, struct span *piece)
{
	pthread_mutex_lock(&prefetch->lock);
	bool asked = prefetch->mode == PREFETCH_ALL;
	bool taken = has_work(prefetch) && !cancel_requested() &&
		     (asked || clock_seconds() - prefetch->last_read < EPOCH_IDLE_SECONDS);

	if (taken) {
		struct span *span = &prefetch->plan.items[prefetch->next];

		*piece = *span;
		span->first = piece->end =
			MIN(span->end, span->first + MAX(PIECE_BYTES / span->layer->info->check.chunk, 1));
		prefetch->next += span->first == span->end;
	} else {
		prefetch->workers--;
	}
	enum prefetch_state state = state_of(prefetch);

	pthread_mutex_unlock(&prefetch->lock);
	if (asked && !cancel_requested() && (state == PREFETCH_COMPLETE || state == PREFETCH_CACHE_FULL)) {
		disk_flush(prefetch->image->cache->disk);
		report_notice(prefetch->image->report, "prefetching is done: the cache %s",
			      state == PREFETCH_COMPLETE ? "holds the image" : "is full");
	}
	return taken;
}

/* It outlasts an outage, however long. */
static bool load_piece(const struct span *piece, struct error *err)
{
	struct lazy_image *image = piece->layer->image;
	struct index_view view = disk_view(image->cache->disk);

	for (uint64_t index = piece->first; index < piece->end && !image->disk_full;) {
		struct fetch_request request = {
			piece->part, index, index, piece->end, FETCH_FOR_DISK, clock_seconds()
		};

		if (!cancel_check(err))
			return false;
		if (lazy_layer_is_on_disk(piece->layer, &view, piece->part, index)) {
			index++;
			continue;
		}
		if (checked_blob_fetch_ahead(piece->layer->blob, &request, err))
			index++;
		else if (err->kind != ERROR_TRANSIENT || !cancel_sleep(RETRY_SECONDS, err))
			return false;
		view = disk_view(image->cache->disk);
	}
	return true;
}

static bool keep_filling(void *context, void *item, struct error *err)
{
	struct prefetch *prefetch = context;
	struct lazy_image *image = prefetch->image;

	(void)item;
	cancel_enter(&image->scope);
	for (struct span piece; take_piece(prefetch, &piece);) {
		if (!load_piece(&piece, err)) {
			if (!cancel_requested() && !atomic_exchange(&prefetch->failed, true))
				report_warning(image->report, "prefetching has stopped: %s", err->message);
		} else if (piece.part == PART_CHUNK && !image->disk_full) {
			prefetch->cached_bytes += (piece.end - piece.first) * piece.layer->info->check.chunk;
		}
	}
	return true;
}

struct prefetch *prefetch_open(struct lazy_image *image, enum prefetch_mode mode)
{
	struct prefetch *prefetch = NEW(struct prefetch);

	prefetch->image = image;
	prefetch->mode = mode;
	prefetch->pool = pool_start_within(&image->cache->resources.threads, THREADS, keep_filling, prefetch);
	pthread_mutex_init(&prefetch->lock, NULL);
	return prefetch;
}

void lazy_image_prefetch(struct lazy_image *image)
{
	struct prefetch *prefetch = image->prefetch;

	pthread_mutex_lock(&prefetch->lock);
	plan_metadata(prefetch);
	prefetch->started = true;
	prefetch->mode = PREFETCH_ALL;
	plan_all_data(prefetch);
	start_workers(prefetch);
	pthread_mutex_unlock(&prefetch->lock);
}

static void start_if_epoch(struct prefetch *prefetch)
{
	const struct lazy_image *image = prefetch->image;
	uint64_t size = cache_size(image->cache), metadata_bytes = image->image_bytes - image->data_bytes;
	bool fits = image->image_bytes <= size - size / OVERHEAD_FRACTION;
	uint64_t bytes = fits ? image->image_bytes : metadata_bytes;

	if (prefetch->scattered_reads < (int64_t)MAX(EPOCH_READS, bytes / BYTES_PER_EPOCH_READ) ||
	    (!fits && metadata_bytes > size / METADATA_FRACTION))
		return;
	prefetch->started = true;
	prefetch->takes_data = fits;
	plan_metadata(prefetch);
	if (!fits)
		plan_tables(prefetch);
}

void prefetch_note_read(struct lazy_layer *layer, int scattered)
{
	struct prefetch *prefetch = layer->image->prefetch;

	pthread_mutex_lock(&prefetch->lock);
	if (prefetch->mode == PREFETCH_AUTO) {
		prefetch->last_read = clock_seconds();
		prefetch->scattered_reads += scattered;
		if (!prefetch->started)
			start_if_epoch(prefetch);
		/* A job may use only a part of its dataset, so a layer waits until it, or most of the others, is read.
		 */
		if (prefetch->takes_data && scattered > 0 && !layer->planned) {
			plan_data(prefetch, layer);
			if (prefetch->bytes_planned > layer->image->data_bytes / 4 * 3)
				plan_all_data(prefetch);
		}
		start_workers(prefetch);
	}
	pthread_mutex_unlock(&prefetch->lock);
}

void lazy_image_note_crowded_lookup(struct lazy_image *image)
{
	struct prefetch *prefetch = image->prefetch;
	uint64_t bytes = image->image_bytes - image->data_bytes;

	pthread_mutex_lock(&prefetch->lock);
	if (prefetch->mode == PREFETCH_AUTO && !prefetch->has_metadata &&
	    ++prefetch->crowded_lookups > bytes / METADATA_PER_CROWDED_LOOKUP &&
	    bytes <= cache_size(image->cache) / METADATA_FRACTION) {
		prefetch->last_read = clock_seconds();
		plan_metadata(prefetch);
		start_workers(prefetch);
	}
	pthread_mutex_unlock(&prefetch->lock);
}

struct prefetch_status lazy_image_prefetch_status(struct lazy_image *image)
{
	struct prefetch *prefetch = image->prefetch;
	uint64_t total = image->image_bytes;

	pthread_mutex_lock(&prefetch->lock);
	enum prefetch_state state = state_of(prefetch);

	pthread_mutex_unlock(&prefetch->lock);
	return (struct prefetch_status){ state == PREFETCH_COMPLETE ? total : MIN(prefetch->cached_bytes, total), total,
					 state };
}

void prefetch_close(struct prefetch *prefetch)
{
	pool_finish(prefetch->pool, &(struct error){ 0 });
	pthread_mutex_destroy(&prefetch->lock);
	free(prefetch->plan.items);
	free(prefetch);
}
