/* A layout's index.json: its tags, and the referrers, which are listed without a tag. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "databake/base/text.h"
#include "databake/io/file.h"
#include "databake/oci/deletion.h"
#include "layout.h"
#include "listing.h"

#define TAG_KEY "org.opencontainers.image.ref.name"
#define ORIGIN_KEY "io.databake.origin"
#define POINTER_PREFIX "checkpoint-shard-"
#define INDEX_LIMIT (64 * MiB)

static json_t *read_index(const struct layout *layout, struct error *err)
{
	SCOPED(buffer) text = { 0 };
	json_t *index;

	if (!file_read_text(layout->index, &text, INDEX_LIMIT, err)) {
		if (err->kind == ERROR_MISSING || err->errnum == ENOTDIR)
			layout_is_absent(layout, err);
		return NULL;
	}
	index = json_parse_within(&text, &(uint64_t){ LIST_WEIGHT_LIMIT }, err);
	/* Go writes an empty list as null. */
	if (json_is_null(json_object_get(index, "manifests")))
		json_object_set_new(index, "manifests", json_array());
	if (json_is_array(json_object_get(index, "manifests")))
		return index;
	if (index)
		error_of_kind(err, ERROR_DAMAGED, "it has no list of manifests");
	error_wrap(err, "%s%s", layout->index, err->kind == ERROR_DAMAGED ? " is damaged" : "");
	json_decref(index);
	return NULL;
}

static bool write_index(const struct layout *layout, const json_t *index, struct error *err)
{
	AUTO_FREE char *text = json_dumps(index, JSON_COMPACT);

	return file_replace(layout->index, text, strlen(text), 0666, err) &&
	       layout_sync_path(layout->store.reference.layout, err);
}

/* The position of the entry with that tag or, when it is NULL, that digest. The length of the list when none has. */
static size_t find_entry(const json_t *entries, const char *tag, const struct digest *digest)
{
	size_t i;

	for (i = 0; i < json_array_size(entries); i++) {
		const json_t *entry = json_array_get(entries, i);
		const char *name = manifest_annotation(entry, TAG_KEY);

		if (tag ? name && strcmp(name, tag) == 0 : entry_has_digest(entry, digest))
			break;
	}
	return i;
}

static json_t *tagged_entry(const json_t *index, const char *tag)
{
	const json_t *entries = json_object_get(index, "manifests");

	return json_array_get(entries, find_entry(entries, tag, NULL));
}

static bool read_manifest(struct layout *layout, const json_t *entry, struct document *manifest, struct error *err)
{
	SCOPED(buffer) bytes = { 0 };
	struct descriptor blob;

	if (!descriptor_from_json(&blob, entry, err))
		return error_wrap(err, "%s", layout->index);
	if (!store_get_bytes(&layout->store, &blob, MANIFEST_READ_LIMIT, &bytes, err))
		return false;
	return document_parse(manifest, blob.media_type, &bytes, err) ||
	       error_wrap(err, "manifest %s", digest_format(&blob.digest).text);
}

bool layout_get_manifest(struct store *self, const char *name, struct document *manifest, struct error *err)
{
	struct layout *layout = (struct layout *)self;
	AUTO_JSON json_t *index = NULL;
	const json_t *entry;
	struct digest digest;

	if (digest_parse(&digest, name)) {
		AUTO_FREE char *path = layout_blob_path(layout, &digest);
		SCOPED(buffer) bytes = { 0 };

		if (!file_read(path, &bytes, MANIFEST_READ_LIMIT, err))
			return access(layout->index, F_OK) != 0 && layout_is_absent(layout, err);
		return document_parse(manifest, NULL, &bytes, err) || error_wrap(err, "manifest %s", name);
	}
	if (!(index = read_index(layout, err)))
		return false;
	if (!(entry = tagged_entry(index, name)))
		return error_of_kind(err, ERROR_MISSING, "the layout %s has no tag \"%s\"", self->reference.layout,
				     name);
	return read_manifest(layout, entry, manifest, err);
}

static void add_entry(json_t *entries, const char *tag, const struct document *manifest)
{
	size_t position = find_entry(entries, tag, &manifest->descriptor.digest);
	json_t *entry = tag ? descriptor_to_json(&manifest->descriptor) : referrer_entry(manifest);

	if (tag)
		json_object_set_new(entry, "annotations", json_pack("{s:s}", TAG_KEY, tag));
	else
		json_object_del(json_object_get(entry, "annotations"), TAG_KEY);
	if (position == json_array_size(entries))
		json_array_append(entries, entry);
	else if (tag && !entry_has_digest(json_array_get(entries, position), &manifest->descriptor.digest))
		json_array_set(entries, position, entry);
	json_decref(entry);
}

/* Manifests are blobs here, but count as no upload, as in a registry. */
static bool write_manifest(const struct layout *layout, const struct document *manifest, struct error *err)
{
	AUTO_FREE char *path = layout_blob_path(layout, &manifest->descriptor.digest);

	return file_replace(path, manifest->bytes.data, manifest->bytes.size, 0666, err);
}

bool layout_put_manifest(struct store *self, const char *tag, const struct document *manifest, struct error *err)
{
	struct layout *layout = (struct layout *)self;
	AUTO_JSON json_t *index = NULL;
	AUTO_FD int lock = -1;
	struct digest subject;

	if (!layout_prepare(self, err) || !write_manifest(layout, manifest, err))
		return false;
	if (!tag && !manifest_subject(manifest->json, &subject))
		return true;
	if ((lock = layout_lock(layout, err)) < 0 || !layout_sync(layout, err) || !(index = read_index(layout, err)))
		return false;
	add_entry(json_object_get(index, "manifests"), tag, manifest);
	return write_index(layout, index, err);
}

static void remove_tags(json_t *entries, struct removal *removals, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		size_t position = find_entry(entries, removals[i].tag, &removals[i].digest);

		if (removals[i].tag && entry_has_digest(json_array_get(entries, position), &removals[i].digest))
			json_array_remove(entries, position);
	}
}

void layout_remove(struct store *self, struct removal *removals, size_t count)
{
	struct layout *layout = (struct layout *)self;
	AUTO_JSON json_t *index = NULL;
	AUTO_FD int lock = -1;
	struct error err;
	json_t *entries;

	if (access(layout->index, F_OK) != 0 || (lock = layout_lock(layout, &err)) < 0 ||
	    !(index = read_index(layout, &err)))
		return;
	entries = json_object_get(index, "manifests");
	remove_tags(entries, removals, count);
	if (!write_index(layout, index, &err))
		return;
	for (size_t i = 0; i < count; i++) {
		AUTO_FREE char *path = layout_blob_path(layout, &removals[i].digest);

		removals[i].removed = true;
		if (find_entry(entries, NULL, &removals[i].digest) == json_array_size(entries))
			unlink(path);
	}
}

/* A shard also leaves its manifest's digest in the file .TAG, since a write from another machine may undo its entry. */
static char *read_pointer(const struct layout *layout, const char *tag)
{
	AUTO_FREE char *path = string_format("%s/.%s", layout->store.reference.layout, tag);
	SCOPED(buffer) text = { 0 };

	if (!text_after(tag, POINTER_PREFIX) ||
	    !file_read(path, &text, sizeof(struct digest_text), &(struct error){ 0 }))
		return NULL;
	return digest_parse(&(struct digest){ 0 }, buffer_text(&text)) ? buffer_take(&text) : NULL;
}

bool layout_drop_entries(struct store *store, const json_t *tags, const json_t *manifests, struct error *err)
{
	struct layout *layout = (struct layout *)store;
	AUTO_FD int lock = layout_lock(layout, err);
	AUTO_JSON json_t *index = lock >= 0 ? read_index(layout, err) : NULL, *kept = json_array();
	json_t *entry, *named;
	const char *tag;
	size_t i;

	json_array_foreach(json_object_get(index, "manifests"), i, entry)
	{
		const json_t *digest = json_object_get(entry, "digest");

		tag = manifest_annotation(entry, TAG_KEY);
		if (tag ? !json_equal(json_object_get(tags, tag), digest)
			: !json_object_get(manifests, json_string_value(digest)))
			json_array_append(kept, entry);
	}
	if (!index || json_object_set(index, "manifests", kept) != 0 || !write_index(layout, index, err))
		return false;
	json_object_foreach((json_t *)tags, tag, named)
	{
		AUTO_FREE char *digest = read_pointer(layout, tag);
		AUTO_FREE char *path = string_format("%s/.%s", store->reference.layout, tag);

		if (digest && strcmp(digest, json_string_value(named)) == 0)
			unlink(path);
	}
	return true;
}

char *store_get_origin(struct store *store, const char *tag)
{
	const json_t *entry;
	struct error ignored;

	if (snapshot_find_entry(store, tag, &entry))
		return string_copy(manifest_annotation(entry, ORIGIN_KEY));
	AUTO_JSON json_t *index = store->reference.layout ? read_index((struct layout *)store, &ignored) : NULL;

	return string_copy(manifest_annotation(tagged_entry(index, tag), ORIGIN_KEY));
}

bool store_set_origin(struct store *store, const char *tag, const char *origin, struct error *err)
{
	struct layout *layout = (struct layout *)store;
	AUTO_JSON json_t *index = NULL;
	AUTO_FD int lock = -1;

	if (!store->reference.layout)
		return true;
	if ((lock = layout_lock(layout, err)) < 0 || !(index = read_index(layout, err)))
		return false;
	json_object_set_new(json_object_get(tagged_entry(index, tag), "annotations"), ORIGIN_KEY, json_string(origin));
	return write_index(layout, index, err);
}

/* Adds to `referrers` an array of descriptors for each subject. */
static void group_referrers(struct layout *layout, const json_t *entries, json_t *referrers)
{
	AUTO_JSON json_t *seen = json_object();

	for (size_t i = 0; i < json_array_size(entries); i++) {
		const json_t *entry = json_array_get(entries, i);
		const char *name = json_string_value(json_object_get(entry, "digest"));
		SCOPED(document) manifest = { 0 };
		struct error unreadable;
		struct digest subject;

		if (!name || json_object_get(seen, name))
			continue;
		json_object_set(seen, name, json_true());
		/* Another image's damage is no reason to fail this one. */
		if (!read_manifest(layout, entry, &manifest, &unreadable) || !manifest_subject(manifest.json, &subject))
			continue;
		struct digest_text key = digest_format(&subject);

		if (!json_object_get(referrers, key.text))
			json_object_set_new(referrers, key.text, json_array());
		json_array_append_new(json_object_get(referrers, key.text), referrer_entry(&manifest));
	}
}

bool layout_referrers(struct store *self, const struct digest *subject, json_t *found, struct error *err)
{
	struct layout *layout = (struct layout *)self;
	AUTO_JSON json_t *index = read_index(layout, err), *referrers = json_object();

	group_referrers(layout, json_object_get(index, "manifests"), referrers);
	json_array_extend(found, json_object_get(referrers, digest_format(subject).text));
	return index != NULL;
}

static void add_pointers(const struct layout *layout, json_t *tagged, json_t *untagged)
{
	SCOPED(strings) names = { 0 };

	dir_list(AT_FDCWD, layout->store.reference.layout, &names);
	for (size_t i = 0; i < names.count; i++) {
		const char *tag = text_after(names.items[i], ".");
		AUTO_FREE char *digest = tag && reference_is_tag(tag) ? read_pointer(layout, tag) : NULL;
		AUTO_JSON json_t *entry = json_pack("{s:s, s:s?}", "mediaType", MEDIA_MANIFEST, "digest", digest);
		const json_t *listed = digest ? json_object_get(tagged, tag) : NULL;

		if (digest && !listed)
			json_object_set(tagged, tag, entry);
		else if (digest && !json_equal(json_object_get(listed, "digest"), json_object_get(entry, "digest")))
			json_array_append(untagged, entry);
	}
}

bool layout_read_entries(struct store *self, json_t *tagged, json_t *untagged, json_t *referrers, struct error *err)
{
	struct layout *layout = (struct layout *)self;
	AUTO_JSON json_t *index = read_index(layout, err);
	json_t *entries = json_object_get(index, "manifests"), *entry;
	size_t i;

	json_array_foreach(entries, i, entry)
	{
		const char *tag = manifest_annotation(entry, TAG_KEY);

		/* Other tools may give one tag to several entries, one for each platform. */
		if (tag && reference_is_tag(tag) && !json_object_get(tagged, tag))
			json_object_set(tagged, tag, entry);
		else
			json_array_append(untagged, entry);
	}
	add_pointers(layout, tagged, untagged);
	group_referrers(layout, entries, referrers);
	return index != NULL;
}

bool layout_list_tags(struct store *self, struct strings *tags, struct error *err)
{
	AUTO_JSON json_t *index = read_index((struct layout *)self, err);
	const json_t *entries = json_object_get(index, "manifests");

	for (size_t i = 0; i < json_array_size(entries); i++) {
		const char *tag = manifest_annotation(json_array_get(entries, i), TAG_KEY);

		if (tag && reference_is_tag(tag))
			strings_add(tags, tag);
	}
	return index != NULL;
}
