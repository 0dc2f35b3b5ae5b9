#include "dry_run.h"

#include "databake/base/text.h"
#include "manifests.h"
#include "times.h"

#define PATH_SAMPLE 1000
/* This is more than the disk of many nodes, and takes an hour over a gigabit link. */
#define LARGE_DATASET 500000000000ULL

static json_t *printable(const char *path, const char *suffix)
{
	SCOPED(buffer) text = { 0 };

	text_add_printable(&text, path);
	buffer_add_string(&text, suffix);
	return json_string(text.data);
}

static json_t *sample_paths(const struct new_image *image, const struct settings *settings)
{
	const struct entries *visible = &image->stack.visible;
	json_t *paths = json_array();

	for (size_t i = 0; i < visible->count; i++) {
		const char *suffix = visible->items[i]->type == ENTRY_DIR ? "/" : "";

		if (i < PATH_SAMPLE)
			json_array_append_new(paths, printable(visible->items[i]->path, suffix));
		report_detail(settings->report, "/%s%s", visible->items[i]->path, suffix);
	}
	return paths;
}

static void advise_on_size(const struct new_image *image, const struct settings *settings, size_t stream_count)
{
	size_t layers = image->stack.layers.count;

	if (image->bytes < LARGE_DATASET || settings->shard_count || !settings->format.name)
		return;
	if (layers > 1 && stream_count != 1 && !settings->options->file)
		report_notice(settings->report,
			      "several machines can share this build: see --shard I/N and `databake assemble`");
	report_notice(settings->report, "a node that pulls this image needs space for all %s of files; %s",
		      text_of_size(image->bytes).text,
		      settings->format.filesystem_type
			      ? "`databake mount --lazy` reads it through a cache of any size"
			      : "`databake mount --lazy` would avoid that, but not with --format tar");
}

json_t *dry_run_result(const struct new_image *image, const struct settings *settings, size_t stream_count,
		       struct error *err)
{
	uint64_t largest = 0, total = 0, manifest_size;
	json_t *plan;

	if (!manifests_measure(image, settings, &manifest_size, err))
		return NULL;
	advise_on_size(image, settings, stream_count);
	plan = json_array();
	for (size_t i = 0; i < image->stack.layers.count; i++) {
		const struct layer *layer = image->stack.layers.items[i];
		const struct layer_info *info = &layer->info;
		uint64_t blobs =
			format_is_spooled(&settings->format) && !layer->origin ? 1 + settings->format.has_tar_layer : 0;
		bool has_tar = settings->format.is_default || settings->format.tar_type;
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
			 (json_int_t)image->files, "bytes", (json_int_t)image->bytes, "layers",
			 (json_int_t)image->stack.layers.count, "manifest_bytes", (json_int_t)manifest_size,
			 "scratch_bytes", (json_int_t)MIN(total, largest * settings->jobs), "least_scratch_bytes",
			 (json_int_t)largest, "path_count", (json_int_t)image->stack.visible.count, "paths",
			 sample_paths(image, settings), "plan", plan);
}
