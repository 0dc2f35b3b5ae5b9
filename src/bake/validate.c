#include "validate.h"

#include <inttypes.h>
#include <string.h>

#include "cut.h"
#include "databake/base/cancel.h"
#include "databake/base/pool.h"
#include "databake/base/text.h"
#include "manifests.h"
#include "symlinks.h"

#define GB UINT64_C(1000000000)
/* The descriptors of more layers would not fit in a manifest. */
#define LAYER_LIMIT 5000
/* The size of a layer's descriptor when its first and last paths are percent-encoded throughout. */
#define MAX_DESCRIPTOR_SIZE (KiB + LAYER_BOUND_LIMIT * 6)

static bool check_shrink(const struct settings *settings, const struct image *previous, const char *key, uint64_t now,
			 const char *what, struct error *err)
{
	const char *text = previous ? manifest_annotation(previous->manifest.json, key) : NULL;
	uint64_t before = 0;

	if (!text || !text_to_u64(text, &before) || now >= before ||
	    (double)(before - now) * 100 <= settings->max_shrink * (double)before)
		return true;
	error_set(err, "the dataset shrank from %s to %s %s, by %.1f%%, and --max-shrink allows %g%%",
		  text_of_count(before).text, text_of_count(now).text, what,
		  (double)(before - now) * 100 / (double)before, settings->max_shrink);
	return error_hint(err, "check that the source is complete; if it is, build once with a higher --max-shrink");
}

bool validate_shrinkage(const struct new_image *image, const struct settings *settings, const struct targets *targets,
			const struct history *history, struct error *err)
{
	for (size_t i = 0; i < targets->count && settings->max_shrink >= 0; i++) {
		const struct target *target = &targets->items[i];

		for (size_t j = 0; j < target->tags.count; j++) {
			const char *tag;
			const struct image *previous =
				history_last_version(history, target->store, target->tags.items[j], &tag);

			if (!check_shrink(settings, previous, ANNOTATION_FILES, image->files, "files", err) ||
			    !check_shrink(settings, previous, ANNOTATION_BYTES, image->bytes, "bytes", err))
				return error_wrap(err, "tag %s", tag);
		}
	}
	return true;
}

bool validate_tree(struct new_image *image, const struct settings *settings, const struct targets *targets,
		   const struct history *history, struct error *err)
{
	const struct entries *visible = &image->stack.visible;

	if (!symlinks_check(visible, settings->is_assembling, settings->report, err))
		return false;
	for (size_t i = 0; i < visible->count; i++) {
		image->files += visible->items[i]->type == ENTRY_FILE;
		image->bytes += visible->items[i]->size;
	}
	return validate_shrinkage(image, settings, targets, history, err);
}

/* The limits of images do not apply to --file. */
static bool is_file_only(const struct settings *settings)
{
	return settings->options->file && !settings->has_targets;
}

static bool check_file_size(const struct settings *settings, const struct entry *file, struct error *err)
{
	bool over_ours = file->size > LAYER_FILE_LIMIT;

	if (!over_ours &&
	    (!settings->limits.blob_size || layer_member_cost(file) + LAYER_BASE_COST <= settings->limits.blob_size))
		return true;
	error_set(err, "%s is %s, and %s takes at most %s in one layer", file->path, text_of_size(file->size).text,
		  over_ours ? "the image format" : settings->limits.name,
		  text_of_size(over_ours ? LAYER_FILE_LIMIT : settings->limits.blob_size).text);
	return error_hint(err, "split the file, or leave it out with --exclude%s",
			  over_ours ? "" : ", or push to a registry that takes larger layers");
}

bool validate_layers(struct layer *const *layers, size_t count, size_t total, const struct settings *settings,
		     struct error *err)
{
	unsigned limit = settings->limits.layers ? MIN(settings->limits.layers, LAYER_LIMIT) : LAYER_LIMIT;

	if (is_file_only(settings))
		return true;
	if (total > limit) {
		error_set(err, "the image needs at least %zu layers, and %s takes %u", total,
			  limit < LAYER_LIMIT ? settings->limits.name : "a manifest", limit);
		return error_hint(err,
				  "raise --layer-size and --max-layer-size, or bake the dataset as several images");
	}
	/* Only a layer of one file can exceed the maximum size. */
	for (size_t i = 0; i < count; i++)
		if (layers[i]->members.count == 1 && !check_file_size(settings, layers[i]->members.items[0], err))
			return false;
	return true;
}

struct planning {
	const struct settings *settings;
	struct stack *stack;
};

static bool plan_ahead(void *context, size_t index, struct error *err)
{
	const struct planning *planning = context;
	struct layer *layer = planning->stack->layers.items[index];

	if (layer->origin)
		return true;
	if (layer->members.count == 1 && !check_file_size(planning->settings, layer->members.items[0], err))
		return false;
	layer_writer_close(layer_plan(layer, &planning->settings->format));
	return cancel_check(err);
}

bool validate_manifest_size(struct new_image *image, const struct settings *settings, struct error *err)
{
	const struct strings *annotations = &settings->options->annotations;
	size_t count = image->stack.layers.count;
	uint64_t max = (count + 1) * MAX_DESCRIPTOR_SIZE;

	for (size_t i = 0; i < annotations->count; i++)
		max += (strlen(annotations->items[i]) + 1) * sizeof("\\u0000");
	/* Few images come near the limit, so few are laid out twice. validate_layers() refuses too many layers. */
	if (max <= MANIFEST_SIZE_LIMIT || count > LAYER_LIMIT || !settings->format.name)
		return true;
	return pool_each(settings->jobs, count, plan_ahead, &(struct planning){ settings, &image->stack }, err) &&
	       manifests_measure(image, settings, &max, err);
}

static size_t count_layers_within(const struct new_image *image, const struct settings *settings, uint64_t max_size)
{
	SCOPED(cuts) cuts = { 0 };

	cut_sorted(&image->stack.visible, &(struct cut_rule){ 0, max_size - settings->format.slack, LAYER_BUDGET },
		   &cuts);
	return cuts.count;
}

/*
 * Finds a --max-layer-size that gives few enough layers, or returns one above `max`. Each size is tried with a real
 * cut, since large files fill layers badly.
 */
static uint64_t find_max_layer_size(const struct new_image *image, const struct settings *settings, uint64_t max)
{
	/* Layers of small files are filled to about 15/16, and headers and padding count too. */
	uint64_t size = ROUND_UP((image->bytes + image->files * KiB) / LAYER_BUDGET / 4 * 5 + 1, GB);

	while (size <= max && count_layers_within(image, settings, size) > LAYER_BUDGET)
		size = ROUND_UP(size + size / 8, GB);
	return size;
}

static void advise_larger_layers(const struct new_image *image, const struct settings *settings, struct buffer *out)
{
	uint64_t max = settings->limits.blob_size ? settings->limits.blob_size : LAYER_FILE_LIMIT;
	bool can_tell = !settings->options->layer_size && !image->may_overlap && !settings->is_assembling;
	uint64_t wanted = can_tell ? find_max_layer_size(image, settings, max) : 0;

	if (wanted <= GB)
		buffer_add_string(out, "larger layers (--layer-size, --max-layer-size) give fewer");
	else if (wanted > max)
		buffer_format(out, "%s takes no layers that are large enough for %d",
			      settings->limits.blob_size ? settings->limits.name : "the image format", LAYER_BUDGET);
	else
		buffer_format(out,
			      "--max-layer-size %" PRIu64 "G should give at most %d, if the registry takes such layers",
			      wanted / GB, LAYER_BUDGET);
}

void validate_layer_count(const struct new_image *image, const struct settings *settings)
{
	size_t count = image->stack.layers.count;
	SCOPED(buffer) advice = { 0 };

	if (count <= LAYER_BUDGET || is_file_only(settings))
		return;
	advise_larger_layers(image, settings, &advice);
	if (count <= OVERLAYFS_LAYER_LIMIT)
		report_warning(settings->report,
			       "the image has %zu layers. containerd mounts up to 500, but Docker and CRI-O stop at "
			       "about 125; %s",
			       count, advice.data);
	else
		report_warning(settings->report,
			       "the image has %zu layers. No runtime mounts more than 500, though %s; %s", count,
			       settings->format.filesystem_type ? "`databake mount --lazy` does"
								: "databake's own commands read it",
			       advice.data);
}
