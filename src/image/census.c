#include "census.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>

#include "databake/base/pool.h"
#include "databake/base/text.h"
#include "databake/image/catalog.h"
#include "databake/oci/provenance.h"
#include "databake/oci/referrers.h"
#include "databake/oci/snapshot.h"
#include "manifests.h"
#include "sibling_tags.h"

#define REACH_DEPTH_LIMIT 32

void digest_set_add(json_t *set, const struct digest *digest)
{
	json_object_set(set, digest_format(digest).text, json_true());
}

bool digest_set_has(const json_t *set, const struct digest *digest)
{
	return json_object_get(set, digest_format(digest).text) != NULL;
}

static int by_tag(const void *left, const void *right)
{
	return strcmp(((const struct census_entry *)left)->tag, ((const struct census_entry *)right)->tag);
}

struct census_entry *census_find(const struct census *census, const char *tag)
{
	const struct census_entry key = { .tag = (char *)tag };

	return census->tagged_count ? bsearch(&key, census->items, census->tagged_count, sizeof(key), by_tag) : NULL;
}

static enum entry_kind kind_of(struct census_entry *entry, const struct document *manifest)
{
	const char *written_for = manifest_annotation(manifest->json, ANNOTATION_CHECKPOINT);
	const char *until = manifest_annotation(manifest->json, ANNOTATION_ACTIVE_UNTIL);

	if (!entry->tag || provenance_marked_tag(entry->tag))
		if (manifest_subject(manifest->json, &entry->subject))
			return ENTRY_ATTACHMENT;
	if (!entry->tag)
		return ENTRY_FOREIGN;
	if (manifest_annotation(manifest->json, ANNOTATION_JOURNAL))
		return ENTRY_JOURNAL;
	if (written_for && strcmp(written_for, entry->tag) == 0) {
		if (!until || !text_to_u64(until, &entry->active_until))
			entry->active_until = 0;
		return ENTRY_CHECKPOINT;
	}
	if (attachment_subject(entry->tag, manifest, &entry->subject))
		return ENTRY_ATTACHMENT;
	return !written_for && manifest_annotation(manifest->json, ANNOTATION_FORMAT) ? ENTRY_DATASET : ENTRY_FOREIGN;
}

static bool read_entry(void *context, size_t index, struct error *err)
{
	struct census *census = context;
	struct census_entry *entry = &census->items[index];
	struct digest_text digest = digest_format(&entry->digest);
	const char *name = entry->tag ? entry->tag : digest.text;
	SCOPED(document) manifest = { 0 };

	if (entry->kind != ENTRY_ABSENT)
		return true;
	if (!store_get_manifest(census->snapshot, name, &manifest, err))
		return (err->kind == ERROR_MISSING && err->errnum != EACCES) ||
		       error_wrap(err, "find out what %s needs", name);
	entry->digest = manifest.descriptor.digest;
	entry->kind = kind_of(entry, &manifest);
	return true;
}

static bool find_sibling(void *context, size_t index, struct error *err)
{
	struct census *census = context;
	struct census_entry *entry = &census->items[index];
	AUTO_FREE char *stem = sibling_stem(entry->tag);
	SCOPED(document) root = { 0 };
	SCOPED(document) sibling = { 0 };
	bool is_ours;

	if (entry->kind != ENTRY_DATASET || !stem || !census_find(census, stem))
		return true;
	AUTO_FREE char *origin = store_get_origin(census->snapshot, stem);

	if (!manifest_get_if_any(census->snapshot, stem, &root, err) ||
	    !sibling_get(&(struct naming){ census->snapshot, stem, origin }, entry->tag + strlen(stem), &root, &sibling,
			 &is_ours, err))
		return false;
	if (is_ours && root.json)
		entry->kind = ENTRY_SIBLING;
	return true;
}

static void add_tag(struct census *census, const char *tag, const struct census *earlier)
{
	const struct census_entry *known = earlier ? census_find(earlier, tag) : NULL;
	struct census_entry entry = { .kind = ENTRY_ABSENT };

	if (known && (known->kind == ENTRY_SIBLING || known->kind == ENTRY_ATTACHMENT))
		entry = *known;
	entry.tag = string_copy(tag);
	LIST_PUSH(census, entry);
}

bool census_take(struct census *census, struct store *store, const struct census *earlier, struct error *err)
{
	SCOPED(strings) tags = { 0 };

	if (!(census->snapshot = snapshot_open(store, err)) || !store_list_tags(census->snapshot, &tags, err))
		return false;
	for (size_t i = 0; i < tags.count; i++)
		add_tag(census, tags.items[i], earlier);
	census->tagged_count = census->count;
	if (census->count)
		qsort(census->items, census->count, sizeof(*census->items), by_tag);
	for (size_t i = 0; i < json_array_size(snapshot_untagged(census->snapshot)); i++) {
		struct descriptor listed;

		if (!descriptor_from_json(&listed, json_array_get(snapshot_untagged(census->snapshot), i), err))
			return error_wrap(err, "read index.json");
		LIST_PUSH(census, ((struct census_entry){ .kind = ENTRY_ABSENT, .digest = listed.digest }));
	}
	return pool_each(SNAPSHOT_THREADS, census->count, read_entry, census, err) &&
	       pool_each(SNAPSHOT_THREADS, census->tagged_count, find_sibling, census, err);
}

void census_release(struct census *census)
{
	for (size_t i = 0; i < census->count; i++)
		free(census->items[i].tag);
	free(census->items);
	store_close(census->snapshot);
}

struct walk {
	struct store *store;
	struct strings roots;
	pthread_mutex_t lock; /* for both sets */
	json_t *reached, *visited;
};

/* Returns whether the digest is new to the set. */
static bool note(struct walk *walk, json_t *set, const char *digest)
{
	pthread_mutex_lock(&walk->lock);
	bool is_new = digest && !json_object_get(set, digest);

	if (is_new)
		json_object_set(set, digest, json_true());
	pthread_mutex_unlock(&walk->lock);
	return is_new;
}

static const char *text_of(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

/* A registry's collector looks after the blobs, so there only an index needs to be read. */
static bool is_worth_reading(const struct walk *walk, const char *type)
{
	return !type || strstr(type, "index") || strstr(type, "list") ||
	       (store_reference(walk->store)->layout && strstr(type, "manifest"));
}

static bool visit(struct walk *walk, const char *digest, unsigned depth, struct error *err)
{
	SCOPED(document) manifest = { 0 };

	note(walk, walk->reached, digest);
	if (!note(walk, walk->visited, digest))
		return true;
	if (depth > REACH_DEPTH_LIMIT)
		return error_set(err, "the indexes above %.80s are nested too deeply", digest);
	if (!store_get_manifest(walk->store, digest, &manifest, err))
		return err->kind == ERROR_MISSING || error_wrap(err, "find out what %.80s needs", digest);
	/* A later format may keep parts where this version would not look for them. */
	if (!layer_check_version(manifest.json, err))
		return false;
	const json_t *children = manifest_children(&manifest), *layers = json_object_get(manifest.json, "layers");

	for (size_t i = 0; i < json_array_size(children); i++) {
		const json_t *child = json_array_get(children, i);

		note(walk, walk->reached, text_of(child, "digest"));
		if (is_worth_reading(walk, text_of(child, "mediaType")) &&
		    !visit(walk, text_of(child, "digest"), depth + 1, err))
			return false;
	}
	for (size_t i = 0; i < json_array_size(layers); i++)
		note(walk, walk->reached, text_of(json_array_get(layers, i), "digest"));
	note(walk, walk->reached, text_of(json_object_get(manifest.json, "config"), "digest"));
	return visit(walk, manifest_annotation(manifest.json, ANNOTATION_SIBLING_DIGEST), depth + 1, err);
}

static bool visit_root(void *context, size_t index, struct error *err)
{
	struct walk *walk = context;

	return visit(walk, walk->roots.items[index], 0, err);
}

bool census_reach(const struct census *census, const json_t *roots, json_t *reached, struct error *err)
{
	AUTO_JSON json_t *visited = json_object();
	struct walk walk = { census->snapshot, { 0 }, PTHREAD_MUTEX_INITIALIZER, reached, visited };
	const char *digest;
	const json_t *value;

	json_object_foreach((json_t *)roots, digest, value) strings_add(&walk.roots, digest);
	bool ok = pool_each(SNAPSHOT_THREADS, walk.roots.count, visit_root, &walk, err);

	strings_release(&walk.roots);
	pthread_mutex_destroy(&walk.lock);
	return ok;
}
