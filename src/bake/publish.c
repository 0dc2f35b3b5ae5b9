/* Everything is stored in every target, and read back, before the first tag moves. */
#include "databake/oci/provenance.h"
#include "manifests.h"
#include "result.h"
#include "reuse/checkpoint.h"
#include "reuse/record.h"

/* A collector that took only manifests and configs costs no more than writing them again. */
#define PUBLISH_TRIES 2

struct release {
	struct bake *bake;
	struct manifests main, native; /* `native` only where the format has two tags */
	json_t *predicate;
	bool *has_native; /* by target */
};

struct namings {
	struct naming *items;
	size_t count, capacity;
};

/* What the image can do without. */
static bool excuse(const struct release *release, const char *loss, const struct error *err)
{
	if (err->kind != ERROR_CANCELLED)
		report_warning(release->bake->report, "%s: %s", loss, err->message);
	return err->kind != ERROR_CANCELLED;
}

static bool put_manifests(struct release *release, size_t index, struct error *err)
{
	struct store *store = release->bake->targets.items[index].store;

	if (!manifests_put(&release->main, store, true, err))
		return false;
	if (!release->native.index.json)
		return true;
	release->has_native[index] = manifests_put(&release->native, store, !release->bake->format.is_default, err);
	return release->has_native[index] ||
	       (err->kind != ERROR_MISSING &&
		excuse(release, "the filesystem's tag was refused, but the plain tag works on any cluster", err));
}

static bool put_record(const struct release *release, struct store *store, struct error *err)
{
	const struct descriptor *subject = &release->main.index.descriptor;

	if (provenance_put(store, subject, release->predicate, err))
		return true;
	/* Where tags are immutable, the one that lists the records takes no second. */
	if (!provenance_exists(store, &subject->digest, &(struct error){ 0 }))
		return excuse(release, "the build record was refused, so the next build will read every file", err);
	report_notice(release->bake->report, "the image keeps its earlier build record: %s", err->message);
	return true;
}

static bool prepare_target(struct release *release, size_t index, struct error *err)
{
	const struct target *target = &release->bake->targets.items[index];
	AUTO_FREE char *name = reference_format(&target->reference, NULL, NULL);
	struct error loss;

	if (!put_manifests(release, index, err)) {
		/* Registries have many words for a manifest that names a lost blob. */
		if (err->kind == ERROR_FAILED &&
		    !tags_check_served(target->store, &release->main.images[0], NULL, &loss) &&
		    loss.kind == ERROR_MISSING)
			err->kind = ERROR_MISSING;
		return error_wrap(err, "publish to %s", name);
	}
	if (!tags_check_served(target->store, &release->main.index,
			       release->has_native[index] ? &release->native.index : NULL, err))
		return error_wrap(err, "publish to %s", name);
	return put_record(release, target->store, err);
}

static bool move_tags(struct release *release, struct error *err)
{
	const struct bake *bake = release->bake;
	struct tagged_image image = { &release->main.index, &release->native.index };
	struct namings namings = { 0 };
	bool moved;

	for (size_t i = 0; i < bake->targets.count; i++)
		if (!prepare_target(release, i, err))
			return false;
	for (size_t i = 0; i < bake->targets.count; i++) {
		for (size_t j = 0; j < bake->targets.items[i].tags.count; j++) {
			struct naming naming = targets_naming(bake, &bake->targets.items[i], j);

			naming.suffix = release->has_native[i] ? naming.suffix : NULL;
			LIST_PUSH(&namings, naming);
		}
	}
	moved = tags_move(namings.items, namings.count, &image, bake->report, err);
	free(namings.items);
	return moved;
}

static bool publish(struct release *release, struct error *err)
{
	for (unsigned tries = 1; !move_tags(release, err); tries++) {
		if (err->kind != ERROR_MISSING || tries == PUBLISH_TRIES) {
			release->bake->lost_blobs = err->kind == ERROR_MISSING;
			return false;
		}
	}
	checkpoint_retire(release->bake->checkpoint);
	return true;
}

static json_t *describe(const struct release *release, uint64_t uploaded)
{
	const struct bake *bake = release->bake;
	const struct target *target = result_leading_target(bake);
	const struct image *previous = cache_previous(bake->cache, target->store, target->tags.items[0]);
	struct outcome outcome = { .digest = &release->main.index.descriptor.digest,
				   .previous = previous ? &previous->root.descriptor.digest : NULL,
				   .layers = bake->image.layers.count,
				   .reused_layers = stack_count_reused(&bake->image),
				   .uploaded_bytes = uploaded };

	if (bake->options->no_tar) {
		outcome.native = outcome.digest;
	} else if (release->has_native[target - bake->targets.items]) {
		outcome.native = &release->native.index.descriptor.digest;
		outcome.native_suffix = bake->format.suffix;
	}
	return result_of_image(bake, &outcome);
}

static bool compose(struct release *release, struct error *err)
{
	const struct bake *bake = release->bake;

	if (!bake->format.tar_type || !bake->format.native_type)
		return manifests_compose(&release->main, bake, bake->format.tar_type != NULL, NULL, err);
	return manifests_compose(&release->native, bake, false, NULL, err) &&
	       manifests_compose(&release->main, bake, true, &release->native.index.descriptor, err);
}

json_t *publish_image(struct bake *bake, struct error *err)
{
	AUTO_FREE bool *has_native = memory_zeroed(bake->targets.count, sizeof(*has_native));
	AUTO_JSON json_t *predicate = record_predicate(bake);
	struct release release = { .bake = bake, .predicate = predicate, .has_native = has_native };
	uint64_t uploaded = bake->report->uploaded_bytes;
	json_t *result = compose(&release, err) && publish(&release, err) ? describe(&release, uploaded) : NULL;

	manifests_release(&release.main);
	manifests_release(&release.native);
	return result;
}
