/* Tells by content whether the tag TAG-erofs or TAG-squashfs belongs to TAG, and whether the two agree. */
#include "sibling_tags.h"

#include <string.h>

#include "databake/base/cancel.h"
#include "databake/base/text.h"
#include "databake/oci/provenance.h"
#include "manifests.h"

/* On a copy of an image's index that takes the place of a sibling which the image lacks: that index's digest. */
#define ANNOTATION_STANDS_FOR "io.databake.stands-for"
/* How often an absent TAG is asked for again, over 1.5 s in all, when its sibling exists. */
#define STEM_TRIES 6

static bool names(const struct document *holder, const char *key, const struct document *named)
{
	const char *digest = manifest_annotation(holder->json, key);

	return digest && named->json && strcmp(digest, digest_format(&named->descriptor.digest).text) == 0;
}

bool tags_agree(const struct document *root, const struct document *sibling)
{
	return names(root, ANNOTATION_SIBLING_DIGEST, sibling) || names(sibling, ANNOTATION_STANDS_FOR, root);
}

bool sibling_is_stand_in(const struct document *sibling)
{
	return manifest_annotation(sibling->json, ANNOTATION_STANDS_FOR) != NULL;
}

void sibling_make_stand_in(struct document *stand_in, const struct document *root)
{
	json_t *copy = json_deep_copy(root->json);

	if (!json_is_object(json_object_get(copy, "annotations")))
		json_object_set_new(copy, "annotations", json_object());
	json_object_set_new(json_object_get(copy, "annotations"), ANNOTATION_STANDS_FOR,
			    json_string(digest_format(&root->descriptor.digest).text));
	document_from_json(stand_in, root->descriptor.media_type, copy);
}

bool tags_is_sibling(struct store *store, const char *tag, const struct document *manifest, bool *is_sibling,
		     struct error *err)
{
	SCOPED(document) child = { 0 };
	const char *type;

	*is_sibling = sibling_is_stand_in(manifest);
	if (*is_sibling || !manifest_children(manifest) || !manifest_annotation(manifest->json, ANNOTATION_FORMAT) ||
	    manifest_annotation(manifest->json, ANNOTATION_SIBLING_DIGEST) ||
	    manifest_annotation(manifest->json, ANNOTATION_NO_TAR))
		return true;
	/* Where a collector has taken its manifests, the index alone has to tell. */
	if (!manifest_get_child(store, json_array_get(manifest_children(manifest), 0), &child, err) &&
	    err->kind != ERROR_MISSING)
		return false;
	type = manifest_layer_type(&child);
	if (child.json && (text_after(type, MEDIA_TAR) || !text_ends_with(tag, sibling_suffix_of_type(type))))
		return true;
	/* The first release did not mark what it built with --no-tar. But only a dataset has a record of its own. */
	if (provenance_exists(store, &manifest->descriptor.digest, err))
		return true;
	*is_sibling = err->kind == ERROR_MISSING;
	return *is_sibling;
}

bool sibling_get(const struct naming *naming, const char *suffix, const struct document *root, struct document *sibling,
		 bool *is_ours, struct error *err)
{
	AUTO_FREE char *tag = string_format("%s%s", naming->tag, suffix), *origin = NULL;

	*is_ours = true;
	if (reference_is_tag(tag) && !manifest_get_if_any(naming->store, tag, sibling, err))
		return false;
	if (!sibling->json || tags_agree(root, sibling))
		return true;
	/* In a layout, it may have been copied by itself, and from elsewhere. */
	origin = store_get_origin(naming->store, tag);
	*is_ours = !origin || (naming->origin && strcmp(origin, naming->origin) == 0);
	return !*is_ours || tags_is_sibling(naming->store, tag, sibling, is_ours, err);
}

bool sibling_refuse(const struct naming *naming, struct error *err)
{
	AUTO_FREE char *name = reference_format(store_reference(naming->store), naming->tag, NULL);

	error_set(err, "%s%s names an image that is not the sibling of %s, and would be replaced", name, naming->suffix,
		  naming->tag);
	return error_hint(err, "choose another tag than %s, or give that image another tag and remove %s%s",
			  naming->tag, naming->tag, naming->suffix);
}

bool sibling_check_free(struct store *store, const char *tag, const struct document *image, struct error *err)
{
	AUTO_FREE char *stem = sibling_stem(tag);
	SCOPED(document) root = { 0 };
	SCOPED(document) present = { 0 };

	if (!stem || !reference_is_tag(stem))
		return true;
	if (!manifest_get_if_any(store, stem, &root, err) || !manifest_get_if_any(store, tag, &present, err))
		return false;
	if (!tags_agree(&root, &present) || tags_agree(&root, image))
		return true;
	error_set(err, "the tag %s is that of the sibling of %s, and would serve other files than %s", tag, stem, stem);
	return error_hint(err, "choose another tag, or move both by naming %s", stem);
}

bool sibling_get_pair(const struct naming *naming, struct document *root, struct document *sibling, bool *is_ours,
		      struct error *err)
{
	*is_ours = true;
	if (!manifest_get_if_any(naming->store, naming->tag, root, err) ||
	    (naming->suffix && !sibling_get(naming, naming->suffix, root, sibling, is_ours, err)))
		return false;
	/* A racing build may have written the sibling just now, and its TAG follows with the next request. */
	for (unsigned tries = 0; tries < STEM_TRIES && sibling->json && !root->json; tries++)
		if (!cancel_sleep(0.1 * tries, err) || !manifest_get_if_any(naming->store, naming->tag, root, err))
			return false;
	return true;
}

bool tags_read_totals(const struct document *index, struct image_totals *totals)
{
	const char *files = manifest_annotation(index->json, ANNOTATION_FILES);
	const char *bytes = manifest_annotation(index->json, ANNOTATION_BYTES);

	return files && bytes && text_to_u64(files, &totals->files) && text_to_u64(bytes, &totals->bytes);
}

bool tags_check(const struct naming *naming, const struct image_totals *totals, struct error *err)
{
	struct image_totals held;
	SCOPED(document) root = { 0 };
	SCOPED(document) sibling = { 0 };
	bool is_ours;

	if (!naming->suffix)
		return true;
	if (!sibling_get_pair(naming, &root, &sibling, &is_ours, err))
		return error_wrap(err, "find out whether %s%s may be replaced", naming->tag, naming->suffix);
	if (is_ours && !root.json && totals && tags_read_totals(&sibling, &held))
		is_ours = held.files == totals->files && held.bytes == totals->bytes;
	return is_ours || sibling_refuse(naming, err);
}

static bool verify_pair(struct store *store, const char *stem, const char *suffix, struct strings *problems,
			struct error *err)
{
	AUTO_FREE char *tag = string_format("%s%s", stem, suffix);
	SCOPED(document) sibling = { 0 };
	SCOPED(document) root = { 0 };
	bool is_sibling = false;

	if (!reference_is_tag(tag) || !reference_is_tag(stem))
		return true;
	if (!manifest_get_if_any(store, tag, &sibling, err) ||
	    (sibling.json && !manifest_get_if_any(store, stem, &root, err)))
		return false;
	if (!manifest_annotation(root.json, ANNOTATION_FORMAT) || tags_agree(&root, &sibling) ||
	    digest_equal(&root.descriptor.digest, &sibling.descriptor.digest))
		return true;
	if (!tags_is_sibling(store, tag, &sibling, &is_sibling, err))
		return false;
	if (is_sibling)
		LIST_PUSH(problems, string_format("the tags %s and %s disagree: they name two different builds; "
						  "`databake tag HOST/REPO:%s %s` makes the second follow the first",
						  stem, tag, stem, stem));
	return true;
}

bool tags_verify(struct store *store, const char *tag, struct report *report, struct strings *problems,
		 struct error *err)
{
	AUTO_FREE char *stem = sibling_stem(tag);
	bool ok = !stem || verify_pair(store, stem, tag + strlen(stem), problems, err);

	for (const char *const *suffix = sibling_suffixes; ok && *suffix; suffix++)
		ok = verify_pair(store, tag, *suffix, problems, err);
	if (ok || err->kind == ERROR_CANCELLED || err->kind == ERROR_TRANSIENT)
		return ok;
	/* Some registries refuse to say that a tag is absent. */
	report_notice(report, "%s was not compared with its sibling's tag: %s", tag, err->message);
	return true;
}
