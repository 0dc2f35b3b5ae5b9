#include <string.h>

#include "databake/base/text.h"
#include "databake/image/dataset.h"
#include "databake/oci/annotations.h"
#include "databake/oci/provenance.h"
#include "manifests.h"

#define OWN_ANNOTATIONS "io.databake."

static json_t *text_or_null(const char *text)
{
	return text ? json_string(text) : json_null();
}

static json_t *number_or_null(bool known, uint64_t number)
{
	return known && number <= INT64_MAX ? json_integer((json_int_t)number) : json_null();
}

static json_t *annotated_number(const struct image *image, const char *key, bool trusted)
{
	const char *text = manifest_annotation(image->manifest.json, key);
	uint64_t number = 0;
	bool known = trusted && text && text_to_u64(text, &number);

	return number_or_null(known, number);
}

static void add_texts(json_t *into, json_t *from)
{
	const char *key;
	json_t *value;

	json_object_foreach(from, key, value)
	{
		if (json_is_string(value) && !text_after(key, OWN_ANNOTATIONS))
			json_object_set(into, key, value);
	}
}

/* A Dockerfile sets these keys as labels. */
static json_t *standard_text(const json_t *annotations, const json_t *labels, const char *key)
{
	const json_t *value = json_object_get(annotations, key);

	return text_or_null(json_string_value(value ? value : json_object_get(labels, key)));
}

static json_t *describe_bound(const struct layer_info *layer, const char *bound)
{
	SCOPED(buffer) text = { 0 };

	text_add_printable(&text, bound);
	return text_or_null(layer->ours ? buffer_text(&text) : NULL);
}

static const char *compression_of(const struct layer_info *layer)
{
	for (enum compression_kind kind = COMPRESSION_ZSTD; kind <= COMPRESSION_LZ4; kind++) {
		const char *name = compression_name(kind);

		if (strcmp(layer->compression, name) == 0 || text_ends_with(layer->blob.media_type, name))
			return name;
	}
	return NULL;
}

static json_t *describe_layer(const struct layer_info *layer)
{
	return json_pack("{s:s, s:s, s:o, s:o, s:o, s:o, s:o, s:b, s:s?}", "digest",
			 digest_format(&layer->blob.digest).text, "media_type", layer->blob.media_type, "size",
			 number_or_null(true, layer->blob.size), "files", number_or_null(layer->ours, layer->files),
			 "bytes", number_or_null(layer->ours, layer->bytes), "first",
			 describe_bound(layer, layer->first), "last", describe_bound(layer, layer->last), "check_table",
			 layer->check.chunk != 0, "compression", compression_of(layer));
}

static json_t *describe_platforms(const struct image *image, const json_t *config)
{
	const json_t *children = manifest_children(&image->root);
	json_t *platforms = json_array();

	for (size_t i = 0; i < (children ? json_array_size(children) : 1); i++) {
		const json_t *platform = children ? json_object_get(json_array_get(children, i), "platform") : config;
		const char *os = json_string_value(json_object_get(platform, "os"));
		const char *architecture = json_string_value(json_object_get(platform, "architecture"));

		if (os && architecture && strcmp(os, "unknown") != 0)
			json_array_append_new(platforms, json_sprintf("%s/%s", os, architecture));
	}
	return platforms;
}

static json_t *describe_sources(const json_t *statement)
{
	const json_t *definition = json_object_get(json_object_get(statement, "predicate"), "buildDefinition"), *source;
	json_t *sources = json_array();
	size_t i;

	json_array_foreach(json_object_get(definition, "resolvedDependencies"), i, source)
	{
		const char *uri = json_string_value(json_object_get(source, "uri"));

		if (uri)
			json_array_append_new(sources, json_pack("{s:s, s:s?}", "uri", uri, "revision",
								 manifest_annotation(source, "revision")));
	}
	return sources;
}

static bool add_provenance(json_t *description, const struct image *image, struct report *report, struct error *err)
{
	json_t *statement = provenance_get(image->store, &image->root.descriptor.digest, err);

	if (!statement && err->kind == ERROR_CANCELLED)
		return false;
	if (!statement && err->kind != ERROR_MISSING)
		report_warning(report, "could not read the provenance: %s", err->message);
	json_object_set_new(description, "sources", describe_sources(statement));
	json_object_set_new(description, "provenance", statement ? statement : json_null());
	return true;
}

json_t *dataset_describe(struct image *image, struct report *report, struct error *err)
{
	AUTO_JSON json_t *config = manifest_get_config(image->store, &image->manifest, err);

	if (!config)
		return NULL;
	json_t *layers = json_array(), *labels = json_object(), *annotations = json_object();
	uint64_t stored = 0;
	bool all_ours = true; /* tools that add a layer keep the counts that were there */

	for (size_t i = 0; i < image->layer_count; i++) {
		json_array_append_new(layers, describe_layer(&image->layers[i]));
		stored += image->layers[i].blob.size;
		all_ours &= image->layers[i].ours;
	}
	add_texts(labels, json_object_get(json_object_get(config, "config"), "Labels"));
	add_texts(annotations, json_object_get(image->manifest.json, "annotations"));
	add_texts(annotations, json_object_get(image->root.json, "annotations"));
	AUTO_JSON json_t *description = json_object();

	json_object_set_new(description, "digest", json_string(digest_format(&image->root.descriptor.digest).text));
	json_object_set_new(description, "media_type", json_string(image->root.descriptor.media_type));
	json_object_set_new(description, "format", annotated_number(image, ANNOTATION_FORMAT, true));
	json_object_set_new(description, "files", annotated_number(image, ANNOTATION_FILES, all_ours));
	json_object_set_new(description, "bytes", annotated_number(image, ANNOTATION_BYTES, all_ours));
	json_object_set_new(description, "stored_bytes", number_or_null(true, stored));
	json_object_set_new(description, "created",
			    text_or_null(json_string_value(json_object_get(config, "created"))));
	json_object_set_new(description, "platforms", describe_platforms(image, config));
	json_object_set_new(description, "native_digest",
			    text_or_null(manifest_annotation(image->root.json, ANNOTATION_SIBLING_DIGEST)));
	json_object_set_new(description, "title", standard_text(annotations, labels, ANNOTATION_TITLE));
	json_object_set_new(description, "description", standard_text(annotations, labels, ANNOTATION_DESCRIPTION));
	json_object_set_new(description, "license", standard_text(annotations, labels, ANNOTATION_LICENSES));
	json_object_set_new(description, "labels", labels);
	json_object_set_new(description, "annotations", annotations);
	json_object_set_new(description, "layers", layers);
	return add_provenance(description, image, report, err) ? TAKE(description) : NULL;
}
