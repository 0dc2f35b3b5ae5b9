#include "stream.h"

#include <string.h>

#include "databake/base/cancel.h"

#define BUFFER_SIZE (256 * KiB)

struct joined {
	struct reader reader;
	struct prefetch_run *run;
	struct entry *const *parts;
	size_t left;
	struct reader *current;
	struct report *progress;
	uint64_t *count;
};

static ssize_t joined_read(struct reader *self, void *data, size_t size, struct error *err)
{
	struct joined *joined = (struct joined *)self;

	for (; joined->left; joined->left--, joined->parts++) {
		if (!joined->current)
			joined->current = prefetch_read(joined->run, *joined->parts, err);
		ssize_t got = joined->current ? reader_read(joined->current, data, size, err) : -1;
		if (got > 0 && joined->count) {
			*joined->count += got;
			REPORT_ADD(joined->progress, done_bytes, (uint64_t)got);
		}
		if (got)
			return got;
		reader_close(TAKE(joined->current));
	}
	return 0;
}

static void joined_close(struct reader *self)
{
	struct joined *joined = (struct joined *)self;

	if (joined->current)
		reader_close(joined->current);
	prefetch_run_close(joined->run);
	free(joined);
}

struct reader *stream_of_parts(struct prefetch *prefetch, struct entry *const *parts, size_t part_count,
			       uint64_t *count, struct report *progress)
{
	struct joined *joined = NEW(struct joined);

	joined->reader = (struct reader){ joined_read, joined_close };
	joined->run = prefetch_run_open(prefetch, parts, part_count);
	joined->parts = parts;
	joined->left = part_count;
	joined->count = count;
	joined->progress = progress;
	return &joined->reader;
}

static ssize_t peeked_read(struct reader *self, void *data, size_t size, struct error *err)
{
	struct peeked *peeked = (struct peeked *)self;

	if (peeked->used == peeked->head.size && peeked->rest)
		return reader_read(peeked->rest, data, size, err);
	size = MIN(size, peeked->head.size - peeked->used);
	memcpy(data, peeked->head.bytes + peeked->used, size);
	peeked->used += size;
	return (ssize_t)size;
}

static void peeked_close(struct reader *self)
{
	(void)self;
}

void stream_prepend(struct peeked *peeked, const void *data, size_t size, struct reader *input)
{
	peeked->reader = (struct reader){ peeked_read, peeked_close };
	peeked->rest = input;
	peeked->used = 0;
	peeked->head.size = size;
	memcpy(peeked->head.bytes, data, size);
}

bool stream_peek(struct peeked *peeked, struct reader *input, struct error *err)
{
	uint8_t block[TAR_BLOCK];
	ssize_t got = reader_fill(input, block, sizeof(block), err);

	if (got < 0)
		return false;
	stream_prepend(peeked, block, got, got == sizeof(block) ? input : NULL);
	return true;
}

struct buffered_view {
	struct view view;
	struct reader *input;
	uint64_t start, end;
	uint64_t data_end; /* of the bytes before `start` */
	bool ended;
	uint8_t *buffer;
};

uint64_t stream_view_data_end(const struct view *self, uint64_t offset)
{
	const struct buffered_view *view = (const struct buffered_view *)self;

	for (offset = MIN(offset, view->end) / TAR_BLOCK * TAR_BLOCK; offset > view->start; offset -= TAR_BLOCK)
		if (!block_is_zero(view->buffer + (offset - TAR_BLOCK - view->start)))
			return offset;
	return view->data_end;
}

static ssize_t buffered_at(struct view *self, uint64_t offset, const void **data, struct error *err)
{
	struct buffered_view *view = (struct buffered_view *)self;

	if (offset < view->start) {
		error_of_kind(err, ERROR_DAMAGED, "the archive points back at bytes that have passed");
		return -1;
	}
	while (offset >= view->end) {
		if (view->ended)
			return 0;
		view->data_end = stream_view_data_end(self, view->end);
		ssize_t got = cancel_check(err) ? reader_fill(view->input, view->buffer, BUFFER_SIZE, err) : -1;
		if (got < 0)
			return -1;
		view->ended = (size_t)got < BUFFER_SIZE;
		view->start = view->end;
		view->end += got;
	}
	*data = view->buffer + (offset - view->start);
	return (ssize_t)(view->end - offset);
}

static void buffered_close(struct view *self)
{
	free(((struct buffered_view *)self)->buffer);
	free(self);
}

struct view *stream_view(struct reader *input)
{
	struct buffered_view *view = NEW(struct buffered_view);

	view->view = (struct view){ buffered_at, buffered_close };
	view->input = input;
	view->buffer = memory_resize(NULL, BUFFER_SIZE, 1);
	return &view->view;
}

static struct reader *spooled_open(struct source *self, const struct entry *entry, uint64_t offset, uint64_t length,
				   struct error *err)
{
	(void)err;
	return reader_of_file(((struct spooled *)self)->file->fd, offset, MIN(length, entry->size - offset));
}

bool stream_spool(struct spooled *spooled, struct reader *input, struct scratch *scratch, struct error *err)
{
	static const struct source_ops ops = { .open = spooled_open };
	AUTO(view) *view = stream_view(input);
	const void *data;
	ssize_t got;

	/* No space is reserved: this thread also fills layers, and would wait for space that it holds itself. */
	spooled->file = scratch_file_open(scratch, 0, err);
	if (!spooled->file)
		return false;
	while ((got = view->at(view, spooled->file->size, &data, err)) > 0)
		if (!scratch_file_append(spooled->file, data, got, err))
			return error_wrap(err,
					  "an archive other than tar that arrives as a stream must be copied whole");
	spooled->source.ops = &ops;
	spooled->entry = (struct entry){ .source = &spooled->source, .size = spooled->file->size };
	return got == 0;
}

void spooled_release(struct spooled *spooled)
{
	if (spooled->file)
		scratch_file_close(spooled->file);
}
