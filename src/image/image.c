#include <string.h>

#include "layer_reader.h"
#include "manifests.h"

#if defined(__aarch64__)
#define ARCHITECTURE "arm64"
#elif defined(__x86_64__)
#define ARCHITECTURE "amd64"
#else
#define ARCHITECTURE ""
#endif

#define LAYER_COUNT_LIMIT 30000 /* more than a manifest of the usual size limit can hold */

/* BuildKit files its attestations under the architecture "unknown". */
static const json_t *choose_platform(const json_t *children)
{
	const json_t *first = NULL, *child;
	size_t i;

	json_array_foreach(children, i, child)
	{
		const json_t *platform = json_object_get(child, "platform");
		const char *architecture = json_string_value(json_object_get(platform, "architecture"));
		const char *os = json_string_value(json_object_get(platform, "os"));

		if (architecture && os && strcmp(architecture, ARCHITECTURE) == 0 && strcmp(os, "linux") == 0)
			return child;
		if (!first && (!architecture || strcmp(architecture, "unknown") != 0))
			first = child;
	}
	return first;
}

static bool find_manifest(struct image *image, struct error *err)
{
	image->manifest =
		(struct document){ .descriptor = image->root.descriptor, .json = json_incref(image->root.json) };
	buffer_add(&image->manifest.bytes, image->root.bytes.data, image->root.bytes.size);
	for (unsigned depth = 0; layer_check_version(image->manifest.json, err); depth++) {
		const json_t *children = manifest_children(&image->manifest), *chosen = choose_platform(children);
		SCOPED(document) child = { 0 };

		if (!children)
			return true;
		if (!chosen || depth == INDEX_DEPTH_LIMIT)
			return error_set(err, "the index leads to no image");
		if (!manifest_get_child(image->store, chosen, &child, err)) {
			/* The image is there, so a part that is not is damage. */
			if (err->kind == ERROR_MISSING)
				err->kind = ERROR_DAMAGED;
			return false;
		}
		document_release(&image->manifest);
		image->manifest = child;
		child = (struct document){ 0 };
	}
	return false;
}

static bool read_layers(struct image *image, struct error *err)
{
	const json_t *layers = json_object_get(image->manifest.json, "layers");
	size_t count = json_array_size(layers);

	if (count > LAYER_COUNT_LIMIT)
		return error_set(err, "the image has %zu layers, more than the limit of %d", count, LAYER_COUNT_LIMIT);
	if (!json_is_array(layers))
		return error_set(err,
				 "the manifest is not that of an OCI or Docker image: it has no valid list of layers");
	image->layers = memory_zeroed(count + 1, sizeof(*image->layers));
	image->readers = memory_zeroed(count + 1, sizeof(*image->readers));
	for (size_t i = 0; i < count; i++) {
		if (!layer_info_from_json(&image->layers[i], json_array_get(layers, i), err))
			return error_wrap(err, "layer %zu", i + 1);
		if (store_reference(image->store)->is_file)
			image->layers[i].is_file = image->layers[i].has_times = true;
	}
	if (!(image->limits = image_limits_open(image->layers, count, err)))
		return false;
	for (size_t i = 0; i < count; i++)
		image->readers[i] = layer_reader_new(image->store, &image->layers[i], i, image->limits);
	image->layer_count = count;
	return true;
}

struct image *image_of_document(struct store *store, struct document *root, struct error *err)
{
	AUTO(image) *image = NEW(struct image);

	image->store = store;
	image->root = *root;
	*root = (struct document){ 0 };
	return find_manifest(image, err) && read_layers(image, err) ? TAKE(image) : NULL;
}

struct image *image_open(struct store *store, const char *name, struct error *err)
{
	SCOPED(document) root = { 0 };

	return store_get_manifest(store, name, &root, err) ? image_of_document(store, &root, err) : NULL;
}

bool image_open_sibling(const struct image *image, struct image **sibling, struct error *err)
{
	SCOPED(document) sibling_root = { 0 };
	bool found;

	*sibling = NULL;
	if (!manifest_get_sibling(image->store, &image->root, &sibling_root, &found, err))
		return false;
	if (found)
		*sibling = image_of_document(image->store, &sibling_root, err);
	return !found || *sibling;
}

static bool has_only_filesystems(const struct image *image)
{
	for (size_t i = 0; i < image->layer_count; i++)
		if (layer_kind(&image->layers[i]) != LAYER_FILESYSTEM)
			return false;
	return true;
}

/* A tool that changes an image's layers may keep the annotation that names its sibling. */
static bool claims_same_members(const struct image *image, const struct image *sibling)
{
	for (size_t i = 0; image->layer_count == sibling->layer_count && i < image->layer_count; i++) {
		const struct layer_info *a = &image->layers[i], *b = &sibling->layers[i];

		if (!a->ours || !b->ours || a->files != b->files || a->bytes != b->bytes ||
		    strcmp(a->first, b->first) != 0 || strcmp(a->last, b->last) != 0)
			return false;
	}
	return image->layer_count == sibling->layer_count;
}

bool image_by_ranges(struct image *image, struct image **ranged, struct error *err)
{
	*ranged = image;
	if (has_only_filesystems(image))
		return true;
	*ranged = NULL;
	/* The image is whole without its sibling, so one that is damaged only goes unused. */
	if (!image->sibling && !image_open_sibling(image, &image->sibling, err))
		return err->kind == ERROR_DAMAGED;
	if (image->sibling && has_only_filesystems(image->sibling) && claims_same_members(image, image->sibling))
		*ranged = image->sibling;
	return true;
}

void image_close(struct image *image)
{
	if (image->sibling)
		image_close(image->sibling);
	for (size_t i = 0; i < image->layer_count; i++)
		layer_reader_close(image->readers[i]);
	image_limits_close(image->limits);
	free(image->readers);
	free(image->layers);
	document_release(&image->manifest);
	document_release(&image->root);
	free(image);
}

struct reader *image_read(struct image *image, const struct node *file, struct error *err)
{
	return layer_reader_read(image->readers[file->layer], file, err);
}
