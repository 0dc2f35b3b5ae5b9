/* Read-ahead. It grows with what a reader has read in order, so a random reader gets none. */
#include "private.h"

/* Tar headers and directories lie between files, and the kernel's own reads arrive out of order. */
#define GAP (64 * KiB)
#define DISORDER_MAX (2 * MiB)
/* What reading a file counts as, beyond its bytes: its header and padding. */
#define FILE_WEIGHT KiB
/* Fewer files in a row, or fewer bytes, can be chance. */
#define FILES_IN_ORDER 4
#define BYTES_IN_ORDER (256 * KiB)
#define LONG_RUN (8 * MiB)
/* For all readers together. It must fit LRU_UNREAD with a margin. */
#define WINDOWS_TOTAL (40 * MiB)
#define REQUEST_MIN (64 * KiB)
#define REQUESTS_PER_WINDOW 4
#define ACTIVE_SECONDS 2.0

/* Older kernels cut any read into requests of this size, and ask for up to two more than they need. */
#define KERNEL_READ (128 * KiB)
/* Newer ones make large requests for a large read, and are then a megabyte or two ahead by themselves. */
#define LARGE_KERNEL_READ (512 * KiB)
/* Of a run's length: what may be fetched in vain, by the earlier runs, and what is read ahead with none to go by. */
#define WASTE_FRACTION 12
#define UNKNOWN_RUN_FRACTION 3
/* Runs of this length choose columns, not samples, and are no reason to fetch the rest. */
#define COLUMN_MIN (512 * KiB)

/* One lookup opens fewer layers. More mean a listing or an epoch, which would wait for each of the rest in turn. */
#define LAYERS_OF_A_LOOKUP 4
#define LAYERS_AHEAD 12
#define METADATA_AHEAD MiB

struct job {
	struct lazy_layer *to_open; /* if set, the rest is not */
	const struct stream *stream;
	uint64_t serial, position, end;
};

/* The stream that this read continues, or a new one in place of the idlest. */
static struct stream *stream_for(struct lazy_image *image, uint64_t position, size_t size)
{
	struct stream *idlest = image->streams;

	for (struct stream *stream = image->streams; stream < image->streams + STREAMS; stream++) {
		uint64_t disorder = MIN(stream->bytes, DISORDER_MAX);
		/* Within a file, a longer jump skips a column. */
		uint64_t jump = stream->run && stream->files == 1 ? KERNEL_READ : disorder;
		/* The next file follows a footer only by chance. */
		bool is_past_footer = stream->saw_tail && position >= stream->next;

		if (stream->serial && !is_past_footer && position <= stream->next + GAP + jump &&
		    position + size + disorder >= stream->next)
			return stream;
		/* Random readers beside a sequential one must not push its stream out. */
		if (stream->used + (stream->ahead ? ACTIVE_SECONDS : 0) <
		    idlest->used + (idlest->ahead ? ACTIVE_SECONDS : 0))
			idlest = stream;
	}
	*idlest = (struct stream){
		.serial = ++image->stream_serial, .start = position, .next = position, .started = clock_seconds()
	};
	return idlest;
}

/* This stream's share of what all may ask for. */
static uint64_t window_max(const struct lazy_image *image, const struct stream *stream)
{
	uint64_t active = 1;

	for (const struct stream *other = image->streams; other < image->streams + STREAMS; other++)
		active += other != stream && other->ahead > other->next && stream->used - other->used < ACTIVE_SECONDS;
	return WINDOWS_TOTAL / active;
}

/* For a reader of whole files. */
static uint64_t window_of(const struct stream *stream, bool file_known)
{
	if (stream->files >= FILES_IN_ORDER)
		return stream->bytes * (stream->files >= 4ULL * FILES_IN_ORDER ? 4 : 1);
	if (stream->bytes < (file_known ? 1 : 2) * BYTES_IN_ORDER)
		return 0;
	return stream->bytes * (stream->whole_file ? 8 : stream->bytes >= LONG_RUN ? 2 : 1);
}

static void submit(struct lazy_image *image, struct job job)
{
	struct job *copy = NEW(struct job);

	*copy = job;
	if (!pool_submit(image->read_ahead, copy))
		free(copy);
}

/* Keeps up to `window` bytes, in so many requests, ahead of the reader. It stops at the position `limit`. */
static void ask_ahead(struct lazy_image *image, struct stream *stream, uint64_t window, unsigned requests,
		      uint64_t limit)
{
	window = MIN(window, window_max(image, stream));
	uint64_t piece = MIN(MAX(window / requests, REQUEST_MIN), FETCH_BYTES_MAX);
	uint64_t from = MAX(stream->ahead, stream->next);

	for (uint64_t end; from < limit && (end = MIN(from + piece, limit)) <= stream->next + window; from = end) {
		stream->ahead = end;
		submit(image, (struct job){ NULL, stream, stream->serial, from, end });
	}
}

/* The lengths of the runs that were over before this one began, but for those that it has outgrown. */
static size_t earlier_runs(const struct lazy_image *image, const struct stream *stream, uint64_t *lengths)
{
	size_t count = 0;

	for (const struct run_length *run = image->runs; run < image->runs + MIN(image->run_count, RUNS); run++)
		if (run->used < stream->started && run->bytes + 2 * KERNEL_READ > stream->next - stream->start)
			lengths[count++] = run->bytes;
	return count;
}

/* The longest of them that, fetched for each, would have wasted little. */
static uint64_t likely_length(const uint64_t *lengths, size_t count)
{
	uint64_t best = 0;

	for (size_t i = 0; i < count; i++) {
		uint64_t wanted = 0, wasted = 0;

		for (size_t j = 0; j < count; j++) {
			wanted += lengths[j];
			wasted += lengths[i] - MIN(lengths[i], lengths[j]);
		}
		if (wasted <= wanted / WASTE_FRACTION)
			best = MAX(best, lengths[i]);
	}
	return best;
}

/* A reader of parts of a file mostly takes parts of the same few sizes. The more it has shown, the more is risked. */
static void ask_ahead_of_run(struct lazy_image *image, struct stream *stream, uint64_t file_end)
{
	uint64_t lengths[RUNS], length = stream->next - stream->start;
	size_t count = earlier_runs(image, stream, lengths);

	if (!stream->run)
		stream->run = ++image->run_count;
	if (image->run_count - stream->run < RUNS)
		image->runs[(stream->run - 1) % RUNS] = (struct run_length){ length, stream->used };
	if (length >= WINDOWS_TOTAL)
		ask_ahead(image, stream, length, REQUESTS_PER_WINDOW, file_end);
	else if (stream->has_large_reads && length < 2 * LONG_RUN)
		return;
	else if (count)
		ask_ahead(image, stream, length * count, 2,
			  MIN(stream->start + likely_length(lengths, count), file_end));
	else if (length >= BYTES_IN_ORDER)
		ask_ahead(image, stream, length / UNKNOWN_RUN_FRACTION, 2, file_end);
}

/* Parquet, zip and their like are read from a footer. Such a reader does not want all of a file whose start it reads.
 */
static bool tail_was_read(const struct lazy_image *image, uint64_t file)
{
	for (const struct stream *stream = image->streams; stream < image->streams + STREAMS; stream++)
		if (stream->saw_tail && stream->file == file)
			return true;
	return false;
}

uint64_t read_ahead_of(struct lazy_layer *layer, struct byte_range file, uint64_t offset, size_t size)
{
	struct lazy_image *image = layer->image;
	uint64_t position = layer->position + offset, file_position = layer->position + file.offset;
	uint64_t file_end = MIN(file_position + file.length, image->data_bytes);

	pthread_mutex_lock(&image->lock);
	struct stream *stream = stream_for(image, position, size);
	int scattered = !stream->bytes;

	if (file.length && (!stream->files || file_position > stream->file)) {
		stream->whole_file = offset == file.offset && (stream->files || !tail_was_read(image, file_position));
		stream->file = file_position;
		stream->saw_tail = file.length > SMALL_FILE && position + 2 * KERNEL_READ >= file_end;
		stream->files++;
		stream->bytes += FILE_WEIGHT;
	}
	stream->bytes += size;
	stream->has_large_reads |= size >= LARGE_KERNEL_READ;
	stream->start = MIN(stream->start, position);
	stream->next = MAX(stream->next, position + size);
	stream->used = clock_seconds();
	bool within_file = file.length && stream->files < FILES_IN_ORDER;

	if (!within_file || (file.length > SMALL_FILE && (stream->whole_file || stream->files > 1))) {
		ask_ahead(image, stream, window_of(stream, file.length), REQUESTS_PER_WINDOW,
			  within_file ? file_end : image->data_bytes);
	} else if (file.length > SMALL_FILE && stream->bytes >= KERNEL_READ) {
		ask_ahead_of_run(image, stream, file_end);
		scattered -= stream->bytes >= COLUMN_MIN && stream->bytes - size < COLUMN_MIN;
	}
	uint64_t asked = stream->ahead - MIN(stream->ahead, position);

	pthread_mutex_unlock(&image->lock);
	prefetch_note_read(layer, scattered);
	return asked;
}

void open_ahead_of(struct lazy_layer *layer)
{
	struct lazy_image *image = layer->image;
	size_t number = (size_t)(layer - image->layers), end = MIN(number + LAYERS_AHEAD + 1, image->layer_count);

	pthread_mutex_lock(&image->lock);
	image->layers_opened += !layer->opened;
	layer->opened = true;
	for (size_t i = number - MIN(number, LAYERS_AHEAD); image->layers_opened > LAYERS_OF_A_LOOKUP && i < end; i++) {
		struct lazy_layer *other = &image->layers[i];

		if (other->opened)
			continue;
		other->opened = true;
		submit(image, (struct job){ .to_open = other });
	}
	pthread_mutex_unlock(&image->lock);
}

static void load_first_metadata(struct lazy_layer *layer, struct error *err)
{
	struct fetch_request request = { .end = 1, .deadline = clock_seconds() };
	uint64_t chunk = layer->info->check.chunk, end = MIN(layer->data_end + METADATA_AHEAD, layer->ranged.size);

	if (cancel_requested() || layer->data_end >= end || !checked_blob_fetch_ahead(layer->blob, &request, err))
		return;
	request.index = request.first = layer->data_end / chunk;
	request.end = (end + chunk - 1) / chunk;
	checked_blob_fetch_ahead(layer->blob, &request, err);
}

/* The reader may have gone, or passed by: a busy machine can hold a job up at any point. */
static bool is_still_ahead(struct lazy_image *image, const struct job *job, uint64_t position)
{
	pthread_mutex_lock(&image->lock);
	bool ahead = job->stream->serial == job->serial && position + DISORDER_MAX >= job->stream->next;

	pthread_mutex_unlock(&image->lock);
	return ahead && !cancel_requested();
}

/* One attempt only: if it fails, the reader asks for itself, and retries. */
static void load_share(const struct job *job, struct lazy_layer *layer, struct error *err)
{
	uint64_t from = MAX(job->position, layer->position), to = MIN(job->end, layer->position + layer->data_end);
	uint64_t chunk = layer->info->check.chunk;
	struct fetch_request request = { .deadline = clock_seconds() };

	if (from >= to)
		return;
	request.end = (to - layer->position + chunk - 1) / chunk;
	for (request.index = (from - layer->position + chunk - 1) / chunk; request.index < request.end;
	     request.index++) {
		request.first = request.index;
		if (is_still_ahead(layer->image, job, layer->position + request.index * chunk) &&
		    !checked_blob_fetch_ahead(layer->blob, &request, err))
			return;
	}
}

bool read_ahead_task(void *context, void *item, struct error *err)
{
	struct lazy_image *image = context;
	AUTO_FREE struct job *job = item;

	cancel_enter(&image->scope);
	if (job->to_open)
		load_first_metadata(job->to_open, err);
	for (size_t i = 0; !job->to_open && i < image->layer_count; i++)
		load_share(job, &image->layers[i], err);
	return true;
}
