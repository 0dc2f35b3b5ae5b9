#include "layer_source.h"

struct layer_source {
	struct source source;
	struct layer *layer;
};

static struct reader *open_content(struct source *self, const struct entry *entry, uint64_t offset, uint64_t length,
				   struct error *err)
{
	const struct layer *layer = ((struct layer_source *)self)->layer;
	struct reader *whole;

	offset = MIN(offset, entry->size);
	length = MIN(length, entry->size - offset);
	if (!length)
		return reader_of_memory("", 0);
	if (layer->spool)
		return reader_of_file(layer->spool->fd, entry->locator + offset, length);
	whole = stored_layer_read(layer->stored, entry->detail, err);
	return whole ? reader_of_range(whole, offset, length) : NULL;
}

static bool is_seekable(struct source *self, const struct entry *entry)
{
	(void)self;
	(void)entry;
	return false;
}

static bool is_streamed(const struct entry *entry)
{
	const struct layer *layer = layer_source_stored_in(entry);

	return layer && stored_layer_is_planned(layer->stored, entry->detail);
}

static void close_source(struct source *self)
{
	free(self);
}

static const struct source_ops ops = { NULL, open_content, close_source };

struct source *layer_source_open(struct layer *layer, const char *uri)
{
	struct layer_source *source = NEW(struct layer_source);

	source->source = (struct source){
		.ops = &ops, .uri = string_copy(uri), .local = true, .seekable = is_seekable, .is_streamed = is_streamed
	};
	/* Parallel reads of a compressed tar would each start it anew. */
	source->source.remote = layer->origin && layer->info.check.chunk && !store_reference(layer->origin)->layout;
	source->layer = layer;
	LIST_PUSH(&layer->sources, &source->source);
	return &source->source;
}

uint64_t layer_source_version(const struct layer *layer, size_t position)
{
	const uint64_t place[] = { hash64(&layer->info.blob.digest, DIGEST_SIZE), position };

	return hash64(place, sizeof(place));
}

static const struct layer *layer_of(const struct entry *entry)
{
	return entry->source && entry->source->ops == &ops ? ((struct layer_source *)entry->source)->layer : NULL;
}

bool layer_source_owns(const struct layer *layer, const struct entry *entry)
{
	return layer_of(entry) == layer;
}

const struct layer *layer_source_stored_in(const struct entry *entry)
{
	const struct layer *layer = layer_of(entry);

	return layer && !layer->spool && layer->stored ? layer : NULL;
}

void layer_source_plan(const struct entries *files)
{
	AUTO_FREE const char **paths = NULL;
	const struct layer *current = NULL;
	size_t count = 0;

	for (size_t i = 0; i < files->count; i++) {
		const struct layer *layer = files->items[i]->size ? layer_source_stored_in(files->items[i]) : NULL;

		if (!layer)
			continue;
		if (!paths)
			paths = memory_resize(NULL, files->count, sizeof(*paths));
		if (current && layer != current) {
			stored_layer_plan(current->stored, paths, count);
			count = 0;
		}
		current = layer;
		paths[count++] = files->items[i]->detail;
	}
	if (current)
		stored_layer_plan(current->stored, paths, count);
}

bool layer_source_is_consumed(const struct entry *entry)
{
	const struct layer *layer = layer_of(entry);

	return layer && entry->size && !layer->spool && !layer->stored;
}

void layer_source_move_to_store(struct layer *layer, struct scratch *scratch)
{
	if (!layer->sources.count)
		return;
	if (!layer->stored)
		layer->stored = stored_layer_open(layer->home, &layer->info);
	stored_layer_allow_scratch(layer->stored, scratch);
	for (size_t i = 0; i < layer->members.count; i++)
		if (layer_source_owns(layer, layer->members.items[i]))
			layer->members.items[i]->detail = layer->members.items[i]->path;
}
