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

		if (stream->serial && position <= stream->next + GAP + disorder &&
		    position + size + disorder >= stream->next)
			return stream;
		/* Random readers beside a sequential one must not push its stream out. */
		if (stream->used + (stream->ahead ? ACTIVE_SECONDS : 0) <
		    idlest->used + (idlest->ahead ? ACTIVE_SECONDS : 0))
			idlest = stream;
	}
	*idlest = (struct stream){ .serial = ++image->stream_serial, .next = position };
	return idlest;
}

static uint64_t window_of(const struct lazy_image *image, const struct stream *stream, bool file_known)
{
	uint64_t factor = stream->bytes >= LONG_RUN ? 2 : 1, active = 1;

	if (stream->files >= FILES_IN_ORDER)
		factor = stream->files >= 4ULL * FILES_IN_ORDER ? 4 : 1;
	else if (stream->bytes < (file_known ? 1 : 2) * BYTES_IN_ORDER)
		return 0;
	else if (stream->from_start)
		factor = 8;
	for (const struct stream *other = image->streams; other < image->streams + STREAMS; other++)
		active += other != stream && other->ahead > other->next && stream->used - other->used < ACTIVE_SECONDS;
	return MIN(stream->bytes * factor, WINDOWS_TOTAL / active);
}

static void submit(struct lazy_image *image, struct job job)
{
	struct job *copy = NEW(struct job);

	*copy = job;
	if (!pool_submit(image->read_ahead, copy))
		free(copy);
}

static void ask_ahead(struct lazy_image *image, struct stream *stream, uint64_t window, uint64_t limit)
{
	uint64_t piece = MIN(MAX(window / REQUESTS_PER_WINDOW, REQUEST_MIN), FETCH_BYTES_MAX);
	uint64_t from = MAX(stream->ahead, stream->next);

	for (uint64_t end; from < limit && (end = MIN(from + piece, limit)) <= stream->next + window; from = end) {
		stream->ahead = end;
		submit(image, (struct job){ NULL, stream, stream->serial, from, end });
	}
}

uint64_t read_ahead_of(struct lazy_layer *layer, struct byte_range file, uint64_t offset, size_t size)
{
	struct lazy_image *image = layer->image;
	uint64_t position = layer->position + offset, file_position = layer->position + file.offset;

	pthread_mutex_lock(&image->lock);
	struct stream *stream = stream_for(image, position, size);

	if (file.length && (!stream->files || file_position > stream->file)) {
		stream->file = file_position;
		stream->from_start = offset == file.offset;
		stream->files++;
		stream->bytes += FILE_WEIGHT;
	}
	stream->bytes += size;
	stream->next = MAX(stream->next, position + size);
	stream->used = clock_seconds();
	uint64_t window = window_of(image, stream, file.length);
	bool within_file = file.length && stream->files < FILES_IN_ORDER;

	if (window && !(within_file && file.length <= SMALL_FILE))
		ask_ahead(image, stream, window,
			  within_file ? MIN(file_position + file.length, image->data_bytes) : image->data_bytes);
	uint64_t asked = stream->ahead - MIN(stream->ahead, position);

	pthread_mutex_unlock(&image->lock);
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
