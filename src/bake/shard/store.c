#include "store.h"

#include <string.h>
#include <time.h>
#include <unistd.h>

#include "../reuse/checkpoint_store.h"
#include "databake/base/text.h"
#include "databake/image/catalog.h"
#include "databake/image/tags.h"
#include "databake/io/file.h"
#include "databake/layer/layer.h"

#define NOTE_LIMIT (64 * MiB)
#define PLAIN_ID_LIMIT 64
/* The other shards of a build may wait in a queue for days. */
#define AWAITED_SECONDS (7 * 86400)

char *shard_tag(const char *build_id, unsigned index)
{
	struct digest digest = digest_of(build_id, strlen(build_id));
	struct digest_text hash = digest_format(&digest);
	bool is_plain = strlen(build_id) <= PLAIN_ID_LIMIT && reference_is_tag(build_id);
	AUTO_FREE char *name = string_format("shard-%s-%u", is_plain ? build_id : hash.text + DIGEST_HEX_OFFSET, index);

	return checkpoint_tag(name, false);
}

/*
 * On storage whose locks do not reach other machines, shards can undo each other's changes to a layout's index.json.
 * So each also leaves its manifest's digest in a file of its own. NULL for a registry.
 */
static char *pointer_path(const struct store *store, const char *tag)
{
	const char *layout = store_reference(store)->layout;

	return layout ? string_format("%s/.%s", layout, tag) : NULL;
}

bool shard_claim(struct store *store, const char *tag, struct document *present, struct error *err)
{
	AUTO_FREE char *name = reference_format(store_reference(store), tag, NULL);
	bool is_ours;

	if (!checkpoint_get(store, tag, present, &is_ours, err))
		return false;
	if (is_ours &&
	    (!present->json || manifest_annotation(present->json, ANNOTATION_SHARD) || checkpoint_is_empty(present)))
		return true;
	error_set(err, "%s names something that is not a shard, and would be replaced", name);
	return error_hint(err, "give this build another --build-id");
}

/* A copy of the note without what may differ between two runs that make the same layers. */
static json_t *comparable_part(const json_t *note)
{
	json_t *copy = json_deep_copy(note), *parts = json_object_get(copy, "parts");

	json_object_del(copy, "fetched_bytes");
	json_object_del(copy, "uploaded_bytes");
	for (size_t i = 0; i < json_array_size(parts); i++) {
		json_t *layers = json_object_get(json_array_get(parts, i), "layers");

		for (size_t j = 0; j < json_array_size(layers); j++) {
			json_t *descriptor = json_object_get(json_array_get(layers, j), "descriptor");

			json_array_set(layers, j, json_object_get(descriptor, "digest"));
		}
	}
	return copy;
}

/* An immutable tag does no harm if an earlier run of the shard has left the same there. */
static bool is_there_already(struct store *store, const char *tag, const json_t *note)
{
	struct error ignored;
	AUTO_JSON json_t *earlier = shard_get(store, tag, &ignored);
	AUTO_JSON json_t *ours = comparable_part(note), *theirs = comparable_part(earlier);

	return json_equal(ours, theirs);
}

bool shard_put(struct store *store, const char *tag, const json_t *note, const json_t *blobs, struct digest *digest,
	       struct error *err)
{
	AUTO_FREE char *pointer = pointer_path(store, tag);
	AUTO_FREE char *text = memory_checked(json_dumps(note, JSON_COMPACT | JSON_SORT_KEYS));
	struct descriptor blob = descriptor_of(MEDIA_TAR, text, strlen(text));
	AUTO_JSON json_t *layers = json_pack("[o]", descriptor_to_json(&blob));
	AUTO_JSON json_t *annotations = json_pack("{s:o}", ANNOTATION_SHARD, json_sprintf("%d", SHARD_VERSION));
	SCOPED(document) present = { 0 };
	struct digest_text name;

	annotate_number(annotations, ANNOTATION_ACTIVE_UNTIL, (uint64_t)time(NULL) + AWAITED_SECONDS);
	for (size_t i = 0; i < json_array_size(blobs); i++)
		json_array_append(layers, json_array_get(blobs, i));
	if (!store_put_bytes(store, &blob, text, err) || !blobs_check_served(store, layers, err) ||
	    !shard_claim(store, tag, &present, err))
		return false;
	if (!checkpoint_put(store, tag, &present, layers, annotations, digest, err)) {
		*digest = present.descriptor.digest;
		return err->kind == ERROR_FAILED && is_there_already(store, tag, note);
	}
	name = digest_format(digest);
	if (pointer && !file_replace(pointer, name.text, strlen(name.text), 0666, err))
		return false;
	if (present.json && !digest_equal(&present.descriptor.digest, digest))
		store_remove(store, &(struct removal){ NULL, present.descriptor.digest }, 1);
	return true;
}

static bool get_manifest(struct store *store, const char *tag, struct document *manifest, struct error *err)
{
	AUTO_FREE char *pointer = pointer_path(store, tag);
	SCOPED(buffer) name = { 0 };
	bool has_pointer = pointer && file_read(pointer, &name, sizeof(struct digest_text), err);
	const char *version;

	if (!store_get_manifest(store, has_pointer ? buffer_text(&name) : tag, manifest, err))
		return false;
	version = manifest_annotation(manifest->json, ANNOTATION_SHARD);
	if (!version)
		return error_of_kind(err, ERROR_MISSING, "it has been cleared");
	AUTO_FREE char *ours = string_format("%d", SHARD_VERSION);

	if (strcmp(version, ours) == 0)
		return true;
	error_set(err, "it is of shard format %s, and this databake reads format %s", version, ours);
	return error_hint(err, "assemble with the databake that made the shards");
}

json_t *shard_get(struct store *store, const char *tag, struct error *err)
{
	SCOPED(document) manifest = { 0 };
	SCOPED(document) note = { 0 };
	SCOPED(buffer) bytes = { 0 };
	struct descriptor blob;

	if (!get_manifest(store, tag, &manifest, err) ||
	    !descriptor_from_json(&blob, json_array_get(json_object_get(manifest.json, "layers"), 0), err) ||
	    !store_get_bytes(store, &blob, NOTE_LIMIT, &bytes, err) ||
	    !document_parse(&note, blob.media_type, &bytes, err))
		return NULL;
	return json_incref(note.json);
}

void shard_unlink(struct store *store, const char *tag)
{
	AUTO_FREE char *pointer = pointer_path(store, tag);

	if (pointer)
		unlink(pointer);
}
