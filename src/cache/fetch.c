/* Getting a part of a layer: from memory, else from the disk, else from the store along with its neighbours. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "databake/base/cancel.h"
#include "databake/io/file.h"
#include "private.h"

#define DAMAGE_TRIES 3
/* Waking a reader for every chunk would cost more than copying it. */
#define PUBLISH_EVERY 8
/* The states of a layer's last 2 GiB come in the root's request: for most layers, all of them. */
#define PAGES_WITH_ROOT RUN_MOST

/* Consecutive parts that this thread has claimed. */
struct run {
	const struct want *want;
	uint64_t first;
	size_t count, verified, published;
	struct item *items[RUN_MOST];
	struct digest states[RUN_MOST + 1];
};

static enum shelf shelf_for(const struct want *want, uint64_t index)
{
	if (want->urgency == URGENCY_PREFETCH && want->part == PART_CHUNK)
		return SHELF_SPENT;
	return part_is_metadata(want->layer, want->part, index) ? SHELF_METADATA : SHELF_UNREAD;
}

/* A full mount may have left the blob here, or some of it. */
static bool read_from_blob(struct lazy_layer *layer, struct item *item, uint64_t offset)
{
	const struct disk *disk = layer->cache->disk;
	AUTO_FD int fd = layer->whole ? disk_open_file(disk, blob_name(&layer->table.blob.digest).text, O_RDONLY) : -1;

	if (fd < 0)
		layer->whole = false;
	return fd >= 0 && pread(fd, item->data, item->size, (off_t)offset) == (ssize_t)item->size;
}

static bool load_from_disk(const struct want *want, struct item *item, const struct digest states[2])
{
	struct lazy_layer *layer = want->layer;
	struct disk *disk = layer->cache->disk;
	struct extent extent = part_extent(layer, want->part, want->index);
	struct error err;

	resident_allocate(layer->cache->resident, item, extent.length);
	if (disk_get(disk, &(struct chunk){ part_tag(layer, want->part, want->index), item->data, item->size },
		     layer->owner)) {
		if (part_verify(layer, want->part, want->index, item->data, states, &err))
			return true;
		report_detail(disk->report, "in the cache, %s; fetching them again", err.message);
	}
	return read_from_blob(layer, item, extent.offset) &&
	       part_verify(layer, want->part, want->index, item->data, states, &err);
}

static struct item *claim_if_missing(const struct want *want, struct index_view *view, uint64_t index)
{
	const struct lazy_layer *layer = want->layer;

	if (disk_has(layer->cache->disk, view, part_tag(layer, want->part, index)) ||
	    part_is_metadata(layer, want->part, index) != part_is_metadata(layer, want->part, want->index))
		return NULL;
	return resident_claim(layer->cache->resident, part_key(layer, want->part, index));
}

static void widen(struct run *run)
{
	const struct want *want = run->want;
	size_t most = MIN(RUN_MOST, REQUEST_MOST / (want->part == PART_CHUNK ? want->layer->table.chunk : CHECK_PAGE));
	struct index_view view = disk_view(want->layer->cache->disk);
	struct item *item;

	while (run->count < most && run->first + run->count < want->end &&
	       (item = claim_if_missing(want, &view, run->first + run->count)))
		run->items[run->count++] = item;
	while (run->count < most && run->first > want->first &&
	       (item = claim_if_missing(want, &view, run->first - 1))) {
		memmove(run->items + 1, run->items, run->count++ * sizeof(struct item *));
		run->items[0] = item;
		run->first--;
	}
}

static struct reader *request(const struct want *want, uint64_t offset, uint64_t end, struct error *err)
{
	const struct lazy_layer *layer = want->layer;

	layer->cache->disk->counts[COUNT_REQUESTS]++;
	return store_read_range(layer->store, &layer->table.blob, offset, end - offset, want->until, err);
}

static bool receive(const struct want *want, struct reader *input, void *data, size_t size, struct error *err)
{
	if (!reader_exactly(input, data, size, err))
		return false;
	want->layer->cache->disk->counts[COUNT_FETCHED_BYTES] += size;
	return true;
}

static void publish(struct run *run)
{
	resident_publish(run->want->layer->cache->resident, run->items + run->published, run->verified - run->published,
			 shelf_for(run->want, run->first));
	run->published = run->verified;
}

/* Asks for what is not yet verified. */
static bool fetch_rest(struct run *run, struct error *err)
{
	const struct want *want = run->want;
	const struct lazy_layer *layer = want->layer;
	struct extent last = part_extent(layer, want->part, run->first + run->count - 1);
	AUTO(reader) *input = request(want, part_extent(layer, want->part, run->first + run->verified).offset,
				      last.offset + last.length, err);

	while (input && run->verified < run->count) {
		struct item *item = run->items[run->verified];
		uint64_t index = run->first + run->verified;

		resident_allocate(layer->cache->resident, item, part_extent(layer, want->part, index).length);
		if (!receive(want, input, item->data, item->size, err) ||
		    !part_verify(layer, want->part, index, item->data, run->states + run->verified, err))
			return false;
		item->fetched = want->urgency != URGENCY_PREFETCH;
		if (++run->verified % PUBLISH_EVERY == 0)
			publish(run);
	}
	return input != NULL;
}

static void store_run(const struct run *run)
{
	const struct want *want = run->want;
	const struct lazy_layer *layer = want->layer;
	/* Pages are fetched for a chunk that is claimed meanwhile, and that a reader may want. */
	struct admission admission = { .metadata = part_is_metadata(layer, want->part, run->first),
				       .spare_room_only = want->urgency == URGENCY_PREFETCH,
				       .patient = want->urgency == URGENCY_PREFETCH && want->part == PART_CHUNK };
	struct chunk chunks[RUN_MOST];

	for (size_t i = 0; i < run->verified; i++)
		chunks[i] = (struct chunk){ part_tag(layer, want->part, run->first + i), run->items[i]->data,
					    run->items[i]->size };
	if (run->verified && !disk_put(layer->cache->disk, chunks, run->verified, layer->owner, admission) &&
	    want->full)
		*want->full = true;
}

/* Settles every item of the run, and lets go of all but `kept`. */
static void finish(struct run *run, const struct item *kept, const struct error *err)
{
	struct resident *resident = run->want->layer->cache->resident;

	publish(run);
	for (size_t i = run->verified; i < run->count; i++)
		resident_fail(resident, run->items[i], err);
	store_run(run);
	for (size_t i = 0; i < run->count; i++)
		if (run->items[i] != kept)
			resident_release(resident, run->items[i], 0);
}

/* Keeps those of the pages from `first` on that are sound. Any other is fetched when it is needed. */
static void keep_pages(const struct want *of_root, const char *root, uint64_t first, const char *data)
{
	const struct lazy_layer *layer = of_root->layer;
	struct resident *resident = layer->cache->resident;
	struct want want = { .layer = of_root->layer, .part = PART_PAGE, .urgency = of_root->urgency };
	struct run run = { .want = &want, .first = first };
	struct error err;

	for (uint64_t number = first; number < layer->table.layout.pages; number++, data += CHECK_PAGE) {
		struct item *item = check_table_verify_page(&layer->table, root, number, data, &err)
					    ? resident_claim(resident, part_key(layer, PART_PAGE, number))
					    : NULL;

		if (!item)
			break;
		resident_allocate(resident, item, check_table_page_size(&layer->table, number));
		memcpy(item->data, data, item->size);
		run.items[run.count++] = item;
	}
	run.verified = run.count;
	finish(&run, NULL, &err);
}

static bool fetch_root(struct run *run, struct error *err)
{
	const struct want *want = run->want;
	const struct check_table *table = &want->layer->table;
	uint64_t first = table->layout.pages - MIN(table->layout.pages, PAGES_WITH_ROOT);
	uint64_t start = table->covered + first * CHECK_PAGE, root_start = table->covered + table->layout.root_offset;
	struct item *root = run->items[0];
	AUTO_FREE char *pages = memory_resize(NULL, 1, root_start - start);
	AUTO(reader) *input = request(want, start, root_start + root->size, err);

	if (!input || !receive(want, input, pages, root_start - start, err) ||
	    !receive(want, input, root->data, root->size, err) || !check_table_verify_root(table, root->data, err))
		return false;
	keep_pages(want, root->data, first, pages);
	run->verified = 1;
	return true;
}

/* Damage on the way, or in one replica, may not happen again. */
static void fetch(struct run *run, struct error *err)
{
	const struct want *want = run->want;

	for (unsigned tries = 1; !(want->part == PART_ROOT ? fetch_root(run, err) : fetch_rest(run, err)); tries++) {
		if (err->kind != ERROR_DAMAGED || tries == DAMAGE_TRIES)
			return;
		report_warning(want->layer->cache->disk->report, "blob %s: %s; fetching again",
			       digest_format(&want->layer->table.blob.digest).text, err->message);
	}
}

/* Publishes or fails an item that the caller has claimed, and still holds afterwards. */
static void fill(const struct want *want, struct item *item)
{
	struct run run;
	struct error err;

	memset(&run, 0, offsetof(struct run, items));
	run.want = want;
	run.first = want->index;
	run.items[run.count++] = item;
	if (part_get_proof(want, run.first, 1, run.states, &err)) {
		if (load_from_disk(want, item, run.states)) {
			run.verified = 1;
			publish(&run);
			return;
		}
		widen(&run);
		if (part_get_proof(want, run.first, run.count, run.states, &err))
			fetch(&run, &err);
	}
	finish(&run, item, &err);
}

struct item *cache_obtain(const struct want *want, struct error *err)
{
	struct resident *resident = want->layer->cache->resident;

	for (;;) {
		bool claimed;
		struct item *item = resident_take(resident, part_key(want->layer, want->part, want->index), &claimed);

		if (claimed)
			fill(want, item);
		if (resident_wait(resident, item, err))
			return item;
		resident_release(resident, item, 0);
		/* Whoever failed may have had less patience, or have failed at another chunk. */
		if (claimed || !cancel_check(err) || (err->kind == ERROR_TRANSIENT && clock_seconds() >= want->until))
			return NULL;
	}
}

bool cache_load_ahead(const struct want *want, struct error *err)
{
	struct resident *resident = want->layer->cache->resident;
	struct item *item = resident_claim(resident, part_key(want->layer, want->part, want->index));

	if (!item)
		return true;
	fill(want, item);
	bool loaded = resident_wait(resident, item, err);

	resident_release(resident, item, 0);
	return loaded;
}
