/*
 * The steps of `databake assemble`, which ends a sharded build. It waits for the shards, checks that they followed one
 * plan, and joins their layers. It then goes on as a build on one machine would once its layers are stored.
 */
#include <string.h>

#include "../bake.h"
#include "../late_layers.h"
#include "../pins.h"
#include "../result.h"
#include "../reuse/record.h"
#include "../validate.h"
#include "databake/base/cancel.h"
#include "databake/base/text.h"
#include "databake/oci/provenance.h"
#include "join.h"
#include "plan.h"

#define FIRST_PAUSE_SECONDS 0.25
#define MAX_PAUSE_SECONDS 15

/* The image that the tag names, if it was assembled under this id; else NULL. */
static struct image *open_if_assembled(const struct shard_status *status, struct store *store, const char *tag)
{
	struct error ignored;
	AUTO(image) *image = image_open(store, tag, &ignored);
	AUTO_JSON json_t *statement = image ? provenance_get(store, &image->root.descriptor.digest, &ignored) : NULL;

	return record_has_id(statement, status->request->build_id) ? TAKE(image) : NULL;
}

/* The leading target's image, if every tag is there already. */
static struct image *find_assembled(const struct targets *targets, const struct shard_status *status)
{
	AUTO(image) *leading = NULL;

	for (size_t i = 0; i < targets->count; i++) {
		const struct target *target = &targets->items[i];

		for (size_t j = 0; j < target->tags.count; j++) {
			AUTO(image) *image = open_if_assembled(status, target->store, target->tags.items[j]);

			if (!image)
				return NULL;
			if (!j && target == targets_leading(targets))
				leading = TAKE(image);
		}
	}
	return TAKE(leading);
}

static json_t *describe_assembled(const struct bake *bake, const char *build_id, const struct image *image)
{
	const json_t *index = image->root.json;
	const char *files = manifest_annotation(index, ANNOTATION_FILES),
		   *bytes = manifest_annotation(index, ANNOTATION_BYTES);
	const struct digest *digest = &image->root.descriptor.digest;
	struct outcome outcome = { digest, digest, .layers = image->layer_count, .reused_layers = image->layer_count };
	struct digest sibling;

	text_to_u64(files ? files : "0", &outcome.files);
	text_to_u64(bytes ? bytes : "0", &outcome.bytes);
	if (digest_parse(&sibling, manifest_annotation(index, ANNOTATION_SIBLING_DIGEST))) {
		outcome.sibling = &sibling;
		outcome.sibling_suffix = sibling_suffix_of_index(&image->root);
	} else if (image->layer_count && !text_after(image->layers[0].blob.media_type, MEDIA_TAR)) {
		outcome.sibling = digest;
	}
	report_warning(bake->settings.report, "build %s is assembled already; a new build needs a new --build-id",
		       build_id);
	return result_of_image(&bake->targets, &outcome);
}

static bool refuse_missing(const struct shard_status *status, bool id_is_used, struct error *err)
{
	const struct assemble_options *request = status->request;
	AUTO_FREE char *names = shard_status_name_missing(status);
	AUTO_FREE char *place = reference_format(store_reference(status->store), NULL, NULL);

	error_set(err, "%s of build %s %s not finished in %s%s", names, request->build_id,
		  status->missing == 1 ? "has" : "have", place,
		  id_is_used ? " since an image was assembled under that id" : "");
	if (status->missing == request->shards && id_is_used)
		return error_hint(err, "without --wait, assemble prints that image");
	if (status->missing == request->shards)
		return error_hint(
			err, "check that the shards ran with this --build-id and destination; --wait waits for them");
	return error_hint(err, "run what is missing, then assemble again; %s",
			  request->wait_seconds ? "a longer --wait gives it more time" : "--wait waits for it");
}

static void report_waiting(const struct bake *bake, const struct shard_status *status)
{
	AUTO_FREE char *names = shard_status_name_missing(status);

	report_notice(bake->settings.report, "waiting for %s", names);
}

/*
 * Returns when no shard is missing, or with *assembled set if another `assemble` has done the work meanwhile.
 * `id_is_used` says that an image had this id from the start, which is then an earlier build's. A registry that is down
 * for a while does not end the wait.
 */
static bool await_shards(const struct bake *bake, struct shard_status *status, bool id_is_used,
			 struct image **assembled, struct error *err)
{
	double deadline = clock_seconds() + (double)status->request->wait_seconds, pause = FIRST_PAUSE_SECONDS;

	for (unsigned told = 0;; told = status->missing) {
		bool answered = shard_status_poll(status, err);
		double left = deadline - clock_seconds();

		if (!answered && (err->kind != ERROR_TRANSIENT || left <= 0))
			return false;
		if (answered &&
		    (!status->missing || (!id_is_used && (*assembled = find_assembled(&bake->targets, status)))))
			return true;
		if (left <= 0)
			return refuse_missing(status, id_is_used, err);
		if (!answered)
			report_warning(bake->settings.report, "still waiting: %s", err->message);
		else if (told != status->missing)
			report_waiting(bake, status);
		if (!cancel_sleep(MIN(pause, left), err))
			return false;
		pause = MIN(pause * 1.2, MAX_PAUSE_SECONDS);
	}
}

/* With an id that was used before, a finished shard or --wait shows that a new build is under way. */
static bool find_shards(const struct bake *bake, struct shard_status *status, struct image **assembled,
			struct error *err)
{
	AUTO(image) *earlier = find_assembled(&bake->targets, status);

	if (earlier && status->request->wait_seconds)
		report_warning(bake->settings.report,
			       "an image was assembled as build %s before, so this waits for new shards; without "
			       "--wait it prints that image",
			       status->request->build_id);
	if (!earlier || status->request->wait_seconds)
		return await_shards(bake, status, earlier != NULL, assembled, err);
	if (!shard_status_poll(status, err))
		return false;
	if (status->missing == status->request->shards)
		*assembled = TAKE(earlier);
	return *assembled || !status->missing || refuse_missing(status, true, err);
}

/* Two datasets in one repository may be given one id, such as that of a CI run. */
static bool check_tags(const struct bake *bake, const struct shard_status *status, struct error *err)
{
	for (unsigned i = 0; i < status->request->shards; i++) {
		const char *tag = plan_text(status->notes[i], "tag");
		bool named = strcmp(tag, DEFAULT_TAG) == 0;

		for (size_t j = 0; j < bake->targets.count; j++)
			named |= strings_contain(&bake->targets.items[j].tags, tag);
		if (!named) {
			error_set(err, "shard %u was made for the tag %s, which assemble was not given", i, tag);
			return error_hint(
				err, "give the shards and assemble the same -t, and each dataset its own --build-id");
		}
	}
	return true;
}

static bool take_plan(struct bake *bake, struct build_options *options, const json_t *note, struct error *err)
{
	const json_t *plan = json_object_get(note, "plan");
	const char *max_shrink = plan_text(note, "max_shrink");

	if (!options->max_shrink && *max_shrink)
		options->max_shrink = string_copy(max_shrink);
	return plan_apply(plan, json_object_get(note, "sources"), options, &bake->settings, &bake->inputs, &bake->image,
			  err) ||
	       error_wrap(err, "shard 0");
}

/* The shards' layers are submitted only to reach further targets. Late layers are the only new ones. */
static bool submit_layers(struct bake *bake, const struct shard_status *status, struct error *err)
{
	const struct settings *settings = &bake->settings;
	struct new_image *image = &bake->image;

	if (!join_shards(image, status, &bake->inputs, bake->resources.store_scratch, settings->report, err) ||
	    !layer_jobs_submit(bake->jobs, &image->stack, 0, err))
		return false;
	if (!image->may_overlap)
		return validate_shrinkage(image, settings, &bake->targets, bake->reuse.history, err);
	return late_layers_resolve_conflicts(&image->stack, settings, bake->jobs, err) &&
	       validate_tree(image, settings, &bake->targets, bake->reuse.history, err) &&
	       late_layers_add_index(&image->stack, &settings->format, bake->jobs, err);
}

static json_t *assemble(struct bake *bake, struct build_options *options, const struct shard_status *status,
			struct error *err)
{
	const struct settings *settings = &bake->settings;
	const struct new_image *image = &bake->image;
	unsigned shards = status->request->shards;
	json_t *predicate, *result;

	if (!check_tags(bake, status, err) || !shard_status_check_plans(status, settings->report, err) ||
	    !take_plan(bake, options, status->notes[0], err) || !pins_join(&bake->inputs, status->notes, shards, err) ||
	    !pins_report(&bake->inputs, settings->environment, err))
		return NULL;
	if (!targets_check_siblings(&bake->targets, &settings->format, NULL, err) ||
	    !reuse_open(&bake->reuse, settings, &bake->targets, &bake->store_options, err) ||
	    !history_add_recent(bake->reuse.history, &bake->targets, &bake->inputs, err) ||
	    !resources_start(&bake->resources, settings, bake->store_options.scratch, err))
		return NULL;
	report_phase(settings->report, "assembling", 0);
	bake->jobs = layer_jobs_start(settings, &bake->resources, &bake->targets, &bake->reuse, NULL);
	if (!layer_jobs_finish(bake->jobs, submit_layers(bake, status, err), err))
		return NULL;
	validate_layer_count(image, settings);
	predicate = record_predicate(image, &bake->inputs, &settings->format);
	record_set_assembly(predicate, status->request->build_id,
			    plan_digest(json_object_get(status->notes[0], "plan")).text);
	if (!(result = bake_publish(bake, predicate, err)))
		return NULL;
	report_notice(settings->report, "assembled %s file%s (%s) in %zu layer%s from %u shard%s",
		      text_of_count(image->files).text, text_plural(image->files), text_of_size(image->bytes).text,
		      image->stack.layers.count, text_plural(image->stack.layers.count), shards, text_plural(shards));
	return result;
}

static json_t *run(struct bake *bake, struct build_options *options, const struct assemble_options *request,
		   struct error *err)
{
	if (!bake_open(bake, err) || !targets_open(&bake->targets, &bake->settings, &bake->store_options, err))
		return NULL;
	SCOPED(shard_status) status = shard_status_of(request, bake->targets.items[0].store);
	AUTO(image) *assembled = NULL;
	json_t *result;

	if (!find_shards(bake, &status, &assembled, err))
		return NULL;
	if (assembled)
		return describe_assembled(bake, request->build_id, assembled);
	if ((result = assemble(bake, options, &status, err)))
		shard_status_clear(&status, &bake->targets);
	return result;
}

static json_t *attempt(const struct assemble_options *request, const struct build_options *destination,
		       const struct build_environment *environment, bool *lost_blobs, struct error *err)
{
	SCOPED(build_options)
	options = { .output = string_copy(destination->output),
		    .scratch = string_copy(destination->scratch),
		    .max_shrink = string_copy(destination->max_shrink),
		    .chunk_size = destination->chunk_size,
		    .push = destination->push || !destination->output };
	SCOPED(bake) bake = bake_of(&options, environment);

	for (size_t i = 0; i < destination->tags.count; i++)
		strings_add(&options.tags, destination->tags.items[i]);
	bake.settings.is_assembling = true;
	json_t *result = run(&bake, &options, request, err);

	*lost_blobs = bake.lost_blobs;
	return result;
}

/* If a store has lost a blob, a second attempt makes the late layers again, or names the shard whose layer is lost. */
json_t *assemble_run(const struct assemble_options *request, const struct build_options *destination,
		     const struct build_environment *environment, struct error *err)
{
	bool lost_blobs;
	json_t *result = attempt(request, destination, environment, &lost_blobs, err);

	return lost_blobs ? attempt(request, destination, environment, &lost_blobs, err) : result;
}
