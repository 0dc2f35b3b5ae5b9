#include "manifests.h"

#include <string.h>
#include <time.h>

static const char *const architectures[ARCHITECTURE_COUNT] = { "amd64", "arm64" };

/* The last value of a key wins. */
static json_t *object_of_pairs(const struct strings *pairs)
{
	json_t *object = json_object();

	for (size_t i = 0; i < pairs->count; i++) {
		const char *pair = pairs->items[i], *equals = strchr(pair, '=');
		AUTO_FREE char *key = string_copy_n(pair, (size_t)(equals - pair));

		json_object_set_new(object, key, json_string(equals + 1));
	}
	return object;
}

static json_t *image_annotations(const struct new_image *image, const struct settings *settings)
{
	json_t *annotations = object_of_pairs(&settings->options->annotations);

	annotate_number(annotations, ANNOTATION_FORMAT, FORMAT_VERSION);
	annotate_number(annotations, ANNOTATION_FILES, image->files);
	annotate_number(annotations, ANNOTATION_BYTES, image->bytes);
	return annotations;
}

static json_t *compose_config(const struct new_image *image, const struct settings *settings, bool as_tar,
			      const char *architecture)
{
	json_t *diff_ids = json_array(), *config = json_object();
	time_t created = (time_t)settings->created;
	struct tm fields;
	char date[32];

	for (size_t i = 0; i < image->stack.layers.count; i++) {
		const struct layer *layer = image->stack.layers.items[i];

		json_array_append_new(
			diff_ids, json_string(digest_format(as_tar ? &layer->diff_id : &layer->info.blob.digest).text));
	}
	if (settings->options->labels.count)
		json_object_set_new(config, "Labels", object_of_pairs(&settings->options->labels));
	strftime(date, sizeof(date), "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&created, &fields));
	return json_pack("{s:s, s:s, s:s, s:o, s:{s:s, s:o}}", "architecture", architecture, "os", "linux", "created",
			 date, "config", config, "rootfs", "type", "layers", "diff_ids", diff_ids);
}

static json_t *describe_layer(const struct format *format, const struct layer *layer, bool as_tar)
{
	struct layer_info info = layer->info;

	if (as_tar && format->has_tar_layer) {
		info.blob = layer->tar_layer;
		info.check.chunk = 0;
	}
	return layer_info_to_json(&info, as_tar ? format->tar_type : format->filesystem_type);
}

bool manifests_compose(struct manifests *manifests, const struct new_image *image, const struct settings *settings,
		       bool as_tar, const struct descriptor *sibling, struct error *err)
{
	AUTO_JSON json_t *layers = json_array();
	json_t *children = json_array(), *annotations = image_annotations(image, settings);

	for (size_t i = 0; i < image->stack.layers.count; i++)
		json_array_append_new(layers, describe_layer(&settings->format, image->stack.layers.items[i], as_tar));
	for (size_t i = 0; i < ARCHITECTURE_COUNT; i++) {
		json_t *child;

		document_from_json(&manifests->configs[i], MEDIA_CONFIG,
				   compose_config(image, settings, as_tar, architectures[i]));
		document_from_json(&manifests->images[i], MEDIA_MANIFEST,
				   json_pack("{s:i, s:s, s:o, s:O, s:o}", "schemaVersion", 2, "mediaType",
					     MEDIA_MANIFEST, "config",
					     descriptor_to_json(&manifests->configs[i].descriptor), "layers", layers,
					     "annotations", image_annotations(image, settings)));
		child = descriptor_to_json(&manifests->images[i].descriptor);
		json_object_set_new(child, "platform",
				    json_pack("{s:s, s:s}", "architecture", architectures[i], "os", "linux"));
		json_array_append_new(children, child);
	}
	if (sibling)
		json_object_set_new(annotations, ANNOTATION_SIBLING_DIGEST,
				    json_string(digest_format(&sibling->digest).text));
	if (!settings->format.tar_type)
		json_object_set_new(annotations, ANNOTATION_NO_TAR, json_string("true"));
	if (sibling && !settings->format.is_default)
		json_object_set_new(annotations, ANNOTATION_SIBLING_SUFFIX, json_string(settings->format.suffix));
	document_from_json(&manifests->index, MEDIA_INDEX,
			   json_pack("{s:i, s:s, s:o, s:o}", "schemaVersion", 2, "mediaType", MEDIA_INDEX, "manifests",
				     children, "annotations", annotations));
	if (manifests->images[0].bytes.size <= MANIFEST_SIZE_LIMIT)
		return true;
	error_set(err, "the manifest of %zu layers is larger than the 4 MB that registries take",
		  image->stack.layers.count);
	return error_hint(err, "raise --layer-size, or shorten the annotations");
}

bool manifests_measure(const struct new_image *image, const struct settings *settings, uint64_t *size,
		       struct error *err)
{
	SCOPED(manifests) manifests = { 0 };
	bool fits = !settings->format.name ||
		    manifests_compose(&manifests, image, settings, !settings->format.filesystem_type, NULL, err);

	*size = manifests.images[0].bytes.size;
	return fits;
}

bool manifests_put(const struct manifests *manifests, struct store *store, bool with_configs, struct error *err)
{
	for (size_t i = 0; i < ARCHITECTURE_COUNT; i++) {
		const struct document *config = &manifests->configs[i];

		if ((with_configs && !store_put_bytes(store, &config->descriptor, config->bytes.data, err)) ||
		    !store_put_manifest(store, NULL, &manifests->images[i], err))
			return false;
	}
	return store_put_manifest(store, NULL, &manifests->index, err);
}

void manifests_release(struct manifests *manifests)
{
	for (size_t i = 0; i < ARCHITECTURE_COUNT; i++) {
		document_release(&manifests->configs[i]);
		document_release(&manifests->images[i]);
	}
	document_release(&manifests->index);
}
