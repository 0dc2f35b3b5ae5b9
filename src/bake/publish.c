/* Everything is stored in every target, and read back, before the first tag moves. */
#include "databake/oci/provenance.h"
#include "manifests.h"
#include "result.h"
#include "reuse/checkpoint.h"
#include "reuse/record.h"

/* A collector that took only manifests and configs costs no more than writing them again. */
#define PUBLISH_TRIES 2

struct publication {
	struct bake *bake;
	struct manifests main, sibling; /* `sibling` only where the format has two tags */
	json_t *predicate;
	bool *has_sibling; /* by target */
};

struct namings {
	struct naming *items;
	size_t count, capacity;
};

/* What the image can do without. */
static bool warn_unless_cancelled(const struct publication *publication, const char *loss, const struct error *err)
{
	if (err->kind != ERROR_CANCELLED)
		report_warning(publication->bake->report, "%s: %s", loss, err->message);
	return err->kind != ERROR_CANCELLED;
}

static bool put_manifests(struct publication *publication, size_t index, struct error *err)
{
	struct store *store = publication->bake->targets.items[index].store;

	if (!manifests_put(&publication->main, store, true, err))
		return false;
	if (!publication->sibling.index.json)
		return true;
	publication->has_sibling[index] =
		manifests_put(&publication->sibling, store, !publication->bake->format.is_default, err);
	return publication->has_sibling[index] ||
	       (err->kind != ERROR_MISSING &&
		warn_unless_cancelled(publication,
				      "the filesystem's tag was refused, but the plain tag works on any cluster", err));
}

static bool put_record(const struct publication *publication, struct store *store, struct error *err)
{
	const struct descriptor *subject = &publication->main.index.descriptor;

	if (provenance_put(store, subject, publication->predicate, err))
		return true;
	/* Where tags are immutable, the one that lists the records takes no second. */
	if (!provenance_exists(store, &subject->digest, &(struct error){ 0 }))
		return warn_unless_cancelled(
			publication, "the build record was refused, so the next build will read every file", err);
	report_notice(publication->bake->report, "the image keeps its earlier build record: %s", err->message);
	return true;
}

static bool prepare_target(struct publication *publication, size_t index, struct error *err)
{
	const struct target *target = &publication->bake->targets.items[index];
	AUTO_FREE char *name = reference_format(&target->reference, NULL, NULL);
	struct error loss;

	if (!put_manifests(publication, index, err)) {
		/* Registries have many words for a manifest that names a lost blob. */
		if (err->kind == ERROR_FAILED &&
		    !tags_check_served(target->store, &publication->main.images[0], NULL, &loss) &&
		    loss.kind == ERROR_MISSING)
			err->kind = ERROR_MISSING;
		return error_wrap(err, "publish to %s", name);
	}
	if (!tags_check_served(target->store, &publication->main.index,
			       publication->has_sibling[index] ? &publication->sibling.index : NULL, err))
		return error_wrap(err, "publish to %s", name);
	return put_record(publication, target->store, err);
}

static bool move_tags(struct publication *publication, struct error *err)
{
	const struct bake *bake = publication->bake;
	struct tagged_image image = { &publication->main.index, &publication->sibling.index };
	struct namings namings = { 0 };
	bool moved;

	for (size_t i = 0; i < bake->targets.count; i++)
		if (!prepare_target(publication, i, err))
			return false;
	for (size_t i = 0; i < bake->targets.count; i++) {
		for (size_t j = 0; j < bake->targets.items[i].tags.count; j++) {
			struct naming naming = targets_naming(bake, &bake->targets.items[i], j);

			naming.suffix = publication->has_sibling[i] ? naming.suffix : NULL;
			LIST_PUSH(&namings, naming);
		}
	}
	moved = tags_move(namings.items, namings.count, &image, bake->report, err);
	free(namings.items);
	return moved;
}

static bool publish(struct publication *publication, struct error *err)
{
	for (unsigned tries = 1; !move_tags(publication, err); tries++) {
		if (err->kind != ERROR_MISSING || tries == PUBLISH_TRIES) {
			publication->bake->lost_blobs = err->kind == ERROR_MISSING;
			return false;
		}
	}
	checkpoint_remove(publication->bake->checkpoint);
	return true;
}

static json_t *describe(const struct publication *publication, uint64_t uploaded)
{
	const struct bake *bake = publication->bake;
	const struct target *target = result_leading_target(bake);
	const struct image *previous = history_previous_image(bake->history, target->store, target->tags.items[0]);
	struct outcome outcome = { .digest = &publication->main.index.descriptor.digest,
				   .previous = previous ? &previous->root.descriptor.digest : NULL,
				   .layers = bake->image.layers.count,
				   .reused_layers = stack_count_reused(&bake->image),
				   .uploaded_bytes = uploaded };

	if (bake->options->no_tar) {
		outcome.sibling = outcome.digest;
	} else if (publication->has_sibling[target - bake->targets.items]) {
		outcome.sibling = &publication->sibling.index.descriptor.digest;
		outcome.sibling_suffix = bake->format.suffix;
	}
	return result_of_image(bake, &outcome);
}

static bool compose(struct publication *publication, struct error *err)
{
	const struct bake *bake = publication->bake;

	if (!bake->format.tar_type || !bake->format.filesystem_type)
		return manifests_compose(&publication->main, bake, bake->format.tar_type != NULL, NULL, err);
	return manifests_compose(&publication->sibling, bake, false, NULL, err) &&
	       manifests_compose(&publication->main, bake, true, &publication->sibling.index.descriptor, err);
}

json_t *publish_image(struct bake *bake, struct error *err)
{
	AUTO_FREE bool *has_sibling = memory_zeroed(bake->targets.count, sizeof(*has_sibling));
	AUTO_JSON json_t *predicate = record_predicate(bake);
	struct publication publication = { .bake = bake, .predicate = predicate, .has_sibling = has_sibling };
	uint64_t uploaded = bake->report->uploaded_bytes;
	json_t *result =
		compose(&publication, err) && publish(&publication, err) ? describe(&publication, uploaded) : NULL;

	manifests_release(&publication.main);
	manifests_release(&publication.sibling);
	return result;
}
