#include "shard.h"

#include <string.h>

#include "../cut.h"
#include "../patterns.h"
#include "../pins.h"
#include "../result.h"
#include "../reuse/checkpoint.h"
#include "assign.h"
#include "databake/base/cancel.h"
#include "databake/base/json_name.h"
#include "databake/base/text.h"
#include "file_samples.h"
#include "members.h"
#include "plan.h"
#include "store.h"

bool shard_open(struct bake *bake, struct error *err)
{
	const struct build_options *options = bake->options;

	if (!options->shard)
		return !options->build_id || error_of_kind(err, ERROR_USAGE, "--build-id needs --shard I/N");
	if (!options->build_id && !options->dry_run) {
		error_of_kind(err, ERROR_USAGE, "--shard needs --build-id");
		return error_hint(err, "give all shards of this build, and assemble, one new id, such as the job's");
	}
	if (options->file) {
		error_of_kind(err, ERROR_USAGE, "--file cannot be written by shards");
		return error_hint(err, "assemble an image, then run `databake pull IMAGE --file FILE`");
	}
	bake->shard = NEW(struct shard);
	return shard_parse(options->shard, &bake->shard->index, &bake->shard->count, err);
}

bool shard_check_tag(const struct bake *bake, struct error *err)
{
	AUTO_FREE char *tag = bake->shard ? shard_tag(bake->options->build_id, bake->shard->index) : NULL;

	for (size_t i = 0; tag && i < bake->targets.count; i++) {
		SCOPED(document) present = { 0 };

		if (!shard_claim(bake->targets.items[i].store, tag, &present, err))
			return false;
	}
	return true;
}

void shard_close(struct shard *shard)
{
	if (!shard)
		return;
	stack_release(&shard->others);
	json_decref(shard->plan);
	json_decref(shard->samples);
	free(shard->owners);
	free(shard);
}

/* A base's layers cost nothing if they are in the target already, so they must not stand in for real work. */
static void assign_parts(const struct bake *bake, struct shard *shard)
{
	SCOPED(weights) weights = { 0 };
	size_t bases = 0;

	for (size_t i = 0; i < bake->image.layers.count; i++) {
		LIST_PUSH(&weights, cut_weight_of_all(&bake->image.layers.items[i]->members));
		bases += bake->image.layers.items[i]->origin != NULL;
	}
	shard->first_group = weights.count;
	groups_weigh(bake, &weights);
	shard->parts = weights.count;
	shard->owners = memory_zeroed(weights.count, sizeof(*shard->owners));
	assign_to_shards(weights.items, bases, shard->count, shard->owners);
	assign_to_shards(weights.items + bases, weights.count - bases, shard->count, shard->owners + bases);
}

static void keep_own_layers(struct bake *bake, struct shard *shard)
{
	size_t kept = 0;
	uint64_t bytes = 0;

	for (size_t i = 0; i < bake->image.layers.count; i++) {
		struct layer *layer = bake->image.layers.items[i];

		layer->part = i;
		if (shard->owners[i] != shard->index) {
			LIST_PUSH(&shard->others.layers, layer);
			continue;
		}
		bake->image.layers.items[kept++] = layer;
		for (size_t j = 0; j < layer->members.count; j++)
			bytes += layer->members.items[j]->size;
	}
	bake->image.layers.count = kept;
	bake_report_baking(bake, bytes);
}

static bool make_own_groups(struct bake *bake, struct error *err)
{
	if (!groups_run(bake, err))
		return false;
	for (size_t i = 0; i < bake->options->sources.count; i++) {
		/* Its files may all be in other shards' archives. */
		listing_count_reused(bake->inputs[i].listing, 1);
		if (!input_finish(&bake->inputs[i], err))
			return false;
	}
	return true;
}

/* From here on the bake's tree and figures are those of the share. */
static void count_own(struct bake *bake)
{
	struct entries *visible = &bake->image.visible;

	bake->files = bake->bytes = visible->count = 0;
	for (size_t i = 0; i < bake->image.layers.count; i++) {
		const struct entries *members = &bake->image.layers.items[i]->members;

		for (size_t j = 0; j < members->count; j++) {
			if (members->items[j]->shadowed)
				continue;
			bake->files += members->items[j]->type == ENTRY_FILE;
			bake->bytes += members->items[j]->size;
			LIST_PUSH(visible, members->items[j]);
		}
	}
}

static bool refuse_pipes(const struct bake *bake, struct error *err)
{
	for (size_t i = 0; i < bake->options->sources.count; i++) {
		if (bake->inputs[i].source && bake->inputs[i].source->once) {
			error_of_kind(err, ERROR_USAGE, "%s is a pipe, which shards cannot share",
				      bake->inputs[i].pin.uri);
			return error_hint(err, "name files or addresses that every shard can read");
		}
	}
	return true;
}

/* Where layers may overlap, the tree is left to `assemble`. */
bool shard_make(struct bake *bake, struct error *err)
{
	struct shard *shard = bake->shard;

	if (!refuse_pipes(bake, err) || (!bake->may_overlap && !validate_tree(bake, err)) ||
	    !layer_jobs_admit(bake, bake->image.layers.items, bake->image.layers.count, err))
		return false;
	validate_layer_count(bake);
	assign_parts(bake, shard);
	shard->plan = plan_describe(bake, shard->parts);
	shard->samples = file_samples_describe(bake);
	keep_own_layers(bake, shard);
	layer_jobs_queue(bake, bake->image.layers.items, bake->image.layers.count);
	if (bake->streams.count && !make_own_groups(bake, err))
		return false;
	count_own(bake);
	return true;
}

static void hold_blob(json_t *blobs, const struct descriptor *blob)
{
	/* Some registries take no other type. */
	struct descriptor plain = { MEDIA_TAR, blob->digest, blob->size };

	if (blob->size)
		json_array_append_new(blobs, descriptor_to_json(&plain));
}

/* The stack is in the order of the parts. A group whose members were all filtered out has no layers. */
static json_t *describe_parts(const struct bake *bake, json_t *blobs)
{
	const struct stack *image = &bake->image;
	json_t *parts = json_array();

	for (size_t part = 0, i = 0; part < bake->shard->parts; part++) {
		json_t *layers;

		if (bake->shard->owners[part] != bake->shard->index)
			continue;
		for (layers = json_array(); i < image->layers.count && image->layers.items[i]->part == part; i++) {
			struct recorded_layer layer = recorded_layer_of(image->layers.items[i]);

			json_array_append_new(layers,
					      json_pack("{s:o, s:b}", "descriptor", recorded_layer_to_json(&layer),
							"reused", image->layers.items[i]->reused));
			hold_blob(blobs, &layer.info.blob);
			hold_blob(blobs, &layer.tar_layer);
		}
		json_array_append_new(parts, json_pack("{s:I, s:o}", "part", (json_int_t)part, "layers", layers));
	}
	return parts;
}

static json_t *compose_note(const struct bake *bake, json_t *blobs)
{
	const struct shard *shard = bake->shard;
	json_t *uris = json_array();

	for (size_t i = 0; i < bake->options->sources.count; i++)
		json_array_append_new(uris, json_pack("{s:o}", "uri", json_of_name(bake->inputs[i].pin.uri)));
	return json_pack(
		"{s:s, s:i, s:i, s:s, s:O, s:o, s:O, s:s*, s:o, s:o, s:I, s:I}", "build_id", bake->options->build_id,
		"shard", shard->index, "shards", shard->count, "tag", bake->targets.items[0].tags.items[0], "plan",
		shard->plan, "sources", uris, "stamps", shard->samples, "max_shrink", bake->options->max_shrink,
		"parts", describe_parts(bake, blobs), "unmatched", patterns_unmatched(bake), "fetched_bytes",
		(json_int_t)bake->report->fetched_bytes, "uploaded_bytes", (json_int_t)bake->report->uploaded_bytes);
}

static bool mark_finished(const struct bake *bake, const char *tag, json_t *note, json_t *blobs, struct digest *digest,
			  struct error *err)
{
	SCOPED(buffer) members = { 0 };
	struct descriptor list = { 0 };

	for (size_t i = 0; bake->may_overlap && i < bake->image.layers.count; i++)
		members_write(&bake->image.layers.items[i]->members, &members);
	if (members.size) {
		list = descriptor_of(MEDIA_TAR, members.data, members.size);
		json_object_set_new(note, "members", descriptor_to_json(&list));
		hold_blob(blobs, &list);
	}
	for (size_t i = 0; i < bake->targets.count; i++) {
		struct store *store = bake->targets.items[i].store;
		struct digest own;

		if ((members.size && !store_put_bytes(store, &list, members.data, err)) ||
		    !shard_put(store, tag, note, blobs, &own, err))
			return error_wrap(err, "mark shard %u as finished", bake->shard->index);
		if (&bake->targets.items[i] == result_leading_target(bake))
			*digest = own;
	}
	return true;
}

json_t *shard_deliver(struct bake *bake, double start, struct error *err)
{
	const struct shard *shard = bake->shard;
	size_t layers = bake->image.layers.count;
	AUTO_FREE char *tag = shard_tag(bake->options->build_id, shard->index), *reference = NULL;
	AUTO_JSON json_t *blobs = json_array(), *note = compose_note(bake, blobs);
	struct digest digest;

	json_object_set_new(note, "contents", pins_to_json(bake));
	history_explain(bake->history, bake);
	report_phase(bake->report, "publishing", 0);
	/* It has no build id in its name, so a next attempt finds the layers under any. */
	checkpoint_finish(bake->checkpoint);
	if (!mark_finished(bake, tag, note, blobs, &digest, err)) {
		bake->lost_blobs = err->kind == ERROR_MISSING;
		return NULL;
	}
	report_notice(bake->report, "shard %u/%u baked %s file%s (%s) into %zu layer%s and stored %s in %.1f s",
		      shard->index, shard->count, text_of_count(bake->files).text, text_plural(bake->files),
		      text_of_size(bake->bytes).text, layers, text_plural(layers),
		      text_of_size(plan_number(note, "uploaded_bytes")).text, clock_seconds() - start);
	reference = reference_format(&result_leading_target(bake)->reference, tag, &digest);
	return json_pack("{s:o, s:s, s:i, s:i, s:s, s:I, s:I, s:I, s:I, s:O, s:O}", "reference",
			 json_of_name(reference), "build_id", bake->options->build_id, "shard", shard->index, "shards",
			 shard->count, "plan_digest", plan_digest(shard->plan).text, "files", (json_int_t)bake->files,
			 "bytes", (json_int_t)bake->bytes, "layers", (json_int_t)layers, "reused_layers",
			 (json_int_t)stack_count_reused(&bake->image), "fetched_bytes",
			 json_object_get(note, "fetched_bytes"), "uploaded_bytes",
			 json_object_get(note, "uploaded_bytes"));
}
