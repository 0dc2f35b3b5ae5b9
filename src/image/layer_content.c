#include "layer_private.h"

/* Reading across a gap of this size takes about as long as a new request. */
#define GAP_LIMIT (512 * KiB)

/* Content together with all that must stay open for it. */
struct content {
	struct reader reader;
	struct layer_reader *layer;
	struct reader *bytes, *plain;
	struct tar_reader *tar;
	uint64_t member;       /* the id of the one that `tar` is at */
	struct reader *output; /* one of those */
};

static ssize_t content_read(struct reader *reader, void *data, size_t size, struct error *err)
{
	struct content *self = (struct content *)reader;
	ssize_t got = reader_read(self->output, data, size, err);

	if (got < 0)
		layer_reader_wrap_error(self->layer, err);
	return got;
}

static void content_close(struct reader *reader)
{
	struct content *self = (struct content *)reader;

	if (self->tar)
		tar_reader_close(self->tar);
	if (self->plain)
		reader_close(self->plain);
	if (self->bytes)
		reader_close(self->bytes);
	free(self);
}

static struct content *content_new(struct layer_reader *layer)
{
	struct content *self = NEW(struct content);

	self->reader = (struct reader){ content_read, content_close };
	self->layer = layer;
	return self;
}

static struct reader *content_finish(struct content *self)
{
	if (self->output)
		return &self->reader;
	content_close(&self->reader);
	return NULL;
}

/* A compressed stream can only be entered at its start. */
static struct reader *seek_member(struct content *self, uint64_t id, struct error *err)
{
	struct tar_member member;
	int status;

	if (!self->tar) {
		self->bytes = checked_blob_read(self->layer->blob, 0, self->layer->info.blob.size, err);
		self->plain = self->bytes ? tar_decompress(self->bytes, err) : NULL;
		self->tar = self->plain ? tar_reader_open(self->plain, err) : NULL;
	}
	self->member = id;
	if (!self->tar)
		return NULL;
	while ((status = tar_reader_next(self->tar, &member, err)) > 0)
		if (member.node.id == id)
			return member.content;
	if (status == 0)
		error_of_kind(err, ERROR_DAMAGED, "a member is gone");
	return NULL;
}

struct reader *layer_reader_read_on(struct layer_reader *layer, struct reader *previous, const struct node *file,
				    struct error *err)
{
	struct content *self = (struct content *)previous;

	if (!self || !self->tar || self->layer != layer || self->member >= file->id) {
		if (previous)
			content_close(previous);
		self = content_new(layer);
	}
	if (!layer->filesystem)
		self->output = seek_member(self, file->id, err);
	else if (file->contiguous)
		self->output = self->bytes = checked_blob_read(layer->blob, file->offset, file->size, err);
	else
		self->output = self->bytes = filesystem_read(layer->filesystem, file);
	if (!self->output)
		layer_reader_wrap_error(layer, err);
	return content_finish(self);
}

struct reader *layer_reader_read(struct layer_reader *layer, const struct node *file, struct error *err)
{
	return layer_reader_read_on(layer, NULL, file, err);
}

/* The next `unread` bytes of another reader. Lives on its user's stack, and is not closed. */
struct slice {
	struct reader reader;
	struct reader *input;
	uint64_t unread;
};

static ssize_t slice_read(struct reader *reader, void *data, size_t size, struct error *err)
{
	struct slice *self = (struct slice *)reader;
	ssize_t got = self->unread ? reader_read(self->input, data, MIN(size, self->unread), err) : 0;

	if (got > 0)
		self->unread -= got;
	return got;
}

static uint64_t end_of(const struct node *file)
{
	return file->offset + file->size;
}

bool layer_file_follows(const struct node *before, const struct node *after)
{
	return before->contiguous && after->contiguous && after->offset >= end_of(before) &&
	       after->offset - end_of(before) <= GAP_LIMIT;
}

static bool visit_run(struct layer_reader *layer, struct node *const *files, size_t first, size_t end,
		      file_visitor *visit, void *context, struct error *err)
{
	uint64_t offset = files[first]->offset;
	AUTO(reader) *run = files[first]->contiguous
				    ? checked_blob_read(layer->blob, offset, end_of(files[end - 1]) - offset, err)
				    : filesystem_read(layer->filesystem, files[first]);

	for (size_t i = first; run && i < end; i++) {
		struct slice slice = { .reader.read = slice_read, .input = run, .unread = files[i]->offset - offset };

		if (!reader_drain(&slice.reader, err))
			return false;
		slice.unread = files[i]->size;
		if (!visit(context, i, &slice.reader, err))
			return false;
		offset = end_of(files[i]) - slice.unread;
	}
	return run != NULL;
}

bool layer_reader_visit(struct layer_reader *layer, struct node *const *files, size_t count, file_visitor *visit,
			void *context, struct error *err)
{
	if (layer_is_packed(&layer->info))
		return layer_visit_packed(layer, files, count, visit, context, err);
	for (size_t first = 0, end; first < count; first = end) {
		end = first + 1;
		while (end < count && layer_file_follows(files[end - 1], files[end]))
			end++;
		if (!visit_run(layer, files, first, end, visit, context, err))
			return layer_reader_wrap_error(layer, err);
	}
	return true;
}
