#include "databake/image/catalog.h"

#include <fnmatch.h>
#include <string.h>
#include <time.h>

#include "databake/base/pool.h"
#include "databake/base/text.h"
#include "databake/image/dataset.h"
#include "databake/image/tags.h"
#include "databake/oci/provenance.h"
#include "databake/oci/snapshot.h"
#include "manifests.h"

#define REFERRERS_PREFIX "sha256-"

struct catalog {
	struct store *store;
	struct strings sorted;
	bool *hidden;
};

const char *const attachment_suffixes[] = { "", ".sig", ".att", ".sbom", NULL };

char *attachment_tag(const struct digest *subject, const char *suffix)
{
	return string_format(REFERRERS_PREFIX "%s%s", digest_format(subject).text + DIGEST_HEX_OFFSET, suffix);
}

bool attachment_subject(const char *tag, const struct document *manifest, struct digest *subject)
{
	const char *rest = text_after(tag, REFERRERS_PREFIX);
	AUTO_FREE char *hex = rest ? string_copy_n(rest, strcspn(rest, ".")) : NULL;
	const json_t *children = manifest_children(manifest);

	if (!hex || !text_from_hex(subject, DIGEST_SIZE, hex) || manifest_annotation(manifest->json, ANNOTATION_FORMAT))
		return false;
	/* The entries of an image's index name their platforms, and those of a list of referrers do not. */
	if (!rest[strlen(hex)])
		return children && !json_object_get(json_array_get(children, 0), "platform");
	for (const char *const *suffix = attachment_suffixes; *suffix; suffix++)
		if (strcmp(rest + strlen(hex), *suffix) == 0)
			return !children;
	return false;
}

bool tag_matches(const struct strings *globs, const char *tag)
{
	for (size_t i = 0; i < globs->count; i++)
		if (fnmatch(globs->items[i], tag, 0) == 0)
			return true;
	return !globs->count;
}

json_t *json_of_build_time(double seconds)
{
	time_t whole = (time_t)seconds;
	struct tm fields;
	char text[32];

	if (seconds <= 0 || !gmtime_r(&whole, &fields) || !strftime(text, sizeof(text), "%Y-%m-%dT%H:%M:%SZ", &fields))
		return json_null();
	return json_string(text);
}

static int by_text(const void *left, const void *right)
{
	return strcmp(*(char *const *)left, *(char *const *)right);
}

static bool has_stem(const struct strings *sorted, const char *tag)
{
	AUTO_FREE char *stem = sibling_stem(tag);

	return stem && bsearch(&stem, sorted->items, sorted->count, sizeof(char *), by_text);
}

static bool hide_by_name(void *context, size_t index, struct error *err)
{
	struct catalog *catalog = context;
	const char *tag = catalog->sorted.items[index];

	(void)err;
	catalog->hidden[index] = text_after(tag, REFERRERS_PREFIX) || text_after(tag, CHECKPOINT_PREFIX) ||
				 text_after(tag, JOURNAL_PREFIX) || provenance_marked_tag(tag) ||
				 has_stem(&catalog->sorted, tag);
	return true;
}

static bool is_sibling_of_stem(struct store *store, const char *tag, const struct document *manifest)
{
	AUTO_FREE char *stem = sibling_stem(tag);
	SCOPED(document) root = { 0 };
	struct error ignored;
	bool is_sibling;

	return (store_get_manifest(store, stem, &root, &ignored) && tags_agree(&root, manifest)) ||
	       (tags_is_sibling(store, tag, manifest, &is_sibling, &ignored) && is_sibling);
}

/* A tag that cannot be read is kept, so that whoever opens it tells why. */
static bool hide_by_content(void *context, size_t index, struct error *err)
{
	struct catalog *catalog = context;
	const char *tag = catalog->sorted.items[index];
	SCOPED(document) manifest = { 0 };
	bool *hidden = &catalog->hidden[index];

	hide_by_name(context, index, err);
	if (*hidden && !store_get_manifest(catalog->store, tag, &manifest, err))
		*hidden = err->kind == ERROR_MISSING;
	else if (*hidden)
		*hidden =
			manifest_annotation(manifest.json, ANNOTATION_CHECKPOINT) ||
			manifest_annotation(manifest.json, ANNOTATION_RECORD) ||
			manifest_annotation(manifest.json, ANNOTATION_JOURNAL) ||
			(text_after(tag, REFERRERS_PREFIX) && !manifest_annotation(manifest.json, ANNOTATION_FORMAT)) ||
			(has_stem(&catalog->sorted, tag) && is_sibling_of_stem(catalog->store, tag, &manifest));
	return true;
}

static bool choose_tags(struct store *store, pool_step *hide, struct strings *tags, struct error *err)
{
	struct catalog catalog = { store };
	struct strings *all = &catalog.sorted;
	bool ok = store_list_tags(store, all, err);

	if (all->count)
		qsort(all->items, all->count, sizeof(char *), by_text);
	catalog.hidden = memory_zeroed(all->count, sizeof(*catalog.hidden));
	ok = ok && pool_each(SNAPSHOT_THREADS, all->count, hide, &catalog, err);
	for (size_t i = 0; ok && i < all->count; i++)
		if (!catalog.hidden[i])
			strings_add(tags, all->items[i]);
	strings_release(all);
	free(catalog.hidden);
	return ok;
}

bool catalog_tags(struct store *store, struct strings *tags, struct error *err)
{
	return choose_tags(store, hide_by_content, tags, err);
}

bool catalog_guess_tags(struct store *store, struct strings *tags, struct error *err)
{
	return choose_tags(store, hide_by_name, tags, err);
}

void catalog_borrow_provenance(json_t *description, struct store *store, const char *tag)
{
	AUTO_FREE char *stem = tag ? sibling_stem(tag) : NULL;
	struct error ignored;

	if (!stem || !json_is_null(json_object_get(description, "provenance")))
		return;
	AUTO(image) *image = image_open(store, stem, &ignored);
	AUTO_JSON json_t *other = image ? dataset_describe(image, NULL, &ignored) : NULL;

	if (json_equal(json_object_get(other, "native_digest"), json_object_get(description, "digest"))) {
		json_object_set(description, "provenance", json_object_get(other, "provenance"));
		json_object_set(description, "sources", json_object_get(other, "sources"));
	}
}
