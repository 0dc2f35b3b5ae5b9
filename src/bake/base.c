#include "base.h"

#include <string.h>

#include "conflicts.h"
#include "databake/oci/provenance.h"
#include "databake/tree/path.h"
#include "layer_source.h"
#include "reuse/record.h"
#include "reuse/recorded_layer.h"

bool base_open(struct input *input, const char *name, const struct store_options *store_options, struct error *err)
{
	SCOPED(reference) reference = { 0 };
	const char *tag;

	if (!reference_parse(&reference, name, err))
		return false;
	tag = reference.tag || reference.pinned ? reference.tag : DEFAULT_TAG;
	AUTO_FREE char *spelling = reference_format(&reference, tag, reference.pinned ? &reference.digest : NULL);

	input->base_uri = string_format("image:%s", spelling);
	if (reference.layout) {
		AUTO_FREE char *written = reference.layout;

		reference.layout = source_local_path(input->options, written);
	}
	input->base_store = store_open(&reference, store_options, err);
	if (input->base_store)
		input->base = image_open(input->base_store,
					 reference.pinned ? digest_format(&reference.digest).text : tag, err);
	if (!input->base)
		return error_wrap(err, "source %s", input->base_uri);
	for (size_t i = 0; i < input->base->layer_count; i++) {
		if (!input->base->layers[i].ours) {
			error_set(err, "source %s has layers that databake did not write", input->base_uri);
			return error_hint(err, "build from the directory that `databake pull --extract` makes of it");
		}
	}
	return true;
}

static bool reshapes(const struct source_options *options)
{
	return options->into || options->include.count || options->exclude.count || options->strip_components ||
	       options->path_map || options->extract || options->sample;
}

/* The layers live on as the sources of their files. */
static bool list_files(const struct settings *settings, struct input *input, struct stack *stack, struct error *err)
{
	struct entries *visible = &stack->visible;

	stack_collect(stack, 0, visible);
	if (!conflicts_resolve(settings->options, visible, NULL, err))
		return false;
	conflicts_drop_implied_dirs(visible);
	for (size_t i = 0; i < visible->count; i++)
		if (!listing_add(input->listing, visible->items[i], err))
			return false;
	return true;
}

static bool has_times(const struct image *base)
{
	for (size_t i = 0; i < base->layer_count; i++)
		if (!base->layers[i].has_times)
			return false;
	return true;
}

static const char *why_not_reused(const struct input *input)
{
	return has_times(input->base) ? "they are of another format, or no build record says which format theirs is"
				      : "their files have no times yet";
}

static bool is_default_layer(const struct layer_info *layer)
{
	return layer->check.chunk && !*layer->compression;
}

/*
 * Whether a build record describes the base's layers. The digest that pins the base does not cover its record, and the
 * record may have been copied without the sibling's layers.
 */
static bool record_fits(const json_t *recorded, struct image *base)
{
	struct image *ranged = NULL;
	struct error ignored;

	if (json_array_size(recorded) != base->layer_count || !image_by_ranges(base, &ranged, &ignored))
		return false;
	for (size_t i = 0; i < base->layer_count; i++) {
		const struct layer_info *main = &(ranged ? ranged : base)->layers[i];
		struct recorded_layer layer;

		if (!recorded_layer_from_json(&layer, base->store, json_array_get(recorded, i)) ||
		    !digest_equal(&layer.info.blob.digest, &main->blob.digest) ||
		    !digest_equal(&layer.info.check.root, &main->check.root) ||
		    !digest_equal(layer.tar_layer.size ? &layer.tar_layer.digest : &main->blob.digest,
				  &base->layers[i].blob.digest))
			return false;
	}
	return true;
}

/* The descriptors of the base's layers if they are of this build's format, as a new reference; else NULL. */
static json_t *reusable_layers(const struct format *format, struct image *base)
{
	AUTO_JSON json_t *statement = NULL;
	bool all_default = format->is_default;
	struct error ignored;

	for (size_t i = 0; i < base->layer_count; i++)
		all_default &= is_default_layer(&base->layers[i]);
	if (all_default || format->is_default)
		return all_default ? json_incref(json_object_get(base->manifest.json, "layers")) : NULL;
	/* Only the record says which codec made them, and pairs each filesystem with its tar. */
	statement = provenance_get(base->store, &base->root.descriptor.digest, &ignored);
	if (!record_variant(statement) || strcmp(record_variant(statement), format->variant) != 0 ||
	    !record_fits(record_layers(statement), base))
		return NULL;
	return json_deep_copy(record_layers(statement));
}

bool base_list(struct input *input, uint16_t rank, const struct settings *settings, struct stack *image,
	       struct scratch *scratch, struct error *err)
{
	struct image *base = input->base;
	const struct entry like = { .rank = rank };
	AUTO_JSON json_t *reusable = has_times(base) ? reusable_layers(&settings->format, base) : NULL;
	bool keeps_all = reusable && !reshapes(input->options);
	struct stack *stack = keeps_all ? image : &input->base_stack;
	size_t first = stack->layers.count;

	input->base_revision = digest_format(&base->root.descriptor.digest);
	input->pin = (struct source_pin){ input->base_uri, input->base_revision.text };
	for (size_t i = 0; i < base->layer_count; i++) {
		struct recorded_layer layer = { base->store, base->layers[i] };

		if (reusable && !recorded_layer_from_json(&layer, base->store, json_array_get(reusable, i)))
			return error_of_kind(err, ERROR_DAMAGED, "source %s: its build record is malformed",
					     input->base_uri);
		/* The base's fingerprints describe another build's sources, so they stay out of our record. */
		layer.has_fingerprint = false;
		layer.group.count = 0;
		/* A layer with no members holds the path index, which is made anew. */
		if (!*layer.info.last)
			continue;
		if (!stack_add_stored(stack, &layer, &like, input->base_uri, scratch, !keeps_all, err))
			return error_wrap(err, "source %s", input->base_uri);
		stack->layers.items[stack->layers.count - 1]->base_position = i;
	}
	stack_shadow(stack, first);
	if (keeps_all) {
		listing_skip_finish(input->listing);
		return true;
	}
	input->has_own_format = reusable != NULL;
	if (settings->has_targets && !reusable)
		report_notice(settings->report, "the layers of %s are not reused: %s", input->base_uri,
			      why_not_reused(input));
	return list_files(settings, input, stack, err);
}

/* A member that an upper layer hides counts too: if its path is dropped, its bytes must not stay. */
static bool is_untouched(const struct layer *layer, const struct entries *unmoved)
{
	for (size_t i = 0; i < layer->members.count; i++) {
		const char *path = layer->members.items[i]->path;
		size_t at = entries_search(unmoved, path);

		if (at >= unmoved->count ||
		    (strcmp(unmoved->items[at]->path, path) != 0 && !path_is_beneath(unmoved->items[at]->path, path)))
			return false;
	}
	return true;
}

void base_keep_untouched(struct input *input, struct stack *image, struct report *report)
{
	struct entries *placed = &listing_placed(input->listing)->entries;
	struct stack *stack = &input->base_stack;
	size_t total = stack->layers.count, left = 0;
	SCOPED(entries) unmoved = { 0 };

	if (!input->has_own_format)
		return;
	AUTO_FREE bool *is_kept = memory_zeroed(input->base->layer_count, sizeof(*is_kept));

	for (size_t i = 0; i < placed->count; i++)
		if (strcmp(placed->items[i]->path, placed->items[i]->origin) == 0)
			LIST_PUSH(&unmoved, placed->items[i]);
	stack->layers.count = 0;
	for (size_t i = 0; i < total; i++) {
		struct layer *layer = stack->layers.items[i];

		is_kept[layer->base_position] = is_untouched(layer, &unmoved);
		if (is_kept[layer->base_position]) {
			stored_layer_forget(layer->stored);
			LIST_PUSH(&image->layers, layer);
		} else {
			stack->layers.items[stack->layers.count++] = layer;
		}
	}
	for (size_t i = 0; i < placed->count; i++)
		if (!is_kept[layer_source_stored_in(placed->items[i])->base_position])
			placed->items[left++] = placed->items[i];
	placed->count = left;
	arena_merge(&image->arena, &stack->arena);
	report_detail(report, "kept %zu of the %zu layers of %s", total - stack->layers.count, total, input->base_uri);
}

struct stored_file {
	struct entry *entry;
	uint64_t layer, position;
	size_t index; /* in path order */
};

static int by_storage(const void *left, const void *right)
{
	const struct stored_file *a = left, *b = right;

	if (a->layer != b->layer)
		return a->layer < b->layer ? -1 : 1;
	if (a->position != b->position)
		return a->position < b->position ? -1 : 1;
	return (a->index > b->index) - (a->index < b->index);
}

bool base_order_as_stored(const struct inputs *inputs, struct entries *sorted, bool *reordered, struct error *err)
{
	struct stored_file place = { 0 };
	bool has_base = false, jumps = false;

	for (size_t i = 0; i < inputs->count; i++)
		has_base |= inputs->items[i].base_stack.layers.count > 0;
	if (!has_base)
		return true;
	AUTO_FREE struct stored_file *files = memory_zeroed(sorted->count, sizeof(*files));

	for (size_t i = 0; i < sorted->count; i++) {
		struct entry *entry = sorted->items[i];
		const struct layer *layer = layer_source_stored_in(entry);
		struct stored_file before = place;

		/* What has no content stays beside its neighbour. */
		place.entry = entry;
		place.index = i;
		if (layer && entry->size) {
			place.layer = (uint64_t)entry->rank << 32 | layer->base_position;
			if (!stored_layer_position(layer->stored, entry->detail, &place.position, err))
				return false;
			jumps |= by_storage(&before, &place) > 0;
		}
		files[i] = layer ? place : (struct stored_file){ entry, UINT64_MAX, 0, i };
	}
	if (!jumps)
		return true;
	qsort(files, sorted->count, sizeof(*files), by_storage);
	for (size_t i = 0; i < sorted->count; i++)
		sorted->items[i] = files[i].entry;
	*reordered = true;
	return true;
}
