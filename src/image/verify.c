#include "layer_reader.h"
#include "manifests.h"
#include "scan.h"

struct verifier {
	struct store *store;
	struct report *report;
	struct strings *problems;
	/* Both architectures share their layers, as do both tags of the default format. Those are read once. */
	struct scan first, sibling;
	size_t manifests;
};

static bool same_layer(const struct image *a, const struct image *b, size_t index)
{
	const json_t *left = json_array_get(json_object_get(a->manifest.json, "layers"), index);
	const json_t *right = json_array_get(json_object_get(b->manifest.json, "layers"), index);
	const json_t *notes = json_object_get(left, "annotations"),
		     *other_notes = json_object_get(right, "annotations");

	return digest_equal(&a->layers[index].blob.digest, &b->layers[index].blob.digest) &&
	       a->layers[index].blob.size == b->layers[index].blob.size &&
	       layer_kind(&a->layers[index]) == layer_kind(&b->layers[index]) &&
	       (notes == other_notes || json_equal(notes, other_notes));
}

static bool same_layers(const struct image *a, const struct image *b)
{
	for (size_t i = 0; a->layer_count == b->layer_count && i < a->layer_count; i++)
		if (!same_layer(a, b, i))
			return false;
	return a->layer_count == b->layer_count;
}

static bool verify_manifest(struct verifier *verifier, struct document *manifest, struct error *err)
{
	AUTO(image) *image = image_of_document(verifier->store, manifest, err);
	SCOPED(scan) own = { .image = image, .report = verifier->report, .problems = verifier->problems };

	if (!image)
		return false;
	const struct scan *scan = same_layers(image, verifier->first.image) ? &verifier->first : &own;

	if (verifier->sibling.layers && same_layers(image, verifier->sibling.image))
		scan = &verifier->sibling;
	if (scan == &own && !scan_run(&own, err))
		return false;
	AUTO_JSON json_t *config = manifest_get_config(verifier->store, &image->manifest, err);

	return config && scan_check_manifest(scan, &image->manifest, config, err);
}

static bool verify_index(struct verifier *verifier, const struct document *index, unsigned depth, struct error *err)
{
	const json_t *descriptor;
	size_t i;

	if (!layer_check_version(index->json, err))
		return false;
	if (!scan_check_counts(&verifier->first, index, err) && !scan_note_problem(verifier->problems, err))
		return false;
	json_array_foreach(manifest_children(index), i, descriptor)
	{
		SCOPED(document) child = { 0 };

		if (depth == INDEX_DEPTH_LIMIT || ++verifier->manifests > MANIFEST_COUNT_LIMIT)
			return error_set(err, "the index holds too many manifests");
		bool ok = manifest_get_child(verifier->store, descriptor, &child, err) &&
			  (manifest_children(&child) ? verify_index(verifier, &child, depth + 1, err)
						     : verify_manifest(verifier, &child, err));

		if (!ok && !scan_note_problem(verifier->problems, err))
			return false;
	}
	return true;
}

static bool verify_root(struct verifier *verifier, const struct image *image, struct error *err)
{
	if (manifest_children(&image->root))
		return verify_index(verifier, &image->root, 0, err);
	AUTO_JSON json_t *config = manifest_get_config(verifier->store, &image->manifest, err);

	return config && scan_check_manifest(&verifier->first, &image->manifest, config, err);
}

static bool compare_tags(struct verifier *verifier, struct error *err)
{
	size_t count = verifier->first.image->layer_count, other = verifier->sibling.image->layer_count;

	/* A tool that adds a layer may keep the annotation that names the sibling. */
	if (count != other)
		return error_of_kind(err, ERROR_DAMAGED,
				     "the image has %zu layers, but the sibling that it names has %zu", count, other);
	for (size_t i = 0; i < count; i++)
		if (!scan_check_sibling(&verifier->first, &verifier->sibling, i, err) &&
		    !scan_note_problem(verifier->problems, err))
			return false;
	return true;
}

static bool verify_sibling(struct verifier *verifier, struct error *err)
{
	struct scan *sibling = &verifier->sibling;

	if (sibling->hash_files &&
	    (!scan_run(sibling, err) || (!compare_tags(verifier, err) && !scan_note_problem(verifier->problems, err))))
		return false;
	return verify_index(verifier, &sibling->image->root, 0, err);
}

static bool open_sibling(const struct verifier *verifier, const struct image *image, struct image **sibling,
			 struct error *err)
{
	if (!image_open_sibling(image, sibling, err))
		return scan_note_problem(verifier->problems, err);
	if (!*sibling && manifest_annotation(image->root.json, ANNOTATION_SIBLING_DIGEST))
		report_notice(verifier->report, "the image's %s sibling is not here, so it was not checked",
			      sibling_suffix_for_message(&image->root));
	return true;
}

bool dataset_verify(struct image *image, struct report *report, struct strings *problems, struct dataset_totals *totals,
		    struct error *err)
{
	struct verifier verifier = { .store = image->store, .report = report, .problems = problems };
	AUTO(image) *sibling = NULL;

	if (!open_sibling(&verifier, image, &sibling, err))
		return false;
	verifier.first = (struct scan){ image, report, .problems = problems,
					.hash_files = sibling && !same_layers(image, sibling) };
	verifier.sibling = verifier.first;
	verifier.sibling.image = sibling;
	bool ok = scan_run(&verifier.first, err) &&
		  (verify_root(&verifier, image, err) || scan_note_problem(problems, err)) &&
		  (!sibling || verify_sibling(&verifier, err) || scan_note_problem(problems, err));

	*totals = verifier.first.totals;
	scan_release(&verifier.sibling);
	scan_release(&verifier.first);
	return ok;
}
