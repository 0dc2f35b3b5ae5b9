#include "content.h"

#define PACK_STEP (128 * KiB)

struct tap {
	struct reader reader;
	struct content *content;
	struct reader *file;
	bool packs, counts;
};

/* A second pass shows nothing until it is past the first. */
static void show_progress(struct content *content, uint64_t bytes)
{
	content->read += bytes;
	if (content->read > content->shown) {
		REPORT_ADD(content->bake->report, done_bytes, content->read - content->shown);
		content->shown = content->read;
	}
}

static ssize_t tap_read(struct reader *self, void *data, size_t size, struct error *err)
{
	struct tap *tap = (struct tap *)self;
	struct content *content = tap->content;
	ssize_t got = reader_read(tap->file, data, size, err);

	if (got <= 0)
		return got;
	if (tap->counts) {
		REPORT_ADD(content->bake->report, fetched_bytes, (uint64_t)got);
		show_progress(content, (uint64_t)got);
	}
	if (content->hash)
		sha256_add(content->hash, data, (size_t)got);
	if (content->samples)
		shrink_sample(content->bake->shrink, &content->sampler, data, (size_t)got);
	return !tap->packs || content->packer->write(content->packer, data, (size_t)got, err) ? got : -1;
}

static void tap_close(struct reader *self)
{
	reader_close(((struct tap *)self)->file);
	free(self);
}

/* Takes `opened`, which is NULL if the file did not open. */
static struct reader *tap_open(struct content *content, const struct entry *file, struct reader *opened, uint32_t mtime,
			       struct error *err)
{
	AUTO(reader) *reader = opened;
	bool packs = content->packer && file->size;
	struct tap *tap;

	if (!reader || (packs && !content->packer->start_file(content->packer, file->size, mtime, err)))
		return NULL;
	content->next_file += packs;
	tap = memory_resize(NULL, 1, sizeof(*tap));
	/* Spooled content was counted on its way in. */
	*tap = (struct tap){
		{ tap_read, tap_close }, content, TAKE(reader), packs, !layer_source_owns(content->layer, file)
	};
	return &tap->reader;
}

struct reader *content_open(void *context, const struct entry *file, uint32_t *mtime, struct error *err)
{
	struct content *content = context;
	struct reader *opened = times_read(&content->times, content->run, file, mtime, err);

	return tap_open(content, file, opened, *mtime, err);
}

bool content_pack(struct content *content, const struct entry *file, struct error *err)
{
	AUTO(reader) *reader = NULL;
	char bytes[PACK_STEP];
	ssize_t got;

	if (!entry_needs_reading(file))
		return true;
	reader = tap_open(content, file, prefetch_read(content->run, file, err), 0, err);
	do
		got = reader ? reader_read(reader, bytes, sizeof(bytes), err) : -1;
	while (got > 0);
	return got == 0;
}

void content_rewind(struct content *content)
{
	const struct entries *members = content->times.spool ? &content->times.unspooled : &content->layer->members;

	content_pause(content);
	content->times.next_large = 0;
	content->read = 0;
	content->run = prefetch_run_open(content->bake->prefetch, members->items, members->count);
}

void content_skip(struct content *content)
{
	const struct layer *layer = content->layer;

	content->read = 0;
	show_progress(content, layer->info.bytes - MIN(layer->info.bytes, layer->spool_size));
}

void content_pause(struct content *content)
{
	prefetch_run_close(TAKE(content->run));
}

void content_release(struct content *content)
{
	content_pause(content);
	times_release(&content->times);
}
