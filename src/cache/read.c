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

/* Its bytes go into `data`, else into `pieces` if it has a reply, else nowhere. */
struct lazy_read {
	struct store_range download;
	struct lazy_layer *layer;
	struct byte_range range, fetch_range; /* The second contains the first. */
	char *data;
	struct read_reply *reply; /* With one, the read is on the heap, and keeps no thread while it waits. */

	struct fetch_request request;
	double retry_timeout, asked_at;
	struct deferred_fetch *deferred; /* during a download */
	struct cancel_scope *scope;      /* the reader's */
	bool download_failed;
	size_t done, missed;
	size_t piece_count;
	struct cache_entry *pinned[PINNED_MAX];
	struct iovec pieces[PINNED_MAX];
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

/* Takes the outcome of self->request, and the hold on it. */
static bool take_chunk(struct lazy_read *self, struct cache_entry *entry, struct error *err)
{
	size_t chunk = self->layer->info->check.chunk, within = (self->range.offset + self->done) % chunk;
	size_t size = MIN(self->range.length - self->done, chunk - within);

	if (!entry || entry->fetched_at > self->asked_at)
		self->layer->image->wait_microseconds += (uint64_t)((clock_seconds() - self->asked_at) * 1e6);
	if (!entry)
		return give_up(self->layer, self->fetch_range, self->retry_timeout, err);
	if (self->data || self->reply)
		self->missed += cache_entry_note_read(entry, size);
	if (self->data)
		memcpy(self->data + self->done, entry->data + within, size);
	self->done += size;
	if (self->data || !self->reply) {
		cache_entry_release(entry);
	} else {
		self->pinned[self->piece_count] = entry;
		self->pieces[self->piece_count++] = (struct iovec){ entry->data + within, size };
	}
	return true;
}

static void begin(struct lazy_read *self)
{
	double now = clock_seconds();

	self->retry_timeout = retry_timeout_for(self->layer, self->range.offset, now);
	self->request.deadline = now + self->retry_timeout;
}

static const struct fetch_request *next_request(struct lazy_read *self)
{
	self->asked_at = clock_seconds();
	self->request.index = (self->range.offset + self->done) / self->layer->info->check.chunk;
	choose_fetch_range(self->layer, &self->request, self->fetch_range);
	return &self->request;
}

static bool read_blocking(struct lazy_read *self, struct error *err)
{
	begin(self);
	while (self->done < self->range.length)
		if (!take_chunk(self, checked_blob_fetch(self->layer->blob, next_request(self), err), err))
			return false;
	return true;
}

static void count_read(const struct lazy_read *self)
{
	lazy_image_count(self->layer->image, COUNT_HIT_BYTES, self->range.length - self->missed);
	lazy_image_count(self->layer->image, COUNT_MISS_BYTES, self->missed);
}

/* `failure` may be NULL. Frees the read. */
static void answer(struct lazy_read *self, struct error *failure)
{
	if (failure) {
		self->reply->fail(self->reply, failure);
	} else {
		if (self->data)
			self->pieces[0] = (struct iovec){ self->data, self->range.length };
		count_read(self);
		self->reply->send(self->reply, self->pieces, self->data ? 1 : self->piece_count);
	}
	for (size_t i = 0; i < self->piece_count; i++)
		cache_entry_release(self->pinned[i]);
	free(self->data);
	free(self);
}

/* It runs on the store's thread. Other reads may wait for these chunks, so they do not wait for a thread of ours. */
static void on_downloaded(struct store_range *download, const struct error *failure)
{
	struct lazy_read *self = (struct lazy_read *)download;
	struct lazy_image *image = self->layer->image;
	struct cancel_scope *outside = cancel_enter(self->scope);
	struct error err;

	budget_return(&image->connections, 1);
	lazy_image_count(image, COUNT_REQUESTS, 1);
	if (!failure)
		lazy_image_count(image, COUNT_FETCHED_BYTES, self->deferred->range.length);
	deferred_fetch_arrived(self->deferred, failure);
	if (!pool_submit(image->resumed_reads, self))
		resume_read_task(NULL, self, &err);
	cancel_enter(outside);
}

/* After true, the read belongs to another thread. */
static bool start_download(struct lazy_read *self, struct deferred_fetch *fetch)
{
	struct lazy_image *image = self->layer->image;

	/* A read with no time left gets one attempt, which had better be the thorough kind. */
	if (self->download_failed || self->retry_timeout == 0 || !budget_take(&image->connections, 1))
		return false;
	self->deferred = fetch;
	self->scope = cancel_current();
	self->download = (struct store_range){ &self->layer->info->blob, fetch->range.offset, fetch->parts,
					       fetch->part_count, .done = on_downloaded };
	if (store_start_range(image->store, &self->download))
		return true;
	budget_return(&image->connections, 1);
	return false;
}

static void advance(struct lazy_read *self)
{
	struct error err;

	while (self->done < self->range.length) {
		struct deferred_fetch *fetch = NULL;
		struct cache_entry *entry =
			checked_blob_fetch_or_defer(self->layer->blob, next_request(self), &fetch, &err);

		if (fetch && start_download(self, fetch))
			return;
		if (fetch) {
			deferred_fetch_receive(fetch);
			entry = deferred_fetch_finish(fetch, &err);
		}
		if (!take_chunk(self, entry, &err)) {
			answer(self, &err);
			return;
		}
	}
	answer(self, NULL);
}

bool resume_read_task(void *context, void *item, struct error *err)
{
	struct lazy_read *self = item;
	struct cache_entry *entry = deferred_fetch_finish(self->deferred, err);

	(void)context;
	/* A download is one attempt. Logins, retries and their messages are those of a fetch that blocks. */
	if (!entry && (err->kind != ERROR_TRANSIENT || clock_seconds() < self->request.deadline)) {
		self->download_failed = true;
		entry = checked_blob_fetch(self->layer->blob, &self->request, err);
	}
	if (take_chunk(self, entry, err))
		advance(self);
	else
		answer(self, err);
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

/* Sets what is fetched along with a read of data, and starts its read-ahead. */
static bool plan_read(struct lazy_read *self, struct byte_range file, struct error *err)
{
	struct lazy_layer *layer = self->layer;
	struct byte_range range = self->range;

	if (!lies_within(range, 0, layer->ranged.size))
		return error_of_kind(err, ERROR_DAMAGED, "the layer is damaged: it points past its own end");
	if (!lies_within(range, file.offset, file.length))
		file = (struct byte_range){ 0 };
	struct byte_range wanted = file.length && is_small(layer, file) ? file : range;
	uint64_t ahead = range.offset < layer->data_end ? read_ahead_of(layer, file, range.offset, range.length) : 0;

	/* A reader that has overtaken its read-ahead does that work itself, and not in small steps. */
	wanted.length = MAX(wanted.length, range.offset - wanted.offset + MIN(ahead, OVERTAKING_REQUEST));
	self->fetch_range = wanted;
	return true;
}

static void read_in_place(struct ranged *blob, struct byte_range file, struct byte_range range,
			  struct read_reply *reply)
{
	struct lazy_read *self = NEW(struct lazy_read);
	struct error err;

	self->layer = (struct lazy_layer *)blob;
	self->range = range;
	self->reply = reply;
	if (!plan_read(self, file, &err)) {
		answer(self, &err);
		return;
	}
	if (range.length / self->layer->info->check.chunk + 2 > PINNED_MAX)
		self->data = memory_resize(NULL, 1, range.length);
	begin(self);
	advance(self);
}

static bool will_read(struct ranged *blob, struct byte_range file, struct error *err)
{
	struct lazy_read read = { .layer = (struct lazy_layer *)blob, .range = file, .fetch_range = file };

	return !is_small(read.layer, file) || read_blocking(&read, err);
}

const struct file_read_ops lazy_file_reads = { read_in_place, will_read };

bool lazy_layer_read_at(struct ranged *ranged, void *data, size_t size, uint64_t offset, struct error *err)
{
	struct lazy_layer *layer = (struct lazy_layer *)ranged;
	struct lazy_read read = {
		.layer = layer, .range = { offset, size }, .fetch_range = { offset, size }, .data = data
	};

	if (offset + size <= SUPERBLOCK_END)
		open_ahead_of(layer);
	if (offset + size <= SUPERBLOCK_END || offset >= layer->data_end)
		return read_blocking(&read, err);
	if (!plan_read(&read, (struct byte_range){ 0 }, err) || !read_blocking(&read, err))
		return false;
	count_read(&read);
	return true;
}
