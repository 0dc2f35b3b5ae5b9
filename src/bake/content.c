#include "content.h"

#include "layer_source.h"

#define PACK_STEP (128 * KiB)

struct counted_file {
	struct reader reader;
	struct content *content;
	struct reader *file;
	bool packs, counts;
};

/* A repeated pass adds to the progress only once it is further than the earlier ones. */
static void show_progress(struct content *content, uint64_t bytes)
{
	content->read += bytes;
	if (content->read > content->shown) {
		REPORT_ADD(content->resources->report, done_bytes, content->read - content->shown);
		content->shown = content->read;
	}
}

static ssize_t counted_read(struct reader *self, void *data, size_t size, struct error *err)
{
	struct counted_file *counted = (struct counted_file *)self;
	struct content *content = counted->content;
	ssize_t got = reader_read(counted->file, data, size, err);

	if (got <= 0)
		return got;
	if (counted->counts) {
		REPORT_ADD(content->resources->report, fetched_bytes, (uint64_t)got);
		show_progress(content, (uint64_t)got);
	}
	if (content->hash)
		sha256_add(content->hash, data, (size_t)got);
	if (content->samples)
		compression_estimate_sample(content->resources->estimate, &content->sampler, data, (size_t)got);
	return !counted->packs || content->packer->write(content->packer, data, (size_t)got, err) ? got : -1;
}

static void counted_close(struct reader *self)
{
	reader_close(((struct counted_file *)self)->file);
	free(self);
}

/* Takes `opened`, which is NULL if the file did not open. */
static struct reader *counted_open(struct content *content, const struct entry *file, struct reader *opened,
				   uint32_t mtime, struct error *err)
{
	AUTO(reader) *reader = opened;
	bool packs = content->packer && file->size;
	struct counted_file *counted;

	if (!reader || (packs && !content->packer->start_file(content->packer, file->size, mtime, err)))
		return NULL;
	content->next_file += packs;
	counted = memory_resize(NULL, 1, sizeof(*counted));
	/* Spooled content was counted on its way in. */
	*counted = (struct counted_file){
		{ counted_read, counted_close }, content, TAKE(reader), packs, !layer_source_owns(content->layer, file)
	};
	return &counted->reader;
}

struct reader *content_open(void *context, const struct entry *file, uint32_t *mtime, struct error *err)
{
	struct content *content = context;
	struct reader *opened = times_read(&content->times, content->run, file, mtime, err);

	return counted_open(content, file, opened, *mtime, err);
}

bool content_pack(struct content *content, const struct entry *file, struct error *err)
{
	AUTO(reader) *reader = NULL;
	char bytes[PACK_STEP];
	ssize_t got;

	if (!entry_needs_reading(file))
		return true;
	reader = counted_open(content, file, prefetch_read(content->run, file, err), 0, err);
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
	layer_source_plan(members);
	content->run = prefetch_run_open(content->resources->prefetch, members->items, members->count);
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
