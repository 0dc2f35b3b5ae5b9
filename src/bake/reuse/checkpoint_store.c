#include "checkpoint_store.h"

#include <string.h>

#include "databake/image/catalog.h"

#define ARTIFACT_TYPE "application/vnd.databake.checkpoint.v1"

static const char empty_config[] = "{}";
static const char image_config[] =
	"{\"architecture\":\"unknown\",\"os\":\"unknown\",\"rootfs\":{\"diff_ids\":[],\"type\":\"layers\"}}";

char *checkpoint_tag(const char *name, bool hashed)
{
	struct digest digest = digest_of(name, strlen(name));

	if (hashed || strlen(CHECKPOINT_PREFIX) + strlen(name) > TAG_LIMIT)
		return string_format(CHECKPOINT_PREFIX "%s", digest_format(&digest).text + DIGEST_HEX_OFFSET);
	return string_format(CHECKPOINT_PREFIX "%s", name);
}

bool checkpoint_get(struct store *store, const char *tag, struct document *manifest, bool *is_ours, struct error *err)
{
	bool found = store_get_manifest(store, tag, manifest, err);
	const char *written_for = manifest_annotation(manifest->json, ANNOTATION_CHECKPOINT);

	*is_ours = found ? written_for && strcmp(written_for, tag) == 0 : err->kind == ERROR_MISSING;
	return found || err->kind == ERROR_MISSING || err->kind == ERROR_DAMAGED;
}

bool checkpoint_is_empty(const struct document *manifest)
{
	const json_t *layers = json_object_get(manifest->json, "layers");
	const char *pending = manifest_annotation(manifest->json, ANNOTATION_PENDING);

	return pending && strcmp(pending, "[]") == 0 && json_array_size(layers) == 1 &&
	       json_equal(json_object_get(json_array_get(layers, 0), "digest"),
			  json_object_get(json_object_get(manifest->json, "config"), "digest"));
}

static bool put_config(struct store *store, const char *text, struct error *err)
{
	struct descriptor config = descriptor_of(MEDIA_CONFIG, text, strlen(text));

	return store_put_bytes(store, &config, text, err);
}

bool checkpoint_put_config(struct store *store, struct error *err)
{
	return put_config(store, empty_config, err);
}

static bool put_as(struct store *store, const char *tag, bool is_artifact, const json_t *layers,
		   const json_t *annotations, struct digest *digest, struct error *err)
{
	const char *text = is_artifact ? empty_config : image_config;
	struct descriptor config = descriptor_of(is_artifact ? MEDIA_EMPTY : MEDIA_CONFIG, text, strlen(text));
	struct descriptor filler = descriptor_of(is_artifact ? MEDIA_EMPTY : MEDIA_TAR, text, strlen(text));
	/* Some registries want a layer in every manifest. */
	json_t *listed =
		json_array_size(layers) ? json_deep_copy(layers) : json_pack("[o]", descriptor_to_json(&filler));
	json_t *notes = json_deep_copy(annotations);
	SCOPED(document) manifest = { 0 };

	json_object_set_new(notes, ANNOTATION_CHECKPOINT, json_string(tag));
	document_from_json(&manifest, MEDIA_MANIFEST,
			   json_pack("{s:i, s:s, s:s*, s:o, s:o, s:o}", "schemaVersion", 2, "mediaType", MEDIA_MANIFEST,
				     "artifactType", is_artifact ? ARTIFACT_TYPE : NULL, "config",
				     descriptor_to_json(&config), "layers", listed, "annotations", notes));
	*digest = manifest.descriptor.digest;
	return put_config(store, text, err) && store_put_manifest(store, tag, &manifest, err);
}

static bool is_immutable(const struct error *err)
{
	return err->kind == ERROR_FAILED && strcasestr(err->message, "immutable");
}

/* Scanners and rules that keep the last few images pass over an artifact, but some registries take only images. */
static bool put_typed(struct store *store, const char *tag, const json_t *layers, const json_t *annotations,
		      struct digest *digest, struct error *err)
{
	return put_as(store, tag, true, layers, annotations, digest, err) ||
	       (err->kind == ERROR_FAILED && !is_immutable(err) &&
		put_as(store, tag, false, layers, annotations, digest, err));
}

bool checkpoint_put(struct store *store, const char *tag, const struct document *present, const json_t *layers,
		    const json_t *annotations, struct digest *digest, struct error *err)
{
	struct removal earlier = { tag, present->descriptor.digest };

	if (put_typed(store, tag, layers, annotations, digest, err))
		return true;
	/* A tag that cannot move may still be deleted. */
	if (present->json && is_immutable(err))
		store_remove(store, &earlier, 1);
	return earlier.removed && put_typed(store, tag, layers, annotations, digest, err);
}

void checkpoint_clear(struct store *store, struct removals *removals)
{
	AUTO_JSON json_t *annotations = json_pack("{s:s}", ANNOTATION_PENDING, "[]");

	store_remove(store, removals->items, removals->count);
	for (size_t i = 0; i < removals->count; i++) {
		const struct removal *removal = &removals->items[i];
		SCOPED(document) present = { 0 };
		struct error ignored;
		struct digest digest;
		bool is_ours;

		/* Left as it is, it would keep the layers from the registry's collector for ever. */
		if (removal->tag && !removal->removed &&
		    checkpoint_get(store, removal->tag, &present, &is_ours, &ignored) && is_ours && present.json &&
		    !checkpoint_is_empty(&present))
			put_typed(store, removal->tag, NULL, annotations, &digest, &ignored);
	}
}
