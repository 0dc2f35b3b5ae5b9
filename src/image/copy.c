/* `push` and `pull -o`: blobs first, then manifests from the leaves up, and the tag last. */
#include <string.h>

#include "databake/base/pool.h"
#include "databake/base/text.h"
#include "databake/image/dataset.h"
#include "databake/image/tags.h"
#include "manifests.h"

/* Of all the manifests, which stay in memory until the blobs are copied. */
#define WEIGHT_LIMIT (512 * MiB)
/* For a target whose collector takes what was just copied. */
#define COPY_TRIES 3

struct documents {
	struct document *items;
	size_t count, capacity;
};

static void documents_release(struct documents *documents)
{
	for (size_t i = 0; i < documents->count; i++)
		document_release(&documents->items[i]);
	free(documents->items);
}

struct copier {
	struct store *to, *from;
	struct report *report;
	/* Each lists children before their parents. */
	struct documents image, native, referrers;
	size_t manifest_count;
	uint64_t weight; /* of those manifests */
	struct {
		struct descriptor *items;
		size_t count, capacity;
	} blobs;
	_Atomic uint64_t reused;
};

static void copier_release(struct copier *copier)
{
	documents_release(&copier->image);
	documents_release(&copier->native);
	documents_release(&copier->referrers);
	free(copier->blobs.items);
}

static bool add_blob(struct copier *copier, const json_t *descriptor, struct error *err)
{
	struct descriptor blob;

	if (!descriptor_from_json(&blob, descriptor, err))
		return false;
	LIST_PUSH(&copier->blobs, blob);
	return true;
}

static bool collect_child(struct copier *copier, const json_t *descriptor, struct documents *into, unsigned depth,
			  struct error *err);

/* Takes the content of `document`. */
static bool collect(struct copier *copier, struct document *document, struct documents *into, unsigned depth,
		    struct error *err)
{
	const json_t *children = manifest_children(document), *descriptor;
	size_t i;

	copier->weight += document_weight(&document->bytes);
	if (depth > INDEX_DEPTH_LIMIT || ++copier->manifest_count > MANIFEST_COUNT_LIMIT ||
	    copier->weight > WEIGHT_LIMIT)
		return error_set(err, "the image has too many manifests");
	/* A later format may keep parts where this version would not look for them. */
	if (!layer_check_version(document->json, err))
		return false;
	json_array_foreach(children, i, descriptor)
	{
		if (!collect_child(copier, descriptor, into, depth + 1, err))
			return false;
	}
	json_array_foreach(json_object_get(document->json, "layers"), i, descriptor)
	{
		if (!add_blob(copier, descriptor, err))
			return false;
	}
	if (!children && !add_blob(copier, json_object_get(document->json, "config"), err))
		return false;
	LIST_PUSH(into, *document);
	*document = (struct document){ 0 };
	return true;
}

static bool collect_child(struct copier *copier, const json_t *descriptor, struct documents *into, unsigned depth,
			  struct error *err)
{
	SCOPED(document) child = { 0 };

	return manifest_get_child(copier->from, descriptor, &child, err) && collect(copier, &child, into, depth, err);
}

static const struct document *top_of(const struct documents *documents)
{
	return &documents->items[documents->count - 1];
}

static bool collect_referrers(struct copier *copier, const struct documents *subject, struct error *err)
{
	AUTO_JSON json_t *referrers = store_referrers(copier->from, &top_of(subject)->descriptor.digest, NULL, err);
	const json_t *descriptor;
	size_t i;

	json_array_foreach(referrers, i, descriptor)
	{
		/* The fallback tag's list outlives a manifest that was deleted. */
		if (!collect_child(copier, descriptor, &copier->referrers, 0, err) && err->kind != ERROR_MISSING)
			return error_wrap(err, "read the image's referrers");
	}
	return referrers || error_wrap(err, "list the image's referrers");
}

static bool collect_all(struct copier *copier, const char *name, struct error *err)
{
	SCOPED(document) root = { 0 };
	SCOPED(document) native = { 0 };
	bool has_native = false;

	if (!store_get_manifest(copier->from, name, &root, err) ||
	    !manifest_get_sibling(copier->from, &root, &native, &has_native, err))
		return false;
	if (!has_native && manifest_annotation(root.json, ANNOTATION_SIBLING_DIGEST))
		report_notice(copier->report, "the image's %s sibling is not at the source, so it is not copied",
			      sibling_suffix_for_message(&root));
	if (!collect(copier, &root, &copier->image, 0, err) || !collect_referrers(copier, &copier->image, err))
		return false;
	return !has_native ||
	       (collect(copier, &native, &copier->native, 0, err) && collect_referrers(copier, &copier->native, err));
}

/* The largest start first, so that none is left to run alone at the end. */
static int by_falling_size(const void *left, const void *right)
{
	const struct descriptor *a = left, *b = right;

	return a->size != b->size ? (a->size < b->size) - (a->size > b->size)
				  : memcmp(&a->digest, &b->digest, DIGEST_SIZE);
}

static bool copy_blob(void *context, size_t index, struct error *err)
{
	struct copier *copier = context;
	const struct descriptor *blob = &copier->blobs.items[index];
	bool present = false;

	if (!store_has_blob(copier->to, blob, &present, err) ||
	    (!present && !store_copy_blob(copier->to, copier->from, blob, err)))
		return error_wrap(err, "copy blob %s", digest_format(&blob->digest).text);
	if (present) {
		copier->reused++;
		REPORT_ADD(copier->report, done_bytes, blob->size);
	}
	return true;
}

static bool copy_blobs(struct copier *copier, struct error *err)
{
	struct descriptor *blobs = copier->blobs.items;
	unsigned source_workers = store_workers(copier->from), target_workers = store_workers(copier->to);
	uint64_t bytes = 0;
	size_t count = 0;

	if (blobs)
		qsort(blobs, copier->blobs.count, sizeof(*blobs), by_falling_size);
	for (size_t i = 0; blobs && i < copier->blobs.count; i++) {
		if (!count || by_falling_size(&blobs[count - 1], &blobs[i]) != 0) {
			bytes += blobs[i].size;
			blobs[count++] = blobs[i];
		}
	}
	copier->blobs.count = count;
	report_phase(copier->report, "copying", bytes);
	return pool_each(MAX(source_workers, target_workers), count, copy_blob, copier, err);
}

static bool put_documents(struct store *to, const struct documents *documents, struct error *err)
{
	for (size_t i = 0; i < documents->count; i++)
		if (!store_put_manifest(to, NULL, &documents->items[i], err))
			return false;
	return true;
}

/* TAG works without these, so a registry that does not know their media types costs only a warning. */
static bool tolerate_refusal(const struct copier *copier, const char *what, const struct error *err)
{
	if (err->kind != ERROR_FAILED || store_reference(copier->to)->layout)
		return false;
	report_warning(copier->report, "%s was not stored: %s", what, err->message);
	return true;
}

/* By the sibling's layers; NULL when there is no sibling, or no tag for it. */
static const char *choose_suffix(const struct copier *copier, const char *tag)
{
	if (!copier->native.count || !tag)
		return NULL;
	const char *suffix = sibling_suffix_of_type(manifest_layer_type(&copier->native.items[0]));

	if (strlen(tag) + strlen(suffix) <= TAG_LIMIT)
		return suffix;
	report_warning(copier->report, "the tag is too long to have a %s sibling", suffix);
	return NULL;
}

/* Where a layout does not say from which repository the image came, its directory stands for one. */
static char *origin_of(struct store *store, const char *tag)
{
	char *noted = store_get_origin(store, tag);

	if (noted)
		return noted;
	const struct reference *reference = store_reference(store);
	AUTO_FREE char *dir = reference->layout ? realpath(reference->layout, NULL) : NULL;
	AUTO_FREE char *name = dir ? string_format("oci:%s", dir) : reference_format(reference, NULL, NULL);
	SCOPED(buffer) origin = { 0 };

	text_add_printable(&origin, name);
	return buffer_take(&origin);
}

/*
 * In a layout, only a newer image of the same repository takes a tag without a word. Where the layout does not say
 * whose its image is, the source tells by having it too.
 */
static bool check_origin(const struct copier *copier, const struct naming *naming, bool is_chosen, struct error *err)
{
	const char *layout = store_reference(copier->to)->layout;
	AUTO_FREE char *origin = store_get_origin(copier->to, naming->tag);
	SCOPED(document) present = { 0 };
	SCOPED(document) original = { 0 };

	if (layout && !manifest_get_if_any(copier->to, naming->tag, &present, err))
		return false;
	if (!present.json || digest_equal(&present.descriptor.digest, &top_of(&copier->image)->descriptor.digest))
		return true;
	if (origin ? strcmp(origin, naming->origin) == 0
		   : store_get_manifest(copier->from, digest_format(&present.descriptor.digest).text, &original, err))
		return true;
	/* tags_move() then keeps it under another tag. */
	if (is_chosen)
		return origin || store_set_origin(copier->to, naming->tag, "another repository", err);
	error_set(err, "the layout %s already has the tag %s, for an image %s %s", layout, naming->tag,
		  origin ? "of" : "that is not in", origin ? origin : naming->origin);
	return error_hint(err, "name the tag that this image should get there, as oci:%s:TAG", layout);
}

static bool copy_all(struct copier *copier, struct naming naming, struct error *err)
{
	struct tagged_image image = { top_of(&copier->image), copier->native.count ? top_of(&copier->native) : NULL,
				      !store_reference(copier->to)->layout };

	copier->reused = 0;
	if (!copy_blobs(copier, err) || !put_documents(copier->to, &copier->image, err))
		return false;
	if (!put_documents(copier->to, &copier->referrers, err) &&
	    !tolerate_refusal(copier, "the provenance or a signature", err))
		return false;
	if (!put_documents(copier->to, &copier->native, err)) {
		if (!tolerate_refusal(copier, "the image's sibling", err))
			return false;
		image.sibling = NULL;
		naming.suffix = NULL;
	}
	return tags_check_served(copier->to, image.root, image.sibling, err) &&
	       (!naming.tag || tags_move(&naming, 1, &image, copier->report, err));
}

/* Finds out before the first upload what the target is known to refuse. */
static bool check_limits(const struct copier *copier, struct error *err)
{
	struct store_limits limits = store_limits(copier->to);

	for (size_t i = 0; limits.layers && i < copier->image.count; i++) {
		size_t layers = json_array_size(json_object_get(copier->image.items[i].json, "layers"));

		if (layers > limits.layers) {
			error_set(err, "the image has %zu layers, and %s takes at most %u", layers, limits.name,
				  limits.layers);
			return error_hint(err, "build it with a larger --layer-size");
		}
	}
	for (size_t i = 0; limits.blob_size && i < copier->blobs.count; i++) {
		if (copier->blobs.items[i].size > limits.blob_size) {
			error_set(err, "the image has a layer of %s, and %s takes at most %s",
				  text_of_size(copier->blobs.items[i].size).text, limits.name,
				  text_of_size(limits.blob_size).text);
			return error_hint(err, "build it with a smaller --max-layer-size");
		}
	}
	return true;
}

bool dataset_copy(struct store *to, const char *tag, bool is_chosen, struct store *from, const char *name,
		  struct report *report, struct dataset_copy *result, struct error *err)
{
	SCOPED(copier) copier = { .to = to, .from = from, .report = report };
	AUTO_FREE char *origin = origin_of(from, name);
	struct naming naming = { to, tag, origin };
	struct image_totals totals;

	if (!collect_all(&copier, name, err) || !store_check_write(to, err) || !check_limits(&copier, err))
		return false;
	naming.suffix = choose_suffix(&copier, tag);
	if (tag && (!check_origin(&copier, &naming, is_chosen, err) ||
		    !tags_check(&naming, tags_read_totals(top_of(&copier.image), &totals) ? &totals : NULL, err)))
		return false;
	for (unsigned tries = 1; !copy_all(&copier, naming, err); tries++)
		if (err->kind != ERROR_MISSING || tries == COPY_TRIES)
			return false;
	*result = (struct dataset_copy){ top_of(&copier.image)->descriptor.digest, copier.blobs.count, copier.reused };
	return true;
}
