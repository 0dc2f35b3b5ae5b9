#include <string.h>

#include "../kinds.h"
#include "databake/net/url.h"
#include "databake/tree/path.h"
#include "nfs.h"

/* Each piece costs a lookup, an open and a status besides its reads. */
#define PIECE_SIZE (2 * MiB)

struct file_reader {
	struct reader base;
	struct share *share;
	char *path;
	uint64_t stamp, offset, end;
	char *held;
	size_t held_size, held_used;
};

/* A write moves the times before it changes a byte, so bytes that were read before an equal stamp are good. */
static bool fetch_piece(struct file_reader *reader, void *data, size_t size, struct error *err)
{
	struct nfs_piece piece = { .data = data, .offset = reader->offset, .size = size };
	bool read = share_read(reader->share, reader->path, &piece, err);

	if (read ? piece.size != size || piece.after.stamp != reader->stamp : err->kind == ERROR_MISSING)
		return source_changed(err);
	if (read)
		reader->offset += size;
	return read;
}

static ssize_t read_file(struct reader *self, void *data, size_t size, struct error *err)
{
	struct file_reader *reader = (struct file_reader *)self;
	size_t piece = MIN(reader->end - reader->offset, PIECE_SIZE);

	if (reader->held_used == reader->held_size) {
		if (size >= piece)
			return !piece || fetch_piece(reader, data, piece, err) ? (ssize_t)piece : -1;
		if (!reader->held)
			reader->held = memory_resize(NULL, piece, 1);
		if (!fetch_piece(reader, reader->held, piece, err))
			return -1;
		reader->held_size = piece;
		reader->held_used = 0;
	}
	size = MIN(size, reader->held_size - reader->held_used);
	memcpy(data, reader->held + reader->held_used, size);
	reader->held_used += size;
	return (ssize_t)size;
}

static void close_file(struct reader *self)
{
	struct file_reader *reader = (struct file_reader *)self;

	free(reader->held);
	free(reader->path);
	free(reader);
}

struct reader *nfs_source_read(const struct linked_file *file, uint64_t offset, uint64_t length)
{
	struct file_reader *reader = NEW(struct file_reader);

	*reader = (struct file_reader){
		{ read_file, close_file }, file->share, string_copy(file->path), file->stamp, offset, offset + length,
	};
	return &reader->base;
}

uint64_t nfs_source_stamp(const struct entry *entry)
{
	return entry->linked ? ((const struct linked_file *)entry->detail)->stamp : entry->locator;
}

struct linked_file nfs_source_locate(const struct entry *entry, char **owned)
{
	const struct nfs_source *source = (const struct nfs_source *)entry->source;

	if (entry->linked)
		return *(const struct linked_file *)entry->detail;
	*owned = path_join(source->root, source->base.lone ? "" : entry->origin);
	return (struct linked_file){ entry->locator, source->share, *owned };
}

static struct reader *open_file(struct source *self, const struct entry *entry, uint64_t offset, uint64_t length,
				struct error *err)
{
	AUTO_FREE char *path = NULL;
	struct linked_file file = nfs_source_locate(entry, &path);

	(void)self;
	(void)err;
	offset = MIN(offset, entry->size);
	return nfs_source_read(&file, offset, MIN(length, entry->size - offset));
}

static bool list(struct source *self, struct listing *into, struct error *err)
{
	struct nfs_source *source = (struct nfs_source *)self;

	source->listed_at = time(NULL);
	source->ignore = (struct ignore_filter){ into, source->context->report, &source->options->include };
	/* Links may lead anywhere in the export, so following them needs all of it. */
	source->share = share_open(&source->url, source->context, source->options->follow_symlinks, err);
	return (source->share && nfs_source_walk(source, err)) || error_wrap(err, "%s", self->uri);
}

static void close_source(struct source *self)
{
	struct nfs_source *source = (struct nfs_source *)self;

	if (source->share)
		share_close(source->share);
	if (source->export)
		share_close(source->export);
	ignore_filter_release(&source->ignore);
	share_url_release(&source->url);
	arena_release(&source->arena);
	free(source->root);
	free(source);
}

struct source *nfs_source_open(const struct source_options *options, const struct source_context *context,
			       struct error *err)
{
	static const struct source_ops ops = { list, open_file, close_source };
	struct nfs_source *source = NEW(struct nfs_source);

	if (!share_url_parse(&source->url, options->from, err)) {
		close_source(&source->base);
		return NULL;
	}
	source->base = (struct source){
		.ops = &ops,
		.uri = url_redact(options->from),
		.remote = true,
		.pin = nfs_source_stamp,
		.check_unchanged = nfs_source_check_unchanged,
	};
	source->context = context;
	source->options = options;
	return &source->base;
}
