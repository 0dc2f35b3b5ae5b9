#include "parts.h"

#include <pthread.h>
#include <string.h>

#include "databake/base/pool.h"
#include "databake/image/catalog.h"
#include "databake/oci/provenance.h"
#include "databake/oci/referrers.h"
#include "manifests.h"

/* Of all the manifests, which stay in memory together. */
#define WEIGHT_LIMIT (512 * MiB)
#define ATTACHED_COUNT_LIMIT 20000
/* The root's sibling, a child of that, its bill of materials, a signature of that, and the list that names it. */
#define ATTACHED_DEPTH_LIMIT 6
/* Unchanged data gets a record every night. A copy takes all of them only up to this many referrers. */
#define FEW_REFERRERS 16

struct collector {
	struct parts *parts;
	struct store *store;
	const char *tag;
	enum parts_purpose purpose;
	struct pool *pool;

	pthread_mutex_t lock; /* for `parts` and all that follows */
	struct arena searches;
	size_t own_count, attached_count;
	uint64_t weight;
};

/* One request to make. */
struct search {
	bool (*run)(struct collector *collector, const struct search *search, struct error *err);
	const struct part *parent;
	const json_t *descriptor;
	const char *suffix;
};

static void submit(struct collector *collector, struct search search)
{
	pthread_mutex_lock(&collector->lock);
	struct search *kept = arena_alloc(&collector->searches, sizeof(search));

	pthread_mutex_unlock(&collector->lock);
	*kept = search;
	pool_submit(collector->pool, kept);
}

static bool run_search(void *collector, void *item, struct error *err)
{
	const struct search *search = item;

	return search->run(collector, search, err);
}

static struct part *push_part(struct parts *parts, struct document *document, enum part_role role,
			      const struct part *parent, const char *tag)
{
	struct part *part = NEW(struct part);

	*part = (struct part){ *document, role, parent, parent ? parent->depth + 1 : 0, string_copy(tag) };
	*document = (struct document){ 0 };
	LIST_PUSH(parts, part);
	return part;
}

static bool add_part(struct collector *collector, struct document *document, enum part_role role,
		     const struct part *parent, const char *tag, struct error *err);

static bool find_child(struct collector *collector, const struct search *search, struct error *err)
{
	SCOPED(document) child = { 0 };

	if (!manifest_get_child(collector->store, search->descriptor, &child, err))
		return collector->purpose == PARTS_TO_REMOVE && err->kind == ERROR_MISSING;
	return add_part(collector, &child, search->parent->role, search->parent, NULL, err);
}

static bool find_sibling(struct collector *collector, const struct search *search, struct error *err)
{
	SCOPED(document) sibling = { 0 };
	bool found;

	return manifest_get_sibling(collector->store, &search->parent->document, &sibling, &found, err) &&
	       (!found || add_part(collector, &sibling, PART_SIBLING, search->parent, NULL, err));
}

static bool is_wanted(const struct collector *collector, const json_t *referrers, const json_t *referrer)
{
	return collector->purpose != PARTS_TO_COPY || json_array_size(referrers) <= FEW_REFERRERS ||
	       !manifest_annotation(referrer, ANNOTATION_RECORD) || referrer == provenance_choose(referrers, NULL) ||
	       referrer == provenance_choose(referrers, collector->tag);
}

/* A list under a tag may name a manifest that was deleted, or one that refers to something else. */
static bool find_referrers(struct collector *collector, const struct search *search, struct error *err)
{
	const struct digest *subject = &search->parent->document.descriptor.digest;
	AUTO_JSON json_t *referrers = store_referrers(collector->store, subject, NULL, err);

	for (size_t i = 0; i < json_array_size(referrers); i++) {
		const json_t *descriptor = json_array_get(referrers, i);
		SCOPED(document) referrer = { 0 };
		struct digest its;

		if (!is_wanted(collector, referrers, descriptor))
			continue;
		if (!manifest_get_child(collector->store, descriptor, &referrer, err) && err->kind != ERROR_MISSING)
			return error_wrap(err, "read the image's referrers");
		if (manifest_subject(referrer.json, &its) && digest_equal(&its, subject) &&
		    !add_part(collector, &referrer, PART_ATTACHED, search->parent, NULL, err))
			return false;
	}
	return referrers || error_wrap(err, "list the image's referrers");
}

static bool find_tagged(struct collector *collector, const struct search *search, struct error *err)
{
	AUTO_FREE char *tag = attachment_tag(&search->parent->document.descriptor.digest, search->suffix);
	SCOPED(document) manifest = { 0 };

	if (!store_get_manifest(collector->store, tag, &manifest, err))
		return err->kind == ERROR_MISSING || error_wrap(err, "look for the image's signatures");
	return !attachment_subject(tag, &manifest, &(struct digest){ 0 }) ||
	       add_part(collector, &manifest, PART_ATTACHED, search->parent, tag, err);
}

static void search_beneath(struct collector *collector, const struct part *part)
{
	const json_t *children = manifest_children(&part->document);

	/* An index under a tag lists referrers, which find_referrers() checks. */
	if (children && part->tag)
		return;
	for (size_t i = 0; i < json_array_size(children); i++)
		submit(collector, (struct search){ find_child, part, json_array_get(children, i) });
	if (!part->parent)
		submit(collector, (struct search){ find_sibling, part });
	if (collector->purpose == PARTS_TO_TAG || part->depth >= ATTACHED_DEPTH_LIMIT ||
	    manifest_annotation(part->document.json, ANNOTATION_RECORD))
		return;
	submit(collector, (struct search){ find_referrers, part });
	for (const char *const *suffix = attachment_suffixes; *suffix; suffix++)
		if (**suffix || collector->purpose == PARTS_TO_REMOVE)
			submit(collector, (struct search){ find_tagged, part, .suffix = *suffix });
}

static bool add_part(struct collector *collector, struct document *document, enum part_role role,
		     const struct part *parent, const char *tag, struct error *err)
{
	/* A later format may keep parts where this version would not look for them. */
	if (!layer_check_version(document->json, err))
		return false;
	pthread_mutex_lock(&collector->lock);
	const struct part *part = push_part(collector->parts, document, role, parent, tag);

	collector->weight += document_weight(&part->document.bytes);
	++*(role == PART_ATTACHED ? &collector->attached_count : &collector->own_count);
	bool fits = collector->weight <= WEIGHT_LIMIT && collector->own_count <= MANIFEST_COUNT_LIMIT &&
		    collector->attached_count <= ATTACHED_COUNT_LIMIT &&
		    part->depth <= INDEX_DEPTH_LIMIT + (role == PART_IMAGE ? 0 : ATTACHED_DEPTH_LIMIT);

	pthread_mutex_unlock(&collector->lock);
	if (fits)
		search_beneath(collector, part);
	return fits || error_set(err, "the image has too many manifests");
}

bool parts_collect(struct parts *parts, struct store *store, struct document *root, const char *tag,
		   enum parts_purpose purpose, unsigned threads, struct error *err)
{
	struct collector collector = { parts, store, tag, purpose, .lock = PTHREAD_MUTEX_INITIALIZER };

	collector.pool = pool_start(threads, run_search, &collector);
	bool added = add_part(&collector, root, PART_IMAGE, NULL, NULL, err);
	bool finished = pool_finish(collector.pool, added ? err : &(struct error){ 0 });

	arena_release(&collector.searches);
	pthread_mutex_destroy(&collector.lock);
	return added && finished;
}

const struct part *parts_sibling(const struct parts *parts)
{
	for (size_t i = 0; i < parts->count; i++)
		if (parts->items[i]->role == PART_SIBLING)
			return parts->items[i];
	return NULL;
}

static void truncate_parts(struct parts *parts, size_t count)
{
	while (parts->count > count) {
		struct part *part = parts->items[--parts->count];

		document_release(&part->document);
		free(part->tag);
		free(part);
	}
}

/* Adds the manifest that `descriptor` names with its layers typed as EROFS, and points the descriptor at that. */
static void retype_child(struct parts *parts, const struct part *sibling, json_t *descriptor)
{
	for (size_t i = 1; i < parts->count; i++) {
		const struct document *child = &parts->items[i]->document;
		SCOPED(document) retyped = { 0 };

		if (!entry_has_digest(descriptor, &child->descriptor.digest))
			continue;
		json_t *manifest = json_deep_copy(child->json), *layers = json_object_get(manifest, "layers");

		for (size_t j = 0; j < json_array_size(layers); j++)
			json_object_set_new(json_array_get(layers, j), "mediaType", json_string(MEDIA_EROFS));
		document_from_json(&retyped, child->descriptor.media_type, manifest);
		json_object_update_new(descriptor, descriptor_to_json(&retyped.descriptor));
		push_part(parts, &retyped, PART_SIBLING, sibling, NULL);
		return;
	}
}

bool parts_remake_sibling(struct parts *parts)
{
	const struct part *root = parts->items[0];
	json_t *index = json_deep_copy(root->document.json), *children = json_object_get(index, "manifests");
	size_t count = parts->count;
	struct part *sibling = push_part(parts, &(struct document){ 0 }, PART_SIBLING, root, NULL);
	struct digest named;

	for (size_t i = 0; i < json_array_size(children); i++)
		retype_child(parts, sibling, json_array_get(children, i));
	json_object_del(json_object_get(index, "annotations"), ANNOTATION_SIBLING_DIGEST);
	document_from_json(&sibling->document, root->document.descriptor.media_type, index);
	if (digest_parse(&named, manifest_annotation(root->document.json, ANNOTATION_SIBLING_DIGEST)) &&
	    digest_equal(&named, &sibling->document.descriptor.digest))
		return true;
	truncate_parts(parts, count);
	return false;
}

void parts_release(struct parts *parts)
{
	truncate_parts(parts, 0);
	free(parts->items);
}
