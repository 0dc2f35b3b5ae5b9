/* A build, step by step. */
#include <string.h>

#include "cut.h"
#include "databake/base/cancel.h"
#include "result.h"
#include "reuse/checkpoint.h"
#include "shard/shard.h"

/* Of the layer budget, when streams need the rest; and the least that base images leave. */
#define SHARED_BUDGET 40
#define MIN_BUDGET 8
/* Of a whole build, when a registry's collector takes layers before a tag names them. */
#define BUILD_TRIES 3

static int compare_origins(const void *a, const void *b)
{
	const struct entry *left = *(struct entry *const *)a, *right = *(struct entry *const *)b;

	return left->rank != right->rank ? left->rank - right->rank : strcmp(left->origin, right->origin);
}

/* A source lists in no fixed order, which must not decide between two of its names that meet at one path. */
static void order_equal_paths(struct entries *sorted)
{
	for (size_t start = 0, end = 1; start < sorted->count; start = end++) {
		while (end < sorted->count && strcmp(sorted->items[end]->path, sorted->items[start]->path) == 0)
			end++;
		if (end - start > 1)
			qsort(sorted->items + start, end - start, sizeof(*sorted->items), compare_origins);
	}
}

static bool cut_listed(struct bake *bake, struct error *err)
{
	size_t used = bake->image.layers.count, budget = bake->streams.count ? SHARED_BUDGET : LAYER_BUDGET;
	SCOPED(tree) listed = { 0 };
	uint64_t bytes = 0;

	for (size_t i = 0; i < bake->options->sources.count; i++)
		tree_merge(&listed, listing_placed(bake->inputs[i].listing));
	arena_merge(&bake->image.arena, &listed.arena);
	entries_sort(&listed.entries);
	order_equal_paths(&listed.entries);
	if (!conflicts_resolve(bake, &listed.entries, NULL, err))
		return false;
	conflicts_drop_implied_folders(&listed.entries);
	for (size_t i = 0; i < listed.entries.count; i++)
		bytes += listed.entries.items[i]->size;
	bake->listed_layer_size =
		stack_cut(bake, &bake->image, &listed.entries, (unsigned)(budget - MIN(used, budget - MIN_BUDGET)));
	bake_report_baking(bake, bytes);
	if (!bake->may_overlap) {
		bake->image.visible = listed.entries;
		listed.entries = (struct entries){ 0 };
	}
	return true;
}

/* With no streams all is known, and is judged before a byte is sent. */
static bool make_listed(struct bake *bake, struct error *err)
{
	/* Settling may add layers, and submits those itself. */
	size_t planned = bake->image.layers.count;

	if ((bake->may_overlap && !stack_settle(bake, &bake->image, err)) || !validate_tree(bake, err) ||
	    !layer_jobs_admit(bake, bake->image.layers.items, planned, err))
		return false;
	validate_layer_count(bake);
	bake->all_submitted = true;
	layer_jobs_queue(bake, bake->image.layers.items, planned);
	return true;
}

static bool make_with_streams(struct bake *bake, struct error *err)
{
	if (!stack_submit(bake, &bake->image, 0, err) || !groups_run(bake, err) || !list_sources_finish(bake, err))
		return false;
	if (!layer_jobs_wait(bake, &bake->image, err) || !stack_settle(bake, &bake->image, err) ||
	    !validate_tree(bake, err))
		return false;
	validate_layer_count(bake);
	return true;
}

static bool make_layers(struct bake *bake, struct error *err)
{
	if (!list_sources(bake, err))
		return false;
	bake->may_overlap = bake->streams.count || bake->image.layers.count;
	if (!cut_listed(bake, err) || !validate_manifest_size(bake, err))
		return false;
	if (bake->shard)
		return shard_make(bake, err);
	if (!(bake->streams.count ? make_with_streams(bake, err) : make_listed(bake, err)))
		return false;
	return !bake->may_overlap || (layer_jobs_wait(bake, &bake->image, err) && stack_index(bake, &bake->image, err));
}

static bool open_outputs(struct bake *bake, struct error *err)
{
	bake->context.occupied_paths = &bake->environment->occupied_paths;
	bake_start_workers(bake);
	if (!targets_open(bake, err))
		return false;
	bake->max_layer_size -= MIN(bake->format.slack, bake->max_layer_size / 2);
	if (bake->stores_layers && !(targets_check_siblings(bake, err) && shard_check_tag(bake, err)))
		return false;
	if (bake->options->file && !bake->options->dry_run && !(bake->file = file_output_open(bake, err)))
		return false;
	if (bake->stores_layers && !checkpoint_open(bake, err))
		return false;
	bake->history = history_load(bake, err);
	return bake->history != NULL;
}

static json_t *run(struct bake *bake, struct error *err)
{
	double start = clock_seconds();

	if (!settings_resolve(bake, err) || !shard_open(bake, err) || !targets_parse(bake, err) ||
	    !bake_open(bake, err) || !inputs_open(bake, err) || !open_outputs(bake, err))
		return NULL;
	layer_jobs_start(bake);
	if (!layer_jobs_finish(bake, make_layers(bake, err), err))
		return NULL;
	if (bake->options->dry_run)
		return dry_run_result(bake, err);
	return bake->shard ? shard_deliver(bake, start, err) : result_deliver(bake, start, err);
}

static bool reads_a_pipe(const struct bake *bake)
{
	for (size_t i = 0; i < bake->options->sources.count; i++)
		if (bake->inputs[i].source && bake->inputs[i].source->once)
			return true;
	return false;
}

/* A lost layer may have come out of an archive, so the build starts again, and reuses what its checkpoint has. */
json_t *build_run(const struct build_options *options, const struct build_environment *environment, struct error *err)
{
	for (unsigned tries = 1;; tries++) {
		SCOPED(bake) bake = bake_of(options, environment);
		json_t *result = run(&bake, err);

		if (result)
			return result;
		checkpoint_finish_after_failure(&bake, err);
		if (!bake.lost_blobs)
			return NULL;
		if (tries == BUILD_TRIES || reads_a_pipe(&bake)) {
			error_hint(err, "the registry's collector may have taken it: run the same command again once "
					"that has finished");
			return NULL;
		}
		report_notice(bake.report, "%s; making again what was lost", err->message);
	}
}
