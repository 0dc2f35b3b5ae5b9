/* What a build would make. */
#include "databake/base/text.h"
#include "manifests.h"
#include "times.h"

#define PATH_SAMPLE 1000
/* More than many nodes have as a disk, and an hour of a gigabit link. */
#define LARGE_DATASET 500000000000ULL

static json_t *printable(const char *path, const char *suffix)
{
	SCOPED(buffer) text = { 0 };

	text_add_printable(&text, path);
	buffer_add_string(&text, suffix);
	return json_string(text.data);
}

static json_t *sample_paths(const struct bake *bake)
{
	const struct entries *visible = &bake->image.visible;
	json_t *paths = json_array();

	for (size_t i = 0; i < visible->count; i++) {
		const char *suffix = visible->items[i]->type == ENTRY_FOLDER ? "/" : "";

		if (i < PATH_SAMPLE)
			json_array_append_new(paths, printable(visible->items[i]->path, suffix));
		report_detail(bake->report, "/%s%s", visible->items[i]->path, suffix);
	}
	return paths;
}

static void advise_on_size(const struct bake *bake)
{
	size_t layers = bake->image.layers.count;

	if (bake->bytes < LARGE_DATASET || bake->shard || !bake->format.name)
		return;
	if (layers > 1 && bake->streams.count != 1 && !bake->options->file)
		report_notice(bake->report,
			      "several machines can share this build: see --shard I/N and `databake assemble`");
	report_notice(bake->report, "a node that pulls this image needs room for all %s of files; %s",
		      text_of_size(bake->bytes).text,
		      bake->format.filesystem_type
			      ? "`databake mount --lazy` reads it through a cache of any size"
			      : "`databake mount --lazy` would avoid that, but not with --format tar");
}

json_t *dry_run_result(const struct bake *bake, struct error *err)
{
	uint64_t largest = 0, total = 0, manifest_size;
	json_t *plan;

	if (!manifests_measure(bake, &manifest_size, err))
		return NULL;
	advise_on_size(bake);
	plan = json_array();
	for (size_t i = 0; i < bake->image.layers.count; i++) {
		const struct layer *layer = bake->image.layers.items[i];
		const struct layer_info *info = &layer->info;
		uint64_t blobs =
			format_is_spooled(&bake->format) && !layer->origin ? 1 + bake->format.has_tar_layer : 0;
		bool has_tar = bake->format.is_default || bake->format.tar_type;
		uint64_t scratch =
			layer->spool_size + blobs * info->blob.size + (has_tar ? times_spool_size(&layer->members) : 0);

		largest = MAX(largest, scratch);
		total += scratch;
		json_array_append_new(plan, json_pack("{s:I, s:I, s:I, s:o, s:o}", "size", (json_int_t)info->blob.size,
						      "files", (json_int_t)info->files, "bytes",
						      (json_int_t)info->bytes, "first", printable(info->first, ""),
						      "last", printable(info->last, "")));
	}
	return json_pack("{s:b, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:o, s:o}", "dry_run", true, "files",
			 (json_int_t)bake->files, "bytes", (json_int_t)bake->bytes, "layers",
			 (json_int_t)bake->image.layers.count, "manifest_bytes", (json_int_t)manifest_size,
			 "scratch_bytes", (json_int_t)MIN(total, largest * bake->jobs), "least_scratch_bytes",
			 (json_int_t)largest, "path_count", (json_int_t)bake->image.visible.count, "paths",
			 sample_paths(bake), "plan", plan);
}
