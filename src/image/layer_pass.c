/*
 * One download of a packed layer that gives its files and proves every byte. Only the filesystem knows which bytes a
 * file needs, so the pass notes what is fetched for the files, and then reads the gaps.
 */
#include "layer_private.h"

struct span {
	uint64_t start, end;
};

struct pass {
	struct layer_reader *layer;
	struct checked_blob *blob;
	struct filesystem *filesystem;
	struct report *progress;
	struct {
		struct span *items;
		size_t count, capacity;
	} verified;
};

static void pass_release(struct pass *pass)
{
	if (pass->filesystem)
		filesystem_close(pass->filesystem);
	if (pass->blob)
		checked_blob_close(pass->blob);
	free(pass->verified.items);
}

struct fetch {
	struct reader reader;
	struct pass *pass;
	struct reader *input;
	struct span span;
	uint64_t unread;
};

/* A checked blob looks for the end of a range only after it has verified the last chunk. */
static ssize_t fetch_read(struct reader *reader, void *data, size_t size, struct error *err)
{
	struct fetch *self = (struct fetch *)reader;
	ssize_t got = reader_read(self->input, data, size, err);

	if (got == 0 && !self->unread)
		LIST_PUSH(&self->pass->verified, self->span);
	if (got > 0) {
		self->unread -= (uint64_t)got;
		REPORT_ADD(self->pass->progress, done_bytes, (uint64_t)got);
	}
	return got;
}

static void fetch_close(struct reader *reader)
{
	reader_close(((struct fetch *)reader)->input);
	free(reader);
}

static struct reader *fetch_open(void *context, struct byte_range range, double deadline, struct error *err)
{
	struct pass *pass = context;
	struct reader *input =
		store_read_blob(pass->layer->store, &pass->layer->info.blob, range.offset, range.length, err);

	(void)deadline;
	if (!input || range.offset >= pass->layer->info.check.offset)
		return input;
	struct fetch *fetch = NEW(struct fetch);

	*fetch = (struct fetch){
		{ fetch_read, fetch_close }, pass, input, { range.offset, range.offset + range.length }, range.length
	};
	return &fetch->reader;
}

static int by_start(const void *left, const void *right)
{
	const struct span *a = left, *b = right;

	return (a->start > b->start) - (a->start < b->start);
}

static bool read_gaps(struct pass *pass, struct error *err)
{
	uint64_t covered = pass->layer->info.check.offset, done = 0;

	LIST_PUSH(&pass->verified, ((struct span){ covered, covered }));
	qsort(pass->verified.items, pass->verified.count, sizeof(struct span), by_start);
	for (size_t i = 0, count = pass->verified.count; i < count; i++) {
		struct span next = pass->verified.items[i];

		if (next.start > done) {
			AUTO(reader) *gap = checked_blob_read(pass->blob, done, next.start - done, err);

			if (!gap || !reader_drain(gap, err))
				return false;
		}
		done = MAX(done, next.end);
	}
	return true;
}

/* With caches of its own, which end with the pass: those of a hundred layers would add up. */
static bool visit_files(struct pass *pass, struct node *const *files, size_t count, file_visitor *visit, void *context,
			struct error *err)
{
	const struct layer_info *info = &pass->layer->info;

	pass->blob = checked_blob_open(info, (struct blob_origin){ fetch_open, pass }, err);
	pass->filesystem = pass->blob ? layer_filesystem(info, checked_blob_ranged(pass->blob), err) : NULL;
	bool ok = pass->filesystem != NULL;

	for (size_t i = 0; ok && i < count; i++) {
		AUTO(reader) *content = filesystem_read(pass->filesystem, files[i]);

		ok = visit(context, i, content, err);
	}
	return ok;
}

bool layer_visit_packed(struct layer_reader *layer, struct node *const *files, size_t count, file_visitor *visit,
			void *context, struct error *err)
{
	SCOPED(pass) pass = { .layer = layer };

	return visit_files(&pass, files, count, visit, context, err) || layer_reader_wrap_error(layer, err);
}

bool layer_reader_pass(struct layer_reader *layer, const struct node_list *files, file_visitor *visit, void *context,
		       struct report *progress, struct error *err)
{
	SCOPED(pass) pass = { .layer = layer, .progress = progress };

	return (visit_files(&pass, files->items, files->count, visit, context, err) && read_gaps(&pass, err)) ||
	       layer_reader_wrap_error(layer, err);
}
