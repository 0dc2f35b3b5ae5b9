/* Reads a lazy layer, and chooses what is fetched along with each miss. */
#include <string.h>

#include "private.h"

/* A path's lookup takes a few steps through the metadata, each a round trip unless an earlier one brought it along. */
#define METADATA_FRACTION 400
#define METADATA_WINDOW_MIN (64 * KiB)
#define METADATA_WINDOW_MAX (4 * MiB)
#define OVERTAKING_REQUEST MiB
#define SUPERBLOCK_END 2048
#define FAILED_READ_SECONDS 1.0
#define PINNED_MAX 64

/* Chunks that are held while a reader uses their bytes. */
struct pinned_chunks {
	size_t count;
	struct cache_entry *entries[PINNED_MAX];
	struct iovec pieces[PINNED_MAX];
};

static void pinned_chunks_release(struct pinned_chunks *pinned)
{
	for (size_t i = 0; i < pinned->count; i++)
		cache_entry_release(pinned->entries[i]);
}

/* Where the bytes of a read go: into `data`, else into `pinned`, else nowhere. */
struct read_output {
	char *data;
	struct pinned_chunks *pinned;
	size_t missed;
};

/* The kernel asks again for a page whose read has failed. That gets one attempt, or the wait would be doubled. */
static double retry_timeout_for(const struct lazy_layer *layer, uint64_t offset, double now)
{
	struct lazy_image *image = layer->image;
	double seconds = store_retry_timeout(image->store);

	pthread_mutex_lock(&image->lock);
	for (size_t i = 0; i < MIN(image->failed_read_count, FAILED_READS); i++) {
		const struct failed_read *failed = &image->failed_reads[i];

		if (failed->layer == layer && offset >= failed->offset && offset < failed->end &&
		    now - failed->when < FAILED_READ_SECONDS)
			seconds = 0;
	}
	pthread_mutex_unlock(&image->lock);
	return seconds;
}

static bool give_up(const struct lazy_layer *layer, struct byte_range range, double retry_timeout, struct error *err)
{
	struct lazy_image *image = layer->image;

	if (err->kind == ERROR_TRANSIENT && retry_timeout > 0) {
		pthread_mutex_lock(&image->lock);
		image->failed_reads[image->failed_read_count++ % FAILED_READS] =
			(struct failed_read){ layer, range.offset, range.offset + range.length, clock_seconds() };
		pthread_mutex_unlock(&image->lock);
		error_wrap(err, "gave up after %g s", retry_timeout);
	}
	return layer_wrap_error(layer->info, err);
}

/* Sets which chunks come along with request->index if it must be fetched. */
static void choose_fetch_range(const struct lazy_layer *layer, struct fetch_request *request, struct byte_range range)
{
	uint64_t chunk = layer->info->check.chunk, start = layer->data_end / chunk;

	request->first = range.offset / chunk;
	request->end = (range.offset + range.length + chunk - 1) / chunk;
	if (request->index >= start) {
		uint64_t bytes = MAX(layer->image->image_bytes / METADATA_FRACTION, METADATA_WINDOW_MIN);
		uint64_t window = MAX(MIN(bytes, METADATA_WINDOW_MAX) / chunk, 1);

		request->first = request->index - (request->index - start) % window;
		request->end = MAX(request->end, request->first + window);
	}
	request->end = MIN(request->end, (layer->ranged.size + chunk - 1) / chunk);
}

/* Takes the caller's hold on the entry. */
static void deliver(struct read_output *to, struct cache_entry *entry, struct iovec piece)
{
	if (to->data || to->pinned)
		to->missed += cache_entry_note_read(entry, piece.iov_len);
	if (to->pinned) {
		to->pinned->entries[to->pinned->count] = entry;
		to->pinned->pieces[to->pinned->count++] = piece;
		return;
	}
	if (to->data)
		to->data = mempcpy(to->data, piece.iov_base, piece.iov_len);
	cache_entry_release(entry);
}

/* `fetch_range` contains `range`. */
static bool read_range(struct lazy_layer *layer, struct byte_range range, struct byte_range fetch_range,
		       struct read_output *to, struct error *err)
{
	double now = clock_seconds(), retry_timeout = retry_timeout_for(layer, range.offset, now);
	struct fetch_request request = { .deadline = now + retry_timeout };
	size_t chunk = layer->info->check.chunk;

	for (size_t done = 0, step; done < range.length; done += step) {
		size_t within = (range.offset + done) % chunk;

		step = MIN(range.length - done, chunk - within);
		request.index = (range.offset + done) / chunk;
		choose_fetch_range(layer, &request, fetch_range);
		struct cache_entry *entry = checked_blob_fetch(layer->blob, &request, err);

		if (!entry)
			return give_up(layer, fetch_range, retry_timeout, err);
		deliver(to, entry, (struct iovec){ entry->data + within, step });
	}
	return true;
}

static bool lies_within(struct byte_range range, uint64_t start, uint64_t length)
{
	return range.offset >= start && range.offset - start <= length &&
	       range.length <= length - (range.offset - start);
}

static bool is_small(const struct lazy_layer *layer, struct byte_range file)
{
	return file.length <= SMALL_FILE && lies_within(file, 0, layer->ranged.size);
}

static bool read_data(struct lazy_layer *layer, struct byte_range file, struct byte_range range, struct read_output *to,
		      struct error *err)
{
	uint64_t offset = range.offset;

	if (!lies_within(range, 0, layer->ranged.size))
		return error_of_kind(err, ERROR_DAMAGED, "the layer is damaged: it points past its own end");
	if (!lies_within(range, file.offset, file.length))
		file = (struct byte_range){ 0 };
	struct byte_range fetch_range = file.length && is_small(layer, file) ? file : range;
	uint64_t ahead = offset < layer->data_end ? read_ahead_of(layer, file, offset, range.length) : 0;

	/* A reader that has overtaken its read-ahead does that work itself, and not in small steps. */
	fetch_range.length = MAX(fetch_range.length, offset - fetch_range.offset + MIN(ahead, OVERTAKING_REQUEST));
	if (!read_range(layer, range, fetch_range, to, err))
		return false;
	lazy_image_count(layer->image, COUNT_HIT_BYTES, range.length - to->missed);
	lazy_image_count(layer->image, COUNT_MISS_BYTES, to->missed);
	return true;
}

static void read_in_place(struct ranged *blob, struct byte_range file, struct byte_range range,
			  struct read_reply *reply)
{
	struct lazy_layer *layer = (struct lazy_layer *)blob;
	SCOPED(pinned_chunks) pinned = { 0 };
	bool fits = range.length / layer->info->check.chunk + 2 <= PINNED_MAX;
	AUTO_FREE char *copy = fits ? NULL : memory_resize(NULL, 1, range.length);
	struct error err;

	if (!read_data(layer, file, range, &(struct read_output){ copy, fits ? &pinned : NULL }, &err))
		reply->fail(reply, &err);
	else if (fits)
		reply->send(reply, pinned.pieces, pinned.count);
	else
		reply->send(reply, &(struct iovec){ copy, range.length }, 1);
}

static bool will_read(struct ranged *blob, struct byte_range file, struct error *err)
{
	struct lazy_layer *layer = (struct lazy_layer *)blob;

	return !is_small(layer, file) || read_range(layer, file, file, &(struct read_output){ 0 }, err);
}

const struct file_read_ops lazy_file_reads = { read_in_place, will_read };

bool lazy_layer_read_at(struct ranged *ranged, void *data, size_t size, uint64_t offset, struct error *err)
{
	struct lazy_layer *layer = (struct lazy_layer *)ranged;
	struct byte_range range = { offset, size };
	struct read_output to = { .data = data };

	if (offset + size <= SUPERBLOCK_END)
		open_ahead_of(layer);
	if (offset + size <= SUPERBLOCK_END || offset >= layer->data_end)
		return read_range(layer, range, range, &to, err);
	return read_data(layer, (struct byte_range){ 0 }, range, &to, err);
}
