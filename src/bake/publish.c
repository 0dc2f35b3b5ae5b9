#include "publish.h"

#include "databake/oci/provenance.h"
#include "manifests.h"
#include "result.h"

/* If the garbage collector removed only manifests and configs, writing them again is enough. */
#define PUBLISH_TRIES 2

struct publication {
	const struct new_image *image;
	const struct settings *settings;
	const struct targets *targets;
	struct reuse *reuse;
	struct manifests main, sibling; /* `sibling` only where the format has two tags */
	json_t *predicate;
	bool *has_sibling; /* by target */
};

struct namings {
	struct naming *items;
	size_t count, capacity;
};

/* For a failure that the image can do without. Returns whether to go on. */
static bool warn_unless_cancelled(const struct publication *publication, const char *loss, const struct error *err)
{
	if (err->kind != ERROR_CANCELLED)
		report_warning(publication->settings->report, "%s: %s", loss, err->message);
	return err->kind != ERROR_CANCELLED;
}

static bool put_manifests(struct publication *publication, size_t index, struct error *err)
{
	struct store *store = publication->targets->items[index].store;

	if (!manifests_put(&publication->main, store, true, err))
		return false;
	if (!publication->sibling.index.json)
		return true;
	publication->has_sibling[index] =
		manifests_put(&publication->sibling, store, !publication->settings->format.is_default, err);
	return publication->has_sibling[index] ||
	       (err->kind != ERROR_MISSING &&
		warn_unless_cancelled(publication,
				      "the sibling tag was refused, but the plain tag works on any cluster", err));
}

static bool put_record(const struct publication *publication, const struct target *target, struct error *err)
{
	const struct descriptor *subject = &publication->main.index.descriptor;
	const struct history *history = publication->reuse->history;
	struct store *store = target->store;
	struct new_record record = { publication->predicate, &target->tags,
				     .marked_tag = history_tag_to_mark(history, store) };

	for (size_t i = 0; i < target->tags.count; i++) {
		const struct image *previous = history_previous_image(history, store, target->tags.items[i]);

		record.moves_tag |= !previous || !digest_equal(&previous->root.descriptor.digest, &subject->digest);
	}
	if (provenance_put(store, subject, &record, err))
		return true;
	/* Where tags are immutable, the tag that lists an image's records cannot be given a second one. */
	if (!provenance_exists(store, &subject->digest, &(struct error){ 0 }))
		return warn_unless_cancelled(
			publication, "the build record was refused, so the next build will read every file", err);
	report_notice(publication->settings->report, "the image keeps its earlier build record: %s", err->message);
	return true;
}

static bool prepare_target(struct publication *publication, size_t index, struct error *err)
{
	const struct target *target = &publication->targets->items[index];
	AUTO_FREE char *name = reference_format(&target->reference, NULL, NULL);
	struct error loss;

	if (!put_manifests(publication, index, err)) {
		/* Registries report a manifest that names a lost blob in many ways, so this asks for the blobs. */
		if (err->kind == ERROR_FAILED &&
		    !tags_check_served(target->store, &publication->main.images[0], NULL, &loss) &&
		    loss.kind == ERROR_MISSING)
			err->kind = ERROR_MISSING;
		return error_wrap(err, "publish to %s", name);
	}
	if (!tags_check_served(target->store, &publication->main.index,
			       publication->has_sibling[index] ? &publication->sibling.index : NULL, err))
		return error_wrap(err, "publish to %s", name);
	return put_record(publication, target, err);
}

static bool move_tags(struct publication *publication, struct error *err)
{
	const struct targets *targets = publication->targets;
	struct tagged_image image = { &publication->main.index, &publication->sibling.index };
	struct namings namings = { 0 };
	bool moved;

	for (size_t i = 0; i < targets->count; i++)
		if (!prepare_target(publication, i, err))
			return false;
	for (size_t i = 0; i < targets->count; i++) {
		for (size_t j = 0; j < targets->items[i].tags.count; j++) {
			struct naming naming = target_naming(&targets->items[i], j, &publication->settings->format);

			naming.suffix = publication->has_sibling[i] ? naming.suffix : NULL;
			LIST_PUSH(&namings, naming);
		}
	}
	moved = tags_move(namings.items, namings.count, &image, publication->settings->report, err);
	free(namings.items);
	return moved;
}

static bool publish(struct publication *publication, struct error *err)
{
	for (unsigned tries = 1; !move_tags(publication, err); tries++)
		if (err->kind != ERROR_MISSING || tries == PUBLISH_TRIES)
			return false;
	checkpoint_remove(publication->reuse->checkpoint);
	return true;
}

static json_t *describe(const struct publication *publication, uint64_t uploaded)
{
	const struct new_image *image = publication->image;
	const struct targets *targets = publication->targets;
	const struct target *target = targets_leading(targets);
	const struct history *history = publication->reuse->history;
	const struct image *previous =
		history_last_version(history, target->store, target->tags.items[0], &(const char *){ NULL });
	struct outcome outcome = { .digest = &publication->main.index.descriptor.digest,
				   .previous = previous ? &previous->root.descriptor.digest : NULL,
				   .layers = image->stack.layers.count,
				   .reused_layers = stack_count_reused(&image->stack),
				   .files = image->files,
				   .bytes = image->bytes,
				   .fetched_bytes = publication->settings->report->fetched_bytes,
				   .uploaded_bytes = uploaded };

	if (!previous && history_is_latest(history, target->store, outcome.digest))
		outcome.previous = outcome.digest;
	if (publication->settings->options->no_tar) {
		outcome.sibling = outcome.digest;
	} else if (publication->has_sibling[target - targets->items]) {
		outcome.sibling = &publication->sibling.index.descriptor.digest;
		outcome.sibling_suffix = publication->settings->format.suffix;
	}
	return result_of_image(targets, &outcome);
}

static bool compose(struct publication *publication, struct error *err)
{
	const struct new_image *image = publication->image;
	const struct settings *settings = publication->settings;
	struct manifests *main = &publication->main, *sibling = &publication->sibling;

	if (!settings->format.tar_type || !settings->format.filesystem_type)
		return manifests_compose(main, image, settings, settings->format.tar_type != NULL, NULL, err);
	return manifests_compose(sibling, image, settings, false, NULL, err) &&
	       manifests_compose(main, image, settings, true, &sibling->index.descriptor, err);
}

json_t *publish_image(const struct new_image *image, const struct settings *settings, const struct targets *targets,
		      struct reuse *reuse, json_t *predicate, struct error *err)
{
	AUTO_FREE bool *has_sibling = memory_zeroed(targets->count, sizeof(*has_sibling));
	struct publication publication = {
		image, settings, targets, reuse, .predicate = predicate, .has_sibling = has_sibling
	};
	uint64_t uploaded = settings->report->uploaded_bytes;
	json_t *result =
		compose(&publication, err) && publish(&publication, err) ? describe(&publication, uploaded) : NULL;

	manifests_release(&publication.main);
	manifests_release(&publication.sibling);
	return result;
}
