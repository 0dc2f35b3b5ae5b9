/*
 * The steps of a build, which run() takes in this order:
 *
 * 1. Open the sources and the targets, and load the build history.
 * 2. List the sources, and set aside the streams, such as archives, whose members cannot be listed ahead.
 * 3. Resolve the conflicts among the listed files, and cut them into layers.
 * 4. Submit those layers to the layer jobs, unpack the streams into further layers, and validate the whole tree.
 * 5. Wait until the jobs have reused or stored every layer.
 * 6. Publish: write the manifests and the build record, and move the tags.
 *
 * A shard does steps 4 and 5 for its share alone, and leaves step 6 to shard/assemble.c.
 */
#include "base.h"
#include "card.h"
#include "conflicts.h"
#include "databake/base/cancel.h"
#include "databake/base/json_name.h"
#include "databake/base/text.h"
#include "dry_run.h"
#include "late_layers.h"
#include "list_sources.h"
#include "reuse/record.h"
#include "shard/shard.h"
#include "unpack/groups.h"
#include "validate.h"

/* The part of LAYER_BUDGET that listed files get when streams need the rest, and the minimum that base images leave. */
#define SHARED_BUDGET 40
#define MIN_BUDGET 8
/* How often a build is tried, when a registry's garbage collector removes layers before a tag names them. */
#define BUILD_TRIES 3

static bool open_sources_and_outputs(struct bake *bake, struct error *err)
{
	struct settings *settings = &bake->settings;
	struct targets *targets = &bake->targets;

	if (!bake_open(bake, err) ||
	    !inputs_open(&bake->inputs, settings->options, &bake->context, &bake->store_options, err) ||
	    !inherited_collect(&bake->inherited, settings->options, &bake->inputs, err))
		return false;
	settings->options = &bake->inherited.options;
	if (!resources_start(&bake->resources, settings, bake->store_options.scratch, err) ||
	    !targets_open(targets, settings, &bake->store_options, err))
		return false;
	settings->max_layer_size -= MIN(settings->format.slack, settings->max_layer_size / 2);
	bake->context.occupied_paths = &settings->environment->occupied_paths;
	for (size_t i = 0; i < targets->count; i++)
		if (targets->items[i].reference.layout)
			strings_add(&bake->context.own_paths, targets->items[i].reference.layout);
	if (settings->stores_layers && (!targets_check_siblings(targets, &settings->format, NULL, err) ||
					(settings->shard_count && !shard_check_tag(settings, targets, err))))
		return false;
	if (settings->writes_file &&
	    !(bake->file = file_output_open(settings, &bake->resources, &bake->context.own_paths, err)))
		return false;
	return reuse_open(&bake->reuse, settings, targets, &bake->store_options, err);
}

static bool list(struct bake *bake, struct error *err)
{
	return list_sources(&bake->inputs, &bake->settings, &bake->image.stack, bake->resources.store_scratch, err) &&
	       streams_choose(&bake->streams, &bake->inputs, &bake->context, bake->resources.prefetch, err) &&
	       list_sources_finish_listed(&bake->inputs, &bake->streams, bake->settings.report, err) &&
	       history_add_recent(bake->reuse.history, &bake->targets, &bake->inputs, err);
}

static bool cut_listed(struct bake *bake, struct error *err)
{
	struct new_image *image = &bake->image;
	size_t base_layers = image->stack.layers.count, budget = bake->streams.count ? SHARED_BUDGET : LAYER_BUDGET;
	SCOPED(tree) listed = { 0 };

	image->may_overlap = bake->streams.count || base_layers;
	for (size_t i = 0; i < bake->inputs.count; i++)
		tree_merge(&listed, listing_placed(bake->inputs.items[i].listing));
	arena_merge(&image->stack.arena, &listed.arena);
	conflicts_sort_listed(&listed.entries);
	if (!conflicts_resolve(bake->settings.options, &listed.entries, NULL, err))
		return false;
	conflicts_drop_implied_dirs(&listed.entries);
	for (size_t i = 0; i < listed.entries.count; i++) {
		image->listed_files += listed.entries.items[i]->type == ENTRY_FILE;
		image->listed_bytes += listed.entries.items[i]->size;
	}
	if (bake->settings.stores_layers && !bake->settings.options->dry_run)
		inherited_add_card(&bake->inherited, card_read(&listed.entries, bake->settings.report));
	if (!base_order_as_stored(&bake->inputs, &listed.entries, &image->may_overlap, err))
		return false;
	budget -= MIN(base_layers, budget - MIN_BUDGET);
	image->listed_layer_size = stack_cut(&image->stack, &bake->settings, &listed.entries, (unsigned)budget);
	bake_report_baking(bake, image->listed_bytes);
	if (!image->may_overlap) {
		image->stack.visible = listed.entries;
		listed.entries = (struct entries){ 0 };
	}
	return true;
}

/* The checks that can be made once the listed files are cut, and before any layer is made. */
static bool check_before_submitting(struct bake *bake, struct error *err)
{
	const struct settings *settings = &bake->settings;
	const struct image_totals totals = { bake->image.listed_files, bake->image.listed_bytes };
	bool totals_are_final = settings->stores_layers && !settings->shard_count && !bake->image.may_overlap;

	return validate_manifest_size(&bake->image, settings, err) &&
	       (!totals_are_final || targets_check_siblings(&bake->targets, &settings->format, &totals, err));
}

/* With no streams the whole tree is known, so it is validated before a byte is sent. */
static bool submit_listed(struct bake *bake, struct error *err)
{
	struct stack *stack = &bake->image.stack;
	size_t planned = stack->layers.count; /* late layers are submitted as they are added */

	if (bake->image.may_overlap && !late_layers_resolve_conflicts(stack, &bake->settings, bake->jobs, err))
		return false;
	if (!validate_tree(&bake->image, &bake->settings, &bake->targets, bake->reuse.history, err) ||
	    !layer_jobs_admit(bake->jobs, stack->layers.items, planned, err))
		return false;
	validate_layer_count(&bake->image, &bake->settings);
	layer_jobs_queue(bake->jobs, stack->layers.items, planned);
	return true;
}

/* The whole tree is known only when the last stream has ended, so it is validated once the layers are stored. */
static bool submit_with_streams(struct bake *bake, struct error *err)
{
	const struct unpack_context unpacking = { &bake->settings, &bake->resources, bake->jobs, &bake->reuse };
	struct stack *stack = &bake->image.stack;

	if (!layer_jobs_submit(bake->jobs, stack, 0, err) ||
	    !groups_run(&bake->streams, NULL, &unpacking, stack, err) ||
	    !list_sources_finish_streamed(&bake->inputs, &bake->streams, stack, bake->settings.report, err))
		return false;
	if (!layer_jobs_wait(bake->jobs, stack, err) ||
	    !late_layers_resolve_conflicts(stack, &bake->settings, bake->jobs, err) ||
	    !validate_tree(&bake->image, &bake->settings, &bake->targets, bake->reuse.history, err))
		return false;
	validate_layer_count(&bake->image, &bake->settings);
	return true;
}

/* Sets *shard in a build that is one. */
static bool submit_layers(struct bake *bake, struct shard **shard, struct error *err)
{
	if (bake->settings.shard_count)
		return (*shard = shard_submit(bake, err)) != NULL;
	if (!(bake->streams.count ? submit_with_streams(bake, err) : submit_listed(bake, err)))
		return false;
	return !bake->image.may_overlap ||
	       late_layers_add_index(&bake->image.stack, &bake->settings.format, bake->jobs, err);
}

static void advise_on_inner_archives(const struct bake *bake)
{
	const struct entries *visible = &bake->image.stack.visible;
	size_t archives = 0;

	for (size_t i = 0; i < visible->count; i++) {
		const struct entry *entry = visible->items[i];

		if (entry->type != ENTRY_FILE)
			continue;
		if (!entry->archive || !archive_is_named_so(entry->path))
			return;
		archives++;
	}
	if (archives)
		report_notice(bake->settings.report,
			      "the image holds nothing but archives; --extract unpacks those too");
}

static json_t *publish(struct bake *bake, double start, struct error *err)
{
	const struct settings *settings = &bake->settings;
	const struct new_image *image = &bake->image;
	struct report *report = settings->report;
	uint64_t file_size = 0, stored = report->uploaded_bytes;
	size_t layers = image->stack.layers.count;
	AUTO_FREE char *into = settings->stores_layers ? string_format("%zu layer%s", layers, text_plural(layers))
						       : string_copy("one file");
	json_t *result;

	if (bake->file && !file_output_finish(bake->file, &image->stack, &file_size, err))
		return NULL;
	if (settings->stores_layers)
		result = bake_publish(bake, record_predicate(image, &bake->inputs, &settings->format), err);
	else
		result = json_pack("{s:I, s:I, s:I}", "files", (json_int_t)image->files, "bytes",
				   (json_int_t)image->bytes, "fetched_bytes", (json_int_t)report->fetched_bytes);
	if (!result)
		return NULL;
	if (bake->file)
		json_object_update_new(result, json_pack("{s:o, s:I}", "file", json_of_name(settings->options->file),
							 "file_bytes", (json_int_t)file_size));
	report_notice(report, "baked %s file%s (%s) into %s and stored %s in %.1f s", text_of_count(image->files).text,
		      text_plural(image->files), text_of_size(image->bytes).text, into,
		      text_of_size(stored + file_size).text, clock_seconds() - start);
	advise_on_inner_archives(bake);
	compression_estimate_advise(bake->resources.estimate,
				    bake->settings.format.tar_type && bake->settings.format.filesystem_type, report);
	return result;
}

static json_t *run(struct bake *bake, struct error *err)
{
	const struct settings *settings = &bake->settings;
	double start = clock_seconds();
	AUTO(shard) *shard = NULL;
	bool submitted;

	if (!open_sources_and_outputs(bake, err))
		return NULL;
	bake->jobs = layer_jobs_start(settings, &bake->resources, &bake->targets, &bake->reuse, bake->file);
	submitted = list(bake, err) && cut_listed(bake, err) && check_before_submitting(bake, err) &&
		    submit_layers(bake, &shard, err);
	if (!layer_jobs_finish(bake->jobs, submitted, err))
		return NULL;
	if (settings->options->dry_run)
		return dry_run_result(&bake->image, settings, bake->streams.count, err);
	history_explain(bake->reuse.history, &bake->image);
	report_phase(settings->report, "publishing", 0);
	return shard ? shard_publish(shard, bake, start, err) : publish(bake, start, err);
}

/* A lost layer may have come out of an archive, so the whole build starts again, and reuses what its checkpoint has. */
json_t *build_run(const struct build_options *options, const struct build_environment *environment, struct error *err)
{
	for (unsigned tries = 1;; tries++) {
		SCOPED(bake) bake = bake_of(options, environment);
		json_t *result = run(&bake, err);

		if (result)
			return result;
		if (bake.reuse.checkpoint)
			checkpoint_finish_after_failure(bake.reuse.checkpoint,
							bake.jobs ? layer_jobs_count(bake.jobs) : 0, err);
		if (!bake.lost_blobs)
			return NULL;
		if (tries == BUILD_TRIES || inputs_find_pipe(&bake.inputs)) {
			error_hint(err, "the registry's collector may have taken it: run the same command again once "
					"that has finished");
			return NULL;
		}
		report_notice(environment->report, "%s; making again what was lost", err->message);
	}
}
