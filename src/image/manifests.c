#include "manifests.h"

#include <string.h>

#include "databake/io/machine.h"

#define DOCKER_CONFIG "application/vnd.docker.container.image.v1+json"
#define CONFIG_SIZE_LIMIT (16 * MiB)
#define REGISTRY_CONNECTIONS 8U

const json_t *manifest_children(const struct document *document)
{
	const json_t *children = json_object_get(document->json, "manifests");

	return json_is_array(children) ? children : NULL;
}

const char *manifest_layer_type(const struct document *manifest)
{
	const json_t *layer = json_array_get(json_object_get(manifest->json, "layers"), 0);
	const char *media_type = json_string_value(json_object_get(layer, "mediaType"));

	return media_type ? media_type : "";
}

bool manifest_get_if_any(struct store *store, const char *tag, struct document *manifest, struct error *err)
{
	return store_get_manifest(store, tag, manifest, err) || err->kind == ERROR_MISSING ||
	       err->kind == ERROR_DAMAGED;
}

bool manifest_get_child(struct store *store, const json_t *descriptor, struct document *child, struct error *err)
{
	struct descriptor wanted;

	if (!descriptor_from_json(&wanted, descriptor, err))
		return false;
	struct digest_text name = digest_format(&wanted.digest);

	if (!store_get_manifest(store, name.text, child, err))
		return false;
	return child->descriptor.size == wanted.size ||
	       error_of_kind(err, ERROR_DAMAGED, "manifest %s is not of the size that its index gives", name.text);
}

bool manifest_get_sibling(struct store *store, const struct document *root, struct document *sibling_root, bool *found,
			  struct error *err)
{
	const char *name = manifest_annotation(root->json, ANNOTATION_SIBLING_DIGEST);
	struct digest digest;

	*found = false;
	if (!name || !digest_parse(&digest, name))
		return true;
	*found = store_get_manifest(store, name, sibling_root, err);
	return *found || err->kind == ERROR_MISSING;
}

json_t *manifest_get_config(struct store *store, const struct document *manifest, struct error *err)
{
	SCOPED(buffer) bytes = { 0 };
	struct descriptor blob;

	if (!descriptor_from_json(&blob, json_object_get(manifest->json, "config"), err) ||
	    !store_get_bytes(store, &blob, CONFIG_SIZE_LIMIT, &bytes, err)) {
		error_wrap(err, "read the config");
		return NULL;
	}
	if (strcmp(blob.media_type, MEDIA_CONFIG) != 0 && strcmp(blob.media_type, DOCKER_CONFIG) != 0)
		return json_null();
	SCOPED(document) config = { 0 };

	if (document_parse(&config, blob.media_type, &bytes, err))
		return TAKE(config.json);
	error_wrap(err, "the config");
	return NULL;
}

unsigned store_workers(const struct store *store)
{
	unsigned cores = machine_cores();

	return store_reference(store)->layout ? cores : MAX(cores, REGISTRY_CONNECTIONS);
}
