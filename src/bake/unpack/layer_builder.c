#include "layer_builder.h"

#include <string.h>

#include "../conflicts.h"
#include "../cut.h"
#include "../layer_source.h"

#define WRITE_STEP (256 * KiB)

static uint64_t size_limit(const struct layer_builder *builder)
{
	const struct settings *settings = builder->context->settings;
	size_t before = builder->stack->layers.count - (builder->layer != NULL);

	return MIN(settings->options->layer_size ? builder->first_size : cut_stream_size(builder->first_size, before),
		   settings->max_layer_size);
}

bool layer_builder_fits(const struct layer_builder *builder, const struct entry *entry)
{
	return builder->layer && builder->weight + cut_weight(entry) <= size_limit(builder) &&
	       builder->cost + layer_member_cost(entry) + LAYER_BASE_COST <= builder->context->settings->max_layer_size;
}

static bool flush(struct layer_builder *builder, struct scratch_file *file, struct error *err)
{
	size_t size = builder->unwritten.size;

	builder->unwritten.size = 0;
	return !file || !size || scratch_file_append(file, builder->unwritten.data, size, err);
}

/* Small files are combined into large writes. With no file, as in a dry run, the bytes are only counted. */
static bool copy_content(struct layer_builder *builder, struct reader *content, struct scratch_file *file,
			 uint64_t *size, struct error *err)
{
	struct buffer *unwritten = &builder->unwritten;
	ssize_t got;

	if (!unwritten->data) {
		buffer_extend(unwritten, WRITE_STEP);
		unwritten->size = 0;
	}
	*size = 0;
	while ((got = reader_read(content, unwritten->data + unwritten->size, WRITE_STEP - unwritten->size, err)) > 0) {
		unwritten->size += (size_t)got;
		*size += (uint64_t)got;
		if (unwritten->size == WRITE_STEP && !flush(builder, file, err))
			return false;
		/* Towards a total, it is the archive's own bytes that count. */
		if (builder->context->settings->report && !builder->context->settings->report->total_bytes)
			REPORT_ADD(builder->context->settings->report, done_bytes, (uint64_t)got);
	}
	return got == 0;
}

static bool spool(struct layer_builder *builder, struct entry *entry, struct reader *content, const char *uri,
		  struct error *err)
{
	struct layer *layer = builder->layer;
	uint64_t expected = MAX(size_limit(builder), entry->size == SIZE_UNKNOWN ? 0 : entry->size), size;

	if (!layer->spool && !builder->context->settings->options->dry_run &&
	    !layer_jobs_open_spool(builder->context->jobs, layer, expected, err))
		return false;
	if (!copy_content(builder, content, layer->spool, &size, err))
		return false;
	if (!builder->source || strcmp(builder->source->uri, uri) != 0)
		builder->source = layer_source_open(layer, uri);
	entry->source = builder->source;
	entry->locator = layer->spool_size;
	entry->size = size;
	entry->sha256 = NULL;
	layer->spool_size += size;
	return true;
}

/* The size decides which layer a file joins, so one of unknown size is measured in a scratch file of its own first. */
static bool add_unmeasured(struct layer_builder *builder, struct entry *entry, struct reader *content, const char *uri,
			   struct error *err)
{
	AUTO(scratch_file) *file = NULL;
	AUTO(reader) *again = NULL;

	if (!flush(builder, builder->layer->spool, err))
		return false;
	file = scratch_file_open(builder->context->resources->layer_scratch, 0, err);
	if (!file || !copy_content(builder, content, file, &entry->size, err) || !flush(builder, file, err))
		return false;
	again = reader_of_file(file->fd, 0, entry->size);
	return layer_builder_add(builder, entry, again, uri, err);
}

bool layer_builder_add(struct layer_builder *builder, struct entry *entry, struct reader *content, const char *uri,
		       struct error *err)
{
	if (builder->layer && entry->size == SIZE_UNKNOWN && builder->weight < size_limit(builder))
		return add_unmeasured(builder, entry, content, uri, err);
	if (entry->size == SIZE_UNKNOWN || !layer_builder_fits(builder, entry)) {
		if (!layer_builder_close(builder, err))
			return false;
		builder->layer = stack_new_layer(builder->stack);
	}
	if (content && !spool(builder, entry, content, uri, err))
		return false;
	LIST_PUSH(&builder->layer->members, entry);
	builder->weight += cut_weight(entry);
	builder->cost += layer_member_cost(entry);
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

bool layer_builder_close(struct layer_builder *builder, struct error *err)
{
	struct layer *layer = TAKE(builder->layer);
	SCOPED(entries) sorted = { 0 };

	builder->weight = builder->cost = 0;
	builder->source = NULL;
	if (!layer)
		return true;
	if (!flush(builder, layer->spool, err))
		return false;
	drop_shadowed(&layer->members);
	for (size_t i = 0; i < layer->members.count; i++)
		LIST_PUSH(&sorted, layer->members.items[i]);
	entries_sort(&sorted);
	if (!conflicts_resolve(builder->context->settings->options, &sorted, NULL, err))
		return false;
	drop_shadowed(&layer->members);
	return layer_jobs_submit(builder->context->jobs, builder->stack, builder->stack->layers.count - 1, err);
}

void layer_builder_release(struct layer_builder *builder)
{
	buffer_release(&builder->unwritten);
}
