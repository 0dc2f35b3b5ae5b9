/* Reads an image back from a store: every manifest, and the first byte of every blob. */
#include <errno.h>

#include "databake/base/pool.h"
#include "databake/image/tags.h"
#include "manifests.h"

struct blobs {
	struct store *store;
	const json_t *descriptors;
};

static bool check_blob(void *context, size_t index, struct error *err)
{
	const struct blobs *blobs = context;
	struct descriptor blob;
	bool present;

	return descriptor_from_json(&blob, json_array_get(blobs->descriptors, index), err) &&
	       store_has_blob(blobs->store, &blob, &present, err) &&
	       (present || error_of_kind(err, ERROR_MISSING, "the blob %s was stored, but is no longer served",
					 digest_format(&blob.digest).text));
}

bool blobs_check_served(struct store *store, const json_t *descriptors, struct error *err)
{
	return pool_each(store_workers(store), json_array_size(descriptors), check_blob,
			 &(struct blobs){ store, descriptors }, err);
}

static void add_blob(json_t *by_digest, json_t *descriptor)
{
	const char *digest = json_string_value(json_object_get(descriptor, "digest"));

	if (digest)
		json_object_set(by_digest, digest, descriptor);
}

/* The images are ours, or have passed the limits of a copy. */
static bool add_blobs(struct store *store, json_t *by_digest, const struct document *manifest, struct error *err)
{
	json_t *descriptor;
	size_t i;

	json_array_foreach(manifest_children(manifest), i, descriptor)
	{
		SCOPED(document) child = { 0 };

		/* A login that may not read proves nothing. */
		if (manifest_get_child(store, descriptor, &child, err) ? !add_blobs(store, by_digest, &child, err)
								       : err->errnum != EACCES)
			return false;
	}
	json_array_foreach(json_object_get(manifest->json, "layers"), i, descriptor) add_blob(by_digest, descriptor);
	add_blob(by_digest, json_object_get(manifest->json, "config"));
	return true;
}

bool tags_check_served(struct store *store, const struct document *root, const struct document *sibling,
		       struct error *err)
{
	AUTO_JSON json_t *by_digest = json_object(), *descriptors = json_array();
	const char *digest;
	json_t *descriptor;

	if (!add_blobs(store, by_digest, root, err) || (sibling && !add_blobs(store, by_digest, sibling, err)))
		return false;
	json_object_foreach(by_digest, digest, descriptor) json_array_append(descriptors, descriptor);
	return blobs_check_served(store, descriptors, err);
}
