#include "databake/oci/snapshot.h"

#include <pthread.h>

#include "listing.h"

/* Indexes are read again and again. A manifest that lists many layers is read once, and would only take space. */
#define KEPT_SIZE_LIMIT (16 * KiB)
#define KEPT_TOTAL_LIMIT (64 * MiB)

struct snapshot {
	struct store store;
	struct store *live;
	json_t *tagged; /* by tag: a layout's entry, or an empty object */
	json_t *untagged, *referrers;
	atomic_bool lacks_referrers_api;

	pthread_mutex_t lock; /* for all that follows */
	json_t *digests;      /* by tag, once it has been read */
	json_t *kept;         /* by digest: the media type and the bytes */
	size_t kept_size;
};

static bool snapshot_has_blob(struct store *self, const struct descriptor *blob, bool *present, struct error *err)
{
	return store_has_blob(((struct snapshot *)self)->live, blob, present, err);
}

static struct reader *snapshot_read_blob(struct store *self, const struct descriptor *blob, uint64_t offset,
					 uint64_t length, struct error *err)
{
	return store_read_blob(((struct snapshot *)self)->live, blob, offset, length, err);
}

/* Nothing is ever replaced in these tables, so a value outlives the lock. */
static const json_t *recall(struct snapshot *snapshot, const json_t *table, const char *key)
{
	pthread_mutex_lock(&snapshot->lock);
	const json_t *value = json_object_get(table, key);

	pthread_mutex_unlock(&snapshot->lock);
	return value;
}

static void remember(struct snapshot *snapshot, const char *tag, const struct document *manifest)
{
	struct digest_text digest = digest_format(&manifest->descriptor.digest);
	size_t size = manifest->bytes.size;

	pthread_mutex_lock(&snapshot->lock);
	if (tag && !json_object_get(snapshot->digests, tag))
		json_object_set_new(snapshot->digests, tag, json_string(digest.text));
	if (size <= KEPT_SIZE_LIMIT && snapshot->kept_size < KEPT_TOTAL_LIMIT &&
	    !json_object_get(snapshot->kept, digest.text)) {
		json_object_set_new(snapshot->kept, digest.text,
				    json_pack("[s, s%]", manifest->descriptor.media_type, manifest->bytes.data, size));
		snapshot->kept_size += size;
	}
	pthread_mutex_unlock(&snapshot->lock);
}

static bool snapshot_get_manifest(struct store *self, const char *name, struct document *manifest, struct error *err)
{
	struct snapshot *snapshot = (struct snapshot *)self;
	const char *tag = reference_is_tag(name) ? name : NULL;
	const json_t *entry = json_object_get(snapshot->tagged, name), *digest = json_object_get(entry, "digest");
	SCOPED(buffer) bytes = { 0 };

	if (tag && !entry) {
		AUTO_FREE char *whole = reference_format(&self->reference, tag, NULL);

		return error_of_kind(err, ERROR_MISSING, "%s was not found", whole);
	}
	if (tag && !digest)
		digest = recall(snapshot, snapshot->digests, tag);
	if (json_is_string(digest))
		name = json_string_value(digest);
	const json_t *kept = recall(snapshot, snapshot->kept, name);

	if (kept) {
		buffer_add_string(&bytes, json_string_value(json_array_get(kept, 1)));
		return document_parse(manifest, json_string_value(json_array_get(kept, 0)), &bytes, err);
	}
	if (!store_get_manifest(snapshot->live, name, manifest, err))
		return false;
	remember(snapshot, tag, manifest);
	return true;
}

static bool snapshot_referrers(struct store *self, const struct digest *subject, json_t *found, struct error *err)
{
	struct snapshot *snapshot = (struct snapshot *)self;

	if (!self->reference.layout)
		return registry_find_referrers(snapshot->live, self, &snapshot->lacks_referrers_api, subject, found,
					       err);
	json_array_extend(found, json_object_get(snapshot->referrers, digest_format(subject).text));
	return true;
}

static bool snapshot_list_tags(struct store *self, struct strings *tags, struct error *err)
{
	const char *tag;
	const json_t *entry;

	(void)err;
	json_object_foreach(((struct snapshot *)self)->tagged, tag, entry) strings_add(tags, tag);
	return true;
}

static void snapshot_release(struct store *self)
{
	struct snapshot *snapshot = (struct snapshot *)self;

	json_decref(snapshot->tagged);
	json_decref(snapshot->untagged);
	json_decref(snapshot->referrers);
	json_decref(snapshot->digests);
	json_decref(snapshot->kept);
	pthread_mutex_destroy(&snapshot->lock);
}

static const struct store_ops snapshot_ops = {
	.has_blob = snapshot_has_blob,
	.lists_blob = snapshot_has_blob,
	.read_blob = snapshot_read_blob,
	.get_manifest = snapshot_get_manifest,
	.referrers = snapshot_referrers,
	.list_tags = snapshot_list_tags,
	.release = snapshot_release,
};

struct store *snapshot_open(struct store *store, struct error *err)
{
	struct snapshot *snapshot = NEW(struct snapshot);
	AUTO(store) *self = &snapshot->store;
	SCOPED(strings) tags = { 0 };

	*snapshot = (struct snapshot){ .live = store,
				       .tagged = json_object(),
				       .untagged = json_array(),
				       .referrers = json_object(),
				       .lock = PTHREAD_MUTEX_INITIALIZER,
				       .digests = json_object(),
				       .kept = json_object() };
	store_init(self, &snapshot_ops, &store->reference, &store->options);
	if (store->reference.layout
		    ? !layout_read_entries(store, snapshot->tagged, snapshot->untagged, snapshot->referrers, err)
		    : !store_list_tags(store, &tags, err))
		return NULL;
	for (size_t i = 0; i < tags.count; i++)
		if (reference_is_tag(tags.items[i]))
			json_object_set_new(snapshot->tagged, tags.items[i], json_object());
	return TAKE(self);
}

const json_t *snapshot_untagged(const struct store *snapshot)
{
	return ((const struct snapshot *)snapshot)->untagged;
}

bool snapshot_find_entry(const struct store *store, const char *tag, const json_t **entry)
{
	if (store->ops == &snapshot_ops)
		*entry = json_object_get(((const struct snapshot *)store)->tagged, tag);
	return store->ops == &snapshot_ops;
}
