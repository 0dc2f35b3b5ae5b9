/* What can be said only of the whole image. */
#include <inttypes.h>

#include "cut.h"
#include "databake/base/text.h"
#include "reuse/history.h"
#include "symlinks.h"

#define GB UINT64_C(1000000000)

static bool check_shrink(const struct bake *bake, const struct image *previous, const char *key, uint64_t now,
			 const char *what, struct error *err)
{
	const char *text = previous ? manifest_annotation(previous->manifest.json, key) : NULL;
	uint64_t before = 0;

	if (!text || !text_to_u64(text, &before) || now >= before ||
	    (double)(before - now) * 100 <= bake->max_shrink * (double)before)
		return true;
	error_set(err, "the dataset shrank from %s to %s %s, by %.1f%%, and --max-shrink allows %g%%",
		  text_of_count(before).text, text_of_count(now).text, what,
		  (double)(before - now) * 100 / (double)before, bake->max_shrink);
	return error_hint(err, "check that the source is complete; if it is, build once with a higher --max-shrink");
}

bool validate_shrinkage(const struct bake *bake, struct error *err)
{
	for (size_t i = 0; i < bake->targets.count && bake->max_shrink >= 0; i++) {
		const struct target *target = &bake->targets.items[i];

		for (size_t j = 0; j < target->tags.count; j++) {
			const struct image *previous =
				history_previous_image(bake->history, target->store, target->tags.items[j]);

			if (!check_shrink(bake, previous, ANNOTATION_FILES, bake->files, "files", err) ||
			    !check_shrink(bake, previous, ANNOTATION_BYTES, bake->bytes, "bytes", err))
				return error_wrap(err, "tag %s", target->tags.items[j]);
		}
	}
	return true;
}

bool validate_tree(struct bake *bake, struct error *err)
{
	const struct entries *visible = &bake->image.visible;

	if (!symlinks_check(visible, bake->assembled_id != NULL, bake->report, err))
		return false;
	for (size_t i = 0; i < visible->count; i++) {
		bake->files += visible->items[i]->type == ENTRY_FILE;
		bake->bytes += visible->items[i]->size;
	}
	return validate_shrinkage(bake, err);
}

static size_t count_layers_within(const struct bake *bake, uint64_t max_size)
{
	SCOPED(cuts) cuts = { 0 };

	cut_sorted(&bake->image.visible, &(struct cut_rule){ 0, max_size - bake->format.slack, LAYER_BUDGET }, &cuts);
	return cuts.count;
}

/* A --max-layer-size that gives few enough layers, or one above `max`. It is tried, as large files fill layers badly.
 */
static uint64_t find_max_layer_size(const struct bake *bake, uint64_t max)
{
	/* Layers of small files are filled to about 15/16, and headers and padding count too. */
	uint64_t size = ROUND_UP((bake->bytes + bake->files * KiB) / LAYER_BUDGET / 4 * 5 + 1, GB);

	while (size <= max && count_layers_within(bake, size) > LAYER_BUDGET)
		size = ROUND_UP(size + size / 8, GB);
	return size;
}

static void advise_larger_layers(const struct bake *bake, struct buffer *out)
{
	uint64_t max = bake->limits.blob_size ? bake->limits.blob_size : LAYER_FILE_LIMIT;
	bool can_tell = !bake->options->layer_size && !bake->may_overlap && !bake->assembled_id;
	uint64_t wanted = can_tell ? find_max_layer_size(bake, max) : 0;

	if (wanted <= GB)
		buffer_add_string(out, "larger layers (--layer-size, --max-layer-size) give fewer");
	else if (wanted > max)
		buffer_format(out, "%s takes no layers that are large enough for %d",
			      bake->limits.blob_size ? bake->limits.name : "the image format", LAYER_BUDGET);
	else
		buffer_format(out,
			      "--max-layer-size %" PRIu64 "G should give at most %d, if the registry takes such layers",
			      wanted / GB, LAYER_BUDGET);
}

void validate_layer_count(const struct bake *bake)
{
	size_t count = bake->image.layers.count;
	SCOPED(buffer) advice = { 0 };

	if (count <= LAYER_BUDGET || (!bake->targets.count && bake->options->file))
		return;
	advise_larger_layers(bake, &advice);
	if (count <= OVERLAYFS_LAYER_LIMIT)
		report_warning(bake->report,
			       "the image has %zu layers. containerd mounts up to 500, but Docker and CRI-O stop at "
			       "about 125; %s",
			       count, advice.data);
	else
		report_warning(bake->report, "the image has %zu layers. No runtime mounts more than 500, though %s; %s",
			       count,
			       bake->format.filesystem_type ? "`databake mount --lazy` does"
							    : "databake's own commands read it",
			       advice.data);
}
