#include "shard.h"

#include "../patterns.h"
#include "../pins.h"
#include "../unpack/groups.h"
#include "../validate.h"
#include "assign.h"
#include "databake/base/cancel.h"
#include "databake/base/json_name.h"
#include "databake/base/text.h"
#include "file_samples.h"
#include "members.h"
#include "plan.h"
#include "store.h"

struct shard {
	bool *is_own; /* by part */
	size_t parts, first_group;
	json_t *plan, *samples;
};

bool shard_check_tag(const struct settings *settings, const struct targets *targets, struct error *err)
{
	AUTO_FREE char *tag = shard_tag(settings->options->build_id, settings->shard_index);

	for (size_t i = 0; i < targets->count; i++) {
		SCOPED(document) present = { 0 };

		if (!shard_claim(targets->items[i].store, tag, &present, err))
			return false;
	}
	return true;
}

void shard_close(struct shard *shard)
{
	json_decref(shard->plan);
	json_decref(shard->samples);
	free(shard->is_own);
	free(shard);
}

/* A base's layers cost nothing if they are in the target already, so they are assigned apart from the real work. */
static void assign_parts(struct shard *shard, const struct stack *stack, const struct streams *streams,
			 const struct settings *settings)
{
	SCOPED(weights) weights = { 0 };
	AUTO_FREE unsigned *owners = NULL;
	size_t bases = 0;

	for (size_t i = 0; i < stack->layers.count; i++) {
		LIST_PUSH(&weights, cut_weight_of_all(&stack->layers.items[i]->members));
		bases += stack->layers.items[i]->origin != NULL;
	}
	shard->first_group = weights.count;
	groups_weigh(streams, settings, &weights);
	shard->parts = weights.count;
	owners = memory_zeroed(shard->parts, sizeof(*owners));
	assign_to_shards(weights.items, bases, settings->shard_count, owners);
	assign_to_shards(weights.items + bases, shard->parts - bases, settings->shard_count, owners + bases);
	shard->is_own = memory_zeroed(shard->parts, sizeof(*shard->is_own));
	for (size_t i = 0; i < shard->parts; i++)
		shard->is_own[i] = owners[i] == settings->shard_index;
}

/* Drops the layers of other shards, and returns the bytes of the files that are left. */
static uint64_t keep_own_layers(const struct shard *shard, struct stack *stack)
{
	size_t kept = 0;
	uint64_t bytes = 0;

	for (size_t i = 0; i < stack->layers.count; i++) {
		struct layer *layer = stack->layers.items[i];

		if (!shard->is_own[i]) {
			layer_free(layer);
			continue;
		}
		layer->part = i;
		stack->layers.items[kept++] = layer;
		for (size_t j = 0; j < layer->members.count; j++)
			bytes += layer->members.items[j]->size;
	}
	stack->layers.count = kept;
	return bytes;
}

static bool submit_own_groups(const struct shard *shard, struct bake *bake, struct error *err)
{
	const struct unpack_context unpacking = { &bake->settings, &bake->resources, bake->jobs, &bake->reuse };
	struct stack *stack = &bake->image.stack;
	size_t first = stack->layers.count;

	if (!groups_run(&bake->streams, shard->is_own + shard->first_group, &unpacking, stack, err))
		return false;
	for (size_t i = first; i < stack->layers.count; i++)
		stack->layers.items[i]->part += shard->first_group;
	for (size_t i = 0; i < bake->inputs.count; i++) {
		/* A source may look empty here, since its files may all be in the archives of other shards. */
		listing_count_reused(bake->inputs.items[i].listing, 1);
		if (!input_finish(&bake->inputs.items[i], err))
			return false;
	}
	return true;
}

/* From here on, the image's visible tree and its figures are those of this shard's share. */
static void count_own(struct new_image *image)
{
	struct stack *stack = &image->stack;

	image->files = image->bytes = stack->visible.count = 0;
	for (size_t i = 0; i < stack->layers.count; i++) {
		const struct entries *members = &stack->layers.items[i]->members;

		for (size_t j = 0; j < members->count; j++) {
			if (members->items[j]->shadowed)
				continue;
			image->files += members->items[j]->type == ENTRY_FILE;
			image->bytes += members->items[j]->size;
			LIST_PUSH(&stack->visible, members->items[j]);
		}
	}
}

/* Where layers may overlap, no shard knows the whole tree, so `assemble` validates it. */
static bool validate_whole(struct bake *bake, struct error *err)
{
	const struct input *pipe = inputs_find_pipe(&bake->inputs);
	struct new_image *image = &bake->image;

	if (pipe) {
		error_of_kind(err, ERROR_USAGE, "%s is a pipe, which shards cannot share", pipe->pin.uri);
		return error_hint(err, "name files or URLs that every shard can read");
	}
	if (!image->may_overlap && !validate_tree(image, &bake->settings, &bake->targets, bake->reuse.history, err))
		return false;
	if (!layer_jobs_admit(bake->jobs, image->stack.layers.items, image->stack.layers.count, err))
		return false;
	validate_layer_count(image, &bake->settings);
	return true;
}

struct shard *shard_submit(struct bake *bake, struct error *err)
{
	AUTO(shard) *shard = NEW(struct shard);
	struct stack *stack = &bake->image.stack;

	if (!validate_whole(bake, err))
		return NULL;
	assign_parts(shard, stack, &bake->streams, &bake->settings);
	shard->plan = plan_describe(&bake->settings, &bake->inputs, &bake->streams, &bake->image, shard->parts);
	shard->samples = file_samples_describe(&bake->inputs, &bake->streams, stack);
	bake_report_baking(bake, keep_own_layers(shard, stack));
	layer_jobs_queue(bake->jobs, stack->layers.items, stack->layers.count);
	if (bake->streams.count && !submit_own_groups(shard, bake, err))
		return NULL;
	count_own(&bake->image);
	return TAKE(shard);
}

static void hold_blob(json_t *blobs, const struct descriptor *blob)
{
	/* Some registries take no other type. */
	struct descriptor plain = { MEDIA_TAR, blob->digest, blob->size };

	if (blob->size)
		json_array_append_new(blobs, descriptor_to_json(&plain));
}

/* The stack is in the order of the parts. A group whose members were all filtered out has no layers. */
static json_t *describe_parts(const struct shard *shard, const struct stack *stack, json_t *blobs)
{
	json_t *parts = json_array();

	for (size_t part = 0, i = 0; part < shard->parts; part++) {
		json_t *layers;

		if (!shard->is_own[part])
			continue;
		for (layers = json_array(); i < stack->layers.count && stack->layers.items[i]->part == part; i++) {
			struct recorded_layer layer = recorded_layer_of(stack->layers.items[i]);

			json_array_append_new(layers,
					      json_pack("{s:o, s:b}", "descriptor", recorded_layer_to_json(&layer),
							"reused", stack->layers.items[i]->reused));
			hold_blob(blobs, &layer.info.blob);
			hold_blob(blobs, &layer.tar_layer);
		}
		json_array_append_new(parts, json_pack("{s:I, s:o}", "part", (json_int_t)part, "layers", layers));
	}
	return parts;
}

static json_t *compose_note(const struct shard *shard, const struct bake *bake, json_t *blobs)
{
	const struct settings *settings = &bake->settings;
	json_t *uris = json_array();

	for (size_t i = 0; i < bake->inputs.count; i++)
		json_array_append_new(uris, json_pack("{s:o, s:O}", "uri", json_of_name(bake->inputs.items[i].pin.uri),
						      "filters", bake->inputs.items[i].filters));
	return json_pack("{s:s, s:i, s:i, s:s, s:O, s:o, s:O, s:s*, s:o, s:o, s:I, s:I}", "build_id",
			 settings->options->build_id, "shard", settings->shard_index, "shards", settings->shard_count,
			 "tag", bake->targets.items[0].tags.items[0], "plan", shard->plan, "sources", uris, "stamps",
			 shard->samples, "max_shrink", settings->options->max_shrink, "parts",
			 describe_parts(shard, &bake->image.stack, blobs), "unmatched",
			 patterns_unmatched(&bake->inputs, &bake->streams), "fetched_bytes",
			 (json_int_t)settings->report->fetched_bytes, "uploaded_bytes",
			 (json_int_t)settings->report->uploaded_bytes);
}

static bool mark_finished(const struct bake *bake, const char *tag, json_t *note, json_t *blobs, struct digest *digest,
			  struct error *err)
{
	SCOPED(buffer) members = { 0 };
	struct descriptor list = { 0 };

	for (size_t i = 0; bake->image.may_overlap && i < bake->image.stack.layers.count; i++)
		members_write(&bake->image.stack.layers.items[i]->members, &members);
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
			return error_wrap(err, "mark shard %u as finished", bake->settings.shard_index);
		if (&bake->targets.items[i] == targets_leading(&bake->targets))
			*digest = own;
	}
	return true;
}

json_t *shard_publish(const struct shard *shard, struct bake *bake, double start, struct error *err)
{
	const struct settings *settings = &bake->settings;
	size_t layers = bake->image.stack.layers.count;
	AUTO_FREE char *tag = shard_tag(settings->options->build_id, settings->shard_index), *reference = NULL;
	AUTO_JSON json_t *blobs = json_array(), *note = compose_note(shard, bake, blobs);
	struct digest digest;

	json_object_set_new(note, "contents", pins_to_json(&bake->inputs));
	/* The checkpoint has no build id in its name, so a next attempt finds the layers under any id. */
	checkpoint_finish(bake->reuse.checkpoint);
	if (!mark_finished(bake, tag, note, blobs, &digest, err)) {
		bake->lost_blobs = err->kind == ERROR_MISSING;
		return NULL;
	}
	report_notice(settings->report, "shard %u/%u baked %s file%s (%s) into %zu layer%s and stored %s in %.1f s",
		      settings->shard_index, settings->shard_count, text_of_count(bake->image.files).text,
		      text_plural(bake->image.files), text_of_size(bake->image.bytes).text, layers, text_plural(layers),
		      text_of_size(plan_number(note, "uploaded_bytes")).text, clock_seconds() - start);
	reference = reference_format(&targets_leading(&bake->targets)->reference, tag, &digest);
	return json_pack(
		"{s:o, s:s, s:i, s:i, s:s, s:I, s:I, s:I, s:I, s:O, s:O}", "reference", json_of_name(reference),
		"build_id", settings->options->build_id, "shard", settings->shard_index, "shards",
		settings->shard_count, "plan_digest", plan_digest(shard->plan).text, "files",
		(json_int_t)bake->image.files, "bytes", (json_int_t)bake->image.bytes, "layers", (json_int_t)layers,
		"reused_layers", (json_int_t)stack_count_reused(&bake->image.stack), "fetched_bytes",
		json_object_get(note, "fetched_bytes"), "uploaded_bytes", json_object_get(note, "uploaded_bytes"));
}
