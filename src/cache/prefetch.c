/* Filling the cache in the background. */
#include "databake/base/cancel.h"
#include "private.h"

#define THREADS 4
#define RETRY_SECONDS 2.0

struct prefetch {
	struct disk_cache *cache;
	struct {
		struct want *items;
		size_t count, capacity;
	} pieces;
	_Atomic bool full;
};

static void add_pieces(struct prefetch *prefetch, struct lazy_layer *layer, uint64_t offset, uint64_t end)
{
	uint64_t chunk = layer->table.chunk, step = 4 * REQUEST_MOST / chunk;

	end = (end + chunk - 1) / chunk;
	for (uint64_t index = offset / chunk; index < end; index += step)
		LIST_PUSH(&prefetch->pieces, ((struct want){ .layer = layer,
							     .index = index,
							     .end = MIN(index + step, end),
							     .urgency = URGENCY_PREFETCH }));
}

/* It outlasts an outage, however long. */
static bool load_piece(void *context, size_t index, struct error *err)
{
	struct prefetch *prefetch = context;
	struct disk_cache *cache = prefetch->cache;
	struct want want = prefetch->pieces.items[index];

	want.full = &prefetch->full;
	while (want.index < want.end && !prefetch->full && !cache->closing) {
		struct index_view view = disk_view(cache->disk);

		want.first = want.index;
		want.until = clock_seconds();
		if (disk_has(cache->disk, &view, part_tag(want.layer, PART_CHUNK, want.index)) ||
		    cache_load_ahead(&want, err))
			want.index++;
		else if (err->kind != ERROR_TRANSIENT || !cache_rest(cache, RETRY_SECONDS))
			return false;
	}
	return true;
}

static void run_prefetch(struct disk_cache *cache)
{
	struct prefetch prefetch = { .cache = cache };
	struct report *report = cache->disk->report;
	/* Sizes are only claims, so no more is planned than could be kept. */
	uint64_t room = cache->disk->limit, metadata_room = room;
	struct error err;

	for (size_t i = 0; i < cache->layers.count; i++) {
		struct lazy_layer *layer = cache->layers.items[i];
		uint64_t bytes = MIN(layer->table.covered - layer->data_end, metadata_room);

		add_pieces(&prefetch, layer, 0, MIN(layer->table.covered, 1));
		add_pieces(&prefetch, layer, layer->data_end, layer->data_end + bytes);
		metadata_room -= bytes;
	}
	for (size_t i = 0; i < cache->layers.count; i++) {
		struct lazy_layer *layer = cache->layers.items[i];
		uint64_t bytes = MIN(layer->data_end, room);

		add_pieces(&prefetch, layer, 0, bytes);
		room -= bytes;
	}
	bool done = pool_each(THREADS, prefetch.pieces.count, load_piece, &prefetch, &err);

	disk_flush(cache->disk);
	free(prefetch.pieces.items);
	if (cache->closing || cancel_requested())
		return;
	if (!done)
		report_warning(report, "prefetching has stopped: %s", err.message);
	else
		report_notice(report, "prefetching is done: the cache %s",
			      prefetch.full ? "is full" : "holds the image");
}

void cache_prefetch(struct disk_cache *cache)
{
	static const struct chore chore = { run_prefetch };

	pool_submit(cache->chores, (void *)&chore);
}
