#include "layer_builder.h"

#include <string.h>

#include "../cut.h"

#define WRITE_STEP (256 * KiB)

static uint64_t size_limit(const struct filling *filling)
{
	const struct bake *bake = filling->bake;
	size_t before = filling->stack->layers.count - (filling->layer != NULL);

	return MIN(bake->options->layer_size ? filling->first_size : cut_stream_size(filling->first_size, before),
		   bake->max_layer_size);
}

bool filling_fits(const struct filling *filling, const struct entry *entry)
{
	return filling->layer && filling->weight + cut_weight(entry) <= size_limit(filling) &&
	       filling->cost + layer_member_cost(entry) + LAYER_BASE_COST <= filling->bake->max_layer_size;
}

static bool flush(struct filling *filling, struct scratch_file *file, struct error *err)
{
	size_t size = filling->unwritten.size;

	filling->unwritten.size = 0;
	return !file || !size || scratch_file_append(file, filling->unwritten.data, size, err);
}

/* Small files are gathered into large writes. With no file, as in a dry run, the bytes are only counted. */
static bool copy_content(struct filling *filling, struct reader *content, struct scratch_file *file, uint64_t *size,
			 struct error *err)
{
	struct buffer *unwritten = &filling->unwritten;
	ssize_t got;

	if (!unwritten->data) {
		buffer_extend(unwritten, WRITE_STEP);
		unwritten->size = 0;
	}
	*size = 0;
	while ((got = reader_read(content, unwritten->data + unwritten->size, WRITE_STEP - unwritten->size, err)) > 0) {
		unwritten->size += (size_t)got;
		*size += (uint64_t)got;
		if (unwritten->size == WRITE_STEP && !flush(filling, file, err))
			return false;
		REPORT_ADD(filling->bake->report, done_bytes, (uint64_t)got);
	}
	return got == 0;
}

static bool spool(struct filling *filling, struct entry *entry, struct reader *content, const char *uri,
		  struct error *err)
{
	struct layer *layer = filling->layer;
	uint64_t expected = MAX(size_limit(filling), entry->size == SIZE_UNKNOWN ? 0 : entry->size), size;

	if (!layer->spool && !filling->bake->options->dry_run && !layer_open_spool(filling->bake, layer, expected, err))
		return false;
	if (!copy_content(filling, content, layer->spool, &size, err))
		return false;
	if (!filling->source || strcmp(filling->source->uri, uri) != 0)
		filling->source = layer_source_open(layer, uri);
	entry->source = filling->source;
	entry->locator = layer->spool_size;
	entry->size = size;
	entry->sha256 = NULL;
	layer->spool_size += size;
	return true;
}

/* The size decides which layer a file joins, so one of unknown size is measured in a scratch file of its own first. */
static bool add_unmeasured(struct filling *filling, struct entry *entry, struct reader *content, const char *uri,
			   struct error *err)
{
	AUTO(scratch_file) *file = NULL;
	AUTO(reader) *again = NULL;

	if (!flush(filling, filling->layer->spool, err))
		return false;
	file = scratch_file_open(filling->bake->layer_scratch, 0, err);
	if (!file || !copy_content(filling, content, file, &entry->size, err) || !flush(filling, file, err))
		return false;
	again = reader_of_file(file->fd, 0, entry->size);
	return filling_add(filling, entry, again, uri, err);
}

bool filling_add(struct filling *filling, struct entry *entry, struct reader *content, const char *uri,
		 struct error *err)
{
	if (filling->layer && entry->size == SIZE_UNKNOWN && filling->weight < size_limit(filling))
		return add_unmeasured(filling, entry, content, uri, err);
	if (entry->size == SIZE_UNKNOWN || !filling_fits(filling, entry)) {
		if (!filling_close(filling, err))
			return false;
		filling->layer = stack_new_layer(filling->stack);
	}
	if (content && !spool(filling, entry, content, uri, err))
		return false;
	LIST_PUSH(&filling->layer->members, entry);
	filling->weight += cut_weight(entry);
	filling->cost += layer_member_cost(entry);
	return true;
}

static void drop_shadowed(struct entries *members)
{
	size_t kept = 0;

	for (size_t i = 0; i < members->count; i++) {
		if (members->items[i]->shadowed)
			members->items[i]->source = NULL;
		else
			members->items[kept++] = members->items[i];
	}
	members->count = kept;
}

bool filling_close(struct filling *filling, struct error *err)
{
	struct layer *layer = TAKE(filling->layer);
	SCOPED(entries) sorted = { 0 };

	filling->weight = filling->cost = 0;
	filling->source = NULL;
	if (!layer)
		return true;
	if (!flush(filling, layer->spool, err))
		return false;
	drop_shadowed(&layer->members);
	for (size_t i = 0; i < layer->members.count; i++)
		LIST_PUSH(&sorted, layer->members.items[i]);
	entries_sort(&sorted);
	if (!conflicts_settle(filling->bake, &sorted, NULL, err))
		return false;
	drop_shadowed(&layer->members);
	return stack_submit(filling->bake, filling->stack, filling->stack->layers.count - 1, err);
}

void filling_release(struct filling *filling)
{
	buffer_release(&filling->unwritten);
}
