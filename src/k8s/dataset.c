#include "databake/k8s/dataset.h"

#include <string.h>

#include "databake/k8s/pod.h"
#include "databake/layer/sibling.h"
#include "databake/tree/path.h"

/* Operators make the names of pods and services from a job's, and those have 63 bytes. */
#define STEM_LIMIT 40

json_t *k8s_pinned(const struct reference *reference, const char *tag, const struct digest *digest)
{
	AUTO_FREE char *text = reference_format(reference, tag, digest);

	return json_pack("{s:s, s:s}", "reference", text, "digest", digest_format(digest).text);
}

static bool has_layers_of(const struct image *image, const char *format)
{
	return image->layer_count && strstr(image->layers[0].blob.media_type, format);
}

static json_t *pin_sibling(struct image *image, const struct reference *reference, struct error *err)
{
	const struct document *root = &image->root;
	const char *tag = reference->tag, *digest = manifest_annotation(root->json, ANNOTATION_SIBLING_DIGEST);
	AUTO_FREE char *sibling_tag = tag ? string_format("%s" EROFS_TAG_SUFFIX, tag) : NULL;
	struct digest parsed;

	if (has_layers_of(image, "erofs"))
		return k8s_pinned(reference, tag, &root->descriptor.digest);
	if (digest && !digest_parse(&parsed, digest))
		digest = NULL;
	AUTO(image) *sibling = digest ? image_open(image->store, digest, err) : NULL;

	if (sibling && has_layers_of(sibling, "erofs"))
		return k8s_pinned(reference, tag && reference_is_tag(sibling_tag) ? sibling_tag : NULL, &parsed);
	if (sibling || !digest) {
		error_set(err, "the image has no EROFS layers for --native");
		error_hint(err, "leave out --native, or build it with --format erofs");
	} else if (err->kind == ERROR_MISSING) {
		error_wrap(err, "find the image's sibling");
		error_hint(err, "copy the tag %s%s to this registry too", tag ? tag : "TAG",
			   sibling_suffix_for_message(root));
	}
	return NULL;
}

static bool check_layers(struct image *image, const struct dataset_use *use, struct report *report, struct error *err)
{
	struct image *ranged;

	if (use->lazy || use->csi) {
		if (!image_by_ranges(image, &ranged, err))
			return false;
		if (!ranged && use->csi)
			report_warning(report, "the image has only tar layers here, so the node driver pulls it whole");
		return ranged || use->csi ||
		       error_set(err, "--lazy needs filesystem layers, and the image has only tar layers here") ||
		       error_hint(err, "build it with --format erofs, and copy its " EROFS_TAG_SUFFIX " tag with it");
	}
	if (has_layers_of(image, "squashfs"))
		return error_set(err, "no container runtime mounts SquashFS layers") ||
		       error_hint(err, "name a tag with tar layers, or attach it with --csi or --lazy");
	if (!use->sibling && has_layers_of(image, "erofs"))
		report_warning(report, "the image has EROFS layers, which only containerd's EROFS snapshotter mounts");
	return true;
}

/* Tar layers would have to be read whole, so they are taken on trust. */
static bool check_sub_path(struct image *image, const char *path, struct error *err)
{
	SCOPED(node_list) owner = { 0 };
	struct image *ranged = NULL;

	if (path && *path && !image_by_ranges(image, &ranged, err))
		return false;
	if (!ranged)
		return true;
	const struct node *node = image_find(ranged, path, true, &owner, err);

	if (node && node->type == NODE_DIR)
		return true;
	if (node)
		error_set(err, "%s is not a directory", path);
	else if (err->kind != ERROR_MISSING)
		return false;
	error_wrap(err, "--sub-path");
	return error_hint(err, "`databake ls IMAGE` shows the dataset's directories");
}

json_t *k8s_pin_image(struct image *image, const struct reference *reference, const struct dataset_use *use,
		      struct report *report, struct error *err)
{
	if (!check_layers(image, use, report, err) || !check_sub_path(image, use->sub_path, err))
		return NULL;
	return use->sibling ? pin_sibling(image, reference, err)
			    : k8s_pinned(reference, reference->tag, &image->root.descriptor.digest);
}

char *k8s_name_after(const char *reference, const char *suffix)
{
	const char *last = path_name(reference);
	AUTO_FREE char *repository = string_copy_n(reference, (size_t)(last - reference) + strcspn(last, ":@"));
	AUTO_FREE char *name = k8s_unique_label(path_name(repository), repository, STEM_LIMIT);

	return string_format("%s%s", name, suffix);
}
