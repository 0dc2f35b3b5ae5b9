/* Blobs go first, then manifests from the leaves up, and the tags last. */
#include "databake/image/copy.h"

#include <string.h>

#include "databake/base/pool.h"
#include "databake/base/text.h"
#include "databake/image/catalog.h"
#include "manifests.h"
#include "origin.h"
#include "parts.h"
#include "sibling_tags.h"

/* For a target whose collector takes what was just copied. */
#define COPY_TRIES 3
#define DIGEST_TAG_LENGTH 12
/* Most of the requests that look for signatures find none, so they go at once. */
#define SEARCH_THREADS 16

struct copier {
	struct store *to, *from;
	struct report *report;
	bool is_within_store;
	char *origin;
	struct parts parts;
	const struct part *sibling;
	struct {
		struct descriptor *items;
		size_t count, capacity;
	} blobs;
	struct {
		struct naming *items;
		size_t count, capacity;
	} namings;
	_Atomic uint64_t reused;
	_Atomic bool is_sibling_refused;
};

static void copier_release(struct copier *copier)
{
	parts_release(&copier->parts);
	free(copier->origin);
	free(copier->blobs.items);
	free(copier->namings.items);
}

static const struct document *root_of(const struct copier *copier)
{
	return &copier->parts.items[0]->document;
}

static bool add_blob(struct copier *copier, const json_t *descriptor, struct error *err)
{
	struct descriptor blob;

	if (!descriptor_from_json(&blob, descriptor, err))
		return false;
	LIST_PUSH(&copier->blobs, blob);
	return true;
}

static bool add_blobs(struct copier *copier, const struct document *manifest, struct error *err)
{
	const json_t *layers = json_object_get(manifest->json, "layers");

	for (size_t i = 0; i < json_array_size(layers); i++)
		if (!add_blob(copier, json_array_get(layers, i), err))
			return false;
	return manifest_children(manifest) || add_blob(copier, json_object_get(manifest->json, "config"), err);
}

static bool collect(struct copier *copier, const struct copy_request *request, const char *tag, struct error *err)
{
	struct parts *parts = &copier->parts;
	SCOPED(document) root = { 0 };

	if (!store_get_manifest(copier->from, request->name, &root, err) ||
	    !parts_collect(parts, copier->from, &root, tag, copier->is_within_store ? PARTS_TO_TAG : PARTS_TO_COPY,
			   SEARCH_THREADS, err))
		return false;
	if (!parts_sibling(parts) && manifest_annotation(root_of(copier)->json, ANNOTATION_SIBLING_DIGEST) &&
	    !parts_remake_sibling(parts))
		report_notice(copier->report,
			      "the image's %s sibling is not at the source, so it is not copied: to get it, copy the "
			      "image from where it was built",
			      sibling_suffix_for_message(root_of(copier)));
	copier->sibling = parts_sibling(parts);
	for (size_t i = 0; i < parts->count; i++)
		if (!add_blobs(copier, &parts->items[i]->document, err))
			return false;
	return true;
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

static bool has_layer(const json_t *layers, const json_t *layer)
{
	for (size_t i = 0; i < json_array_size(layers); i++)
		if (json_equal(json_array_get(layers, i), layer))
			return true;
	return false;
}

/* cosign's older form keeps all of an image's signatures under one tag, and the target may have some of its own. */
static bool put_under_tag(struct store *to, const struct part *part, struct error *err)
{
	SCOPED(document) present = { 0 };
	SCOPED(document) merged = { 0 };

	if (!manifest_get_if_any(to, part->tag, &present, err))
		return false;
	if (present.json && !attachment_subject(part->tag, &present, &(struct digest){ 0 }))
		return error_set(err, "the tag %s names something else", part->tag);
	AUTO_JSON json_t *manifest = json_deep_copy(part->document.json);
	json_t *layers = json_object_get(manifest, "layers"), *theirs = json_object_get(present.json, "layers");

	for (size_t i = 0; i < json_array_size(theirs); i++)
		if (!has_layer(layers, json_array_get(theirs, i)))
			json_array_append(layers, json_array_get(theirs, i));
	if (json_equal(manifest, part->document.json))
		return store_put_manifest(to, part->tag, &part->document, err);
	document_from_json(&merged, part->document.descriptor.media_type, TAKE(manifest));
	return store_put_manifest(to, part->tag, &merged, err);
}

/* Stores the parts of one role. TAG needs only the image's own, so a refusal of any other costs only a warning. */
static bool put_role(void *context, size_t role, struct error *err)
{
	struct copier *copier = context;

	for (size_t i = copier->parts.count; i--;) {
		const struct part *part = copier->parts.items[i];

		if (part->role != role || (part->tag ? put_under_tag(copier->to, part, err)
						     : store_put_manifest(copier->to, NULL, &part->document, err)))
			continue;
		if (role == PART_IMAGE || err->kind != ERROR_FAILED || store_reference(copier->to)->layout)
			return false;
		report_warning(copier->report, "%s was not stored: %s",
			       role == PART_SIBLING ? "the image's sibling" : "the provenance or a signature",
			       err->message);
		if (role == PART_SIBLING) {
			copier->is_sibling_refused = true;
			break;
		}
	}
	return true;
}

static bool copy_all(struct copier *copier, struct error *err)
{
	struct tagged_image image = { root_of(copier), NULL, !store_reference(copier->to)->layout };

	copier->reused = 0;
	if ((!copier->is_within_store && !copy_blobs(copier, err)) ||
	    !pool_each(PART_ATTACHED + 1, PART_ATTACHED + 1, put_role, copier, err))
		return false;
	if (copier->sibling && !copier->is_sibling_refused)
		image.sibling = &copier->sibling->document;
	for (size_t i = 0; i < copier->namings.count && !image.sibling; i++)
		copier->namings.items[i].suffix = NULL;
	return tags_check_served(copier->to, image.root, image.sibling, err) &&
	       tags_move(copier->namings.items, copier->namings.count, &image, copier->report, err);
}

/* Finds out before the first upload what the target is known to refuse. */
static bool check_limits(const struct copier *copier, struct error *err)
{
	struct store_limits limits = store_limits(copier->to);

	for (size_t i = 0; limits.layers && i < copier->parts.count; i++) {
		size_t layers = json_array_size(json_object_get(copier->parts.items[i]->document.json, "layers"));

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

/* By the sibling's layers; NULL when there is no sibling, or no tag for it. */
static const char *choose_suffix(const struct copier *copier, const char *tag)
{
	for (size_t i = 0; i < copier->parts.count; i++) {
		const struct part *part = copier->parts.items[i];
		const char *suffix = sibling_suffix_of_type(manifest_layer_type(&part->document));

		if (part->role != PART_SIBLING || manifest_children(&part->document))
			continue;
		if (strlen(tag) + strlen(suffix) <= TAG_LIMIT)
			return suffix;
		report_warning(copier->report, "the tag is too long to have a %s sibling", suffix);
		break;
	}
	return NULL;
}

static bool choose_tags(const struct copier *copier, const struct copy_request *request, const char *source_tag,
			struct strings *tags, struct error *err)
{
	const struct digest *digest = &root_of(copier)->descriptor.digest;
	struct naming naming = { copier->to, source_tag, copier->origin };
	char *tag = NULL;

	for (size_t i = 0; i < request->tags->count; i++)
		if (!strings_contain(tags, request->tags->items[i]))
			strings_add(tags, request->tags->items[i]);
	if (tags->count || (!source_tag && !store_reference(copier->to)->layout))
		return true;
	/* A layout lists only what has a tag, and `latest` may be another image's. */
	if (!source_tag)
		tag = string_copy_n(digest_format(digest).text + DIGEST_HEX_OFFSET, DIGEST_TAG_LENGTH);
	else
		tag = request->may_qualify ? origin_choose_tag(&naming, copier->from, digest, err)
					   : string_copy(source_tag);
	if (tag)
		LIST_PUSH(tags, tag);
	return tag != NULL;
}

static bool add_naming(struct copier *copier, const struct copy_request *request, const char *tag, struct error *err)
{
	struct naming naming = { copier->to, tag, copier->origin, choose_suffix(copier, tag) };
	AUTO_FREE char *stem = sibling_stem(tag), *noted = store_get_origin(copier->to, tag);
	const struct document *root = root_of(copier);
	struct image_totals totals;

	if (stem && strings_contain(request->tags, stem))
		return error_of_kind(err, ERROR_USAGE, "the tag %s is also that of the sibling of %s", tag, stem) ||
		       error_hint(err, "leave it out: it is written with %s", stem);
	if (!sibling_check_free(copier->to, tag, root, err) ||
	    !origin_check(&naming, request->tags->count > 0, copier->from, &root->descriptor.digest, err))
		return false;
	/* An image that was built into this layout has no origin, and gains none by another tag. */
	if (copier->is_within_store && !noted) {
		AUTO_FREE char *own = origin_of(copier->to, NULL);

		naming.origin = strcmp(own, copier->origin) == 0 ? NULL : copier->origin;
	}
	LIST_PUSH(&copier->namings, naming);
	return tags_check(&naming, tags_read_totals(root, &totals) ? &totals : NULL, err);
}

bool image_copy(const struct copy_request *request, struct copy_result *result, struct error *err)
{
	SCOPED(copier)
	copier = { request->to, request->from, request->report,
		   reference_same_store(store_reference(request->to), store_reference(request->from)),
		   origin_of(request->from, request->source_tag) };
	const char *source_tag = request->source_tag ? origin_plain_tag(copier.origin, request->source_tag) : NULL;

	if (!collect(&copier, request, source_tag, err) || !store_check_write(copier.to, err) ||
	    !check_limits(&copier, err) || !choose_tags(&copier, request, source_tag, &result->tags, err))
		return false;
	for (size_t i = 0; i < result->tags.count; i++)
		if (!add_naming(&copier, request, result->tags.items[i], err))
			return false;
	for (unsigned tries = 1; !copy_all(&copier, err); tries++)
		if (err->kind != ERROR_MISSING || tries == COPY_TRIES)
			return false;
	result->digest = root_of(&copier)->descriptor.digest;
	result->blobs = copier.is_within_store ? 0 : copier.blobs.count;
	result->reused_blobs = copier.reused;
	return true;
}

void copy_result_release(struct copy_result *result)
{
	strings_release(&result->tags);
}
