/* Reading a layer through the cache. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "databake/base/cancel.h"
#include "databake/image/image.h"
#include "private.h"

/* A path's lookup takes a few steps through the metadata, each a round trip unless an earlier one brought it along. */
#define METADATA_FRACTION 400
#define METADATA_WINDOW_LEAST (64 * KiB)
#define METADATA_WINDOW_MOST (4 * MiB)
#define OVERTAKING_REQUEST MiB
#define SUPERBLOCK_END 2048
#define REFUSAL_SECONDS 1.0
#define COUNT_SECONDS 0.5
#define LOAN_MOST 64

/* Chunks that are held while a reader uses their bytes. */
struct loan {
	size_t count;
	struct item *items[LOAN_MOST];
	struct iovec pieces[LOAN_MOST];
};

/* Where the bytes of a read go: into `data`, else into `loan`, else nowhere. */
struct delivery {
	char *data;
	struct loan *loan;
	size_t missed;
};

static void pass_on_counts(struct disk_cache *cache)
{
	while (cache_rest(cache, COUNT_SECONDS))
		disk_flush(cache->disk);
}

static void count_read(struct disk_cache *cache, size_t size, size_t missed)
{
	static const struct chore chore = { pass_on_counts };

	cache->disk->counts[COUNT_HIT_BYTES] += size - missed;
	cache->disk->counts[COUNT_MISS_BYTES] += missed;
	if (!cache->counting && !atomic_exchange(&cache->counting, true))
		pool_submit(cache->chores, (void *)&chore);
}

/* The kernel asks again for a page whose read has failed. That gets one attempt, or the wait would be doubled. */
static double patience_for(const struct lazy_layer *layer, uint64_t offset, double now)
{
	struct disk_cache *cache = layer->cache;
	double seconds = store_patience(layer->store);

	pthread_mutex_lock(&cache->lock);
	for (size_t i = 0; i < MIN(cache->refusal_count, REFUSALS); i++) {
		const struct refusal *refusal = &cache->refusals[i];

		if (refusal->layer == layer && offset >= refusal->offset && offset < refusal->end &&
		    now - refusal->when < REFUSAL_SECONDS)
			seconds = 0;
	}
	pthread_mutex_unlock(&cache->lock);
	return seconds;
}

static bool give_up(const struct lazy_layer *layer, struct extent range, double patience, struct error *err)
{
	struct disk_cache *cache = layer->cache;

	if (err->kind == ERROR_TRANSIENT && patience > 0) {
		pthread_mutex_lock(&cache->lock);
		cache->refusals[cache->refusal_count++ % REFUSALS] =
			(struct refusal){ layer, range.offset, range.offset + range.length, clock_seconds() };
		pthread_mutex_unlock(&cache->lock);
		error_wrap(err, "gave up after %g s", patience);
	}
	return blob_blame(&layer->table.blob, err);
}

/* Sets which chunks come along with want->index if it must be fetched. */
static void choose_company(struct want *want, struct extent range)
{
	const struct lazy_layer *layer = want->layer;
	uint64_t chunk = layer->table.chunk, start = layer->data_end / chunk;

	want->first = range.offset / chunk;
	want->end = (range.offset + range.length + chunk - 1) / chunk;
	if (want->index >= start) {
		uint64_t bytes = MAX(layer->cache->image_bytes / METADATA_FRACTION, METADATA_WINDOW_LEAST);
		uint64_t window = MAX(MIN(bytes, METADATA_WINDOW_MOST) / chunk, 1);

		want->first = want->index - (want->index - start) % window;
		want->end = MAX(want->end, want->first + window);
	}
	want->end = MIN(want->end, (layer->table.covered + chunk - 1) / chunk);
}

static void deliver(struct resident *resident, struct delivery *to, struct item *item, struct iovec piece)
{
	if (to->loan) {
		to->loan->items[to->loan->count] = item;
		to->loan->pieces[to->loan->count++] = piece;
		return;
	}
	if (to->data)
		to->data = mempcpy(to->data, piece.iov_base, piece.iov_len);
	to->missed += resident_release(resident, item, to->data ? piece.iov_len : 0);
}

/* `company` contains `range`. */
static bool read_range(struct lazy_layer *layer, struct extent range, struct extent company, struct delivery *to,
		       struct error *err)
{
	double now = clock_seconds(), patience = patience_for(layer, range.offset, now);
	struct want want = { .layer = layer, .until = now + patience };
	size_t chunk = layer->table.chunk;

	for (size_t done = 0, step; done < range.length; done += step) {
		size_t within = (range.offset + done) % chunk;

		step = MIN(range.length - done, chunk - within);
		want.index = (range.offset + done) / chunk;
		choose_company(&want, company);
		struct item *item = cache_obtain(&want, err);

		if (!item)
			return give_up(layer, company, patience, err);
		deliver(layer->cache->resident, to, item, (struct iovec){ item->data + within, step });
	}
	return true;
}

static bool lies_within(struct extent range, uint64_t start, uint64_t length)
{
	return range.offset >= start && range.offset - start <= length &&
	       range.length <= length - (range.offset - start);
}

static bool is_small(const struct lazy_layer *layer, struct extent file)
{
	return file.length <= SMALL_FILE && lies_within(file, 0, layer->ranged.size);
}

static bool read_data(struct lazy_layer *layer, struct extent file, struct extent range, struct delivery *to,
		      struct error *err)
{
	uint64_t offset = range.offset;

	if (!lies_within(range, 0, layer->ranged.size))
		return error_of_kind(err, ERROR_DAMAGED, "the layer is damaged: it points past its own end");
	if (!lies_within(range, file.offset, file.length))
		file = (struct extent){ 0 };
	struct extent company = file.length && is_small(layer, file) ? file : range;
	uint64_t ahead = offset < layer->data_end ? read_ahead_of(layer, file, offset, range.length) : 0;

	/* A reader that has overtaken its read-ahead does that work itself, and not in small steps. */
	company.length = MAX(company.length, offset - company.offset + MIN(ahead, OVERTAKING_REQUEST));
	return read_range(layer, range, company, to, err);
}

bool lazy_layer_read(struct lazy_layer *layer, struct extent file, void *data, size_t size, uint64_t offset,
		     struct error *err)
{
	struct delivery to = { .data = data };

	if (!read_data(layer, file, (struct extent){ offset, size }, &to, err))
		return false;
	count_read(layer->cache, size, to.missed);
	return true;
}

static bool lend_copy(struct lazy_layer *layer, struct extent file, struct extent range, lazy_use *use, void *context,
		      struct error *err)
{
	AUTO_FREE char *data = memory_resize(NULL, 1, range.length);

	if (!lazy_layer_read(layer, file, data, range.length, range.offset, err))
		return false;
	use(context, &(struct iovec){ data, range.length }, 1);
	return true;
}

bool lazy_layer_lend(struct lazy_layer *layer, struct extent file, struct extent range, lazy_use *use, void *context,
		     struct error *err)
{
	struct loan loan = { 0 };
	struct delivery to = { .loan = &loan };

	if (range.length / layer->table.chunk + 2 > LOAN_MOST)
		return lend_copy(layer, file, range, use, context, err);
	bool ok = read_data(layer, file, range, &to, err);

	if (ok)
		use(context, loan.pieces, loan.count);
	for (size_t i = 0; i < loan.count; i++)
		to.missed += resident_release(layer->cache->resident, loan.items[i], ok ? loan.pieces[i].iov_len : 0);
	if (ok)
		count_read(layer->cache, range.length, to.missed);
	return ok;
}

bool lazy_layer_expect(struct lazy_layer *layer, struct extent file, struct error *err)
{
	return !is_small(layer, file) || read_range(layer, file, file, &(struct delivery){ 0 }, err);
}

static bool read_at(struct ranged *ranged, void *data, size_t size, uint64_t offset, struct error *err)
{
	struct lazy_layer *layer = (struct lazy_layer *)ranged;
	struct extent range = { offset, size };

	if (offset + size <= SUPERBLOCK_END)
		open_ahead_of(layer);
	if (offset + size <= SUPERBLOCK_END || offset >= layer->data_end)
		return read_range(layer, range, range, &(struct delivery){ .data = data }, err);
	return lazy_layer_read(layer, (struct extent){ 0 }, data, size, offset, err);
}

struct ranged *lazy_layer_ranged(struct lazy_layer *layer)
{
	return &layer->ranged;
}

/* A lazy reader trusts the root and never sees the whole blob, so the digest alone must not name what it caches. */
static struct digest identity_of(const struct layer_info *info)
{
	struct sha256 hash;

	sha256_begin(&hash);
	sha256_add(&hash, &info->blob.digest, DIGEST_SIZE);
	sha256_add(&hash, &info->check.root, DIGEST_SIZE);
	sha256_add_number(&hash, info->check.chunk);
	return sha256_end(&hash);
}

struct lazy_layer *cache_add_layer(struct disk_cache *cache, struct store *store, const struct layer_info *info,
				   struct error *err)
{
	AUTO_FREE struct lazy_layer *layer = NEW(struct lazy_layer);

	if (!info->check.chunk) {
		error_set(err, "it has no check table, so it cannot be read lazily");
		layer_blame(info, err);
		error_hint(err, "mount without --lazy, with a --cache-size that holds the image, or build it again");
		return NULL;
	}
	if (!check_table_begin(&layer->table, info, (struct blob_origin){ 0 }, err))
		return NULL;
	layer->ranged = (struct ranged){ .size = layer->table.covered, .read_at = read_at };
	layer->cache = cache;
	layer->store = store;
	layer->identity = identity_of(info);
	layer->owner = owner_of(&info->blob.digest);
	layer->number = cache->layers.count;
	layer->position = cache->data_bytes;
	layer->data_end = MIN(info->metadata_offset, layer->table.covered);
	layer->whole = faccessat(cache->disk->folder, blob_name(&info->blob.digest).text, F_OK, 0) == 0;
	cache->data_bytes += layer->data_end;
	cache->image_bytes += info->blob.size;
	disk_add_owner(cache->disk, layer->owner);
	LIST_PUSH(&cache->layers, layer);
	return TAKE(layer);
}
