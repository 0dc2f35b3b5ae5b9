#include "recent.h"

#include <string.h>

#include "databake/base/pool.h"
#include "databake/base/text.h"
#include "databake/image/catalog.h"
#include "databake/layer/sibling.h"
#include "databake/oci/provenance.h"
#include "series.h"

/* Each of these counts once for the new tag's series, and once for all other series together. */
#define BY_NAME 6
#define BY_MARKER 2

struct search {
	struct recent *recent;
	const struct target *target;
	const char *new_tag;
	char *series;
	struct strings tags; /* the likeliest to be recent come last */
	json_t *is_tag;      /* its keys are the same tags */
};

static void search_release(struct search *search)
{
	free(search->series);
	strings_release(&search->tags);
	json_decref(search->is_tag);
}

static int by_version(const void *left, const void *right)
{
	return strverscmp(*(char *const *)left, *(char *const *)right);
}

static bool may_be_dataset(const struct search *search, const char *tag)
{
	AUTO_FREE char *stem = sibling_stem(tag);

	return json_object_get(search->is_tag, tag) && reference_is_tag(tag) && !text_after(tag, "sha256-") &&
	       !text_after(tag, CHECKPOINT_PREFIX) && !provenance_marked_tag(tag) &&
	       !(stem && json_object_get(search->is_tag, stem));
}

static bool is_in_series(const struct search *search, const char *tag)
{
	AUTO_FREE char *series = series_of(tag);

	return strcmp(series, search->series) == 0;
}

/* One layout may hold the datasets of many repositories. */
static bool is_of_other_origin(const struct target *target, const char *tag)
{
	AUTO_FREE char *origin = target->origin ? store_get_origin(target->store, tag) : NULL;

	return origin && strcmp(origin, target->origin) != 0;
}

static void add_candidate(struct search *search, const char *tag)
{
	for (size_t i = 0; i < search->recent->count; i++)
		if (strcmp(search->recent->items[i].tag, tag) == 0)
			return;
	LIST_PUSH(search->recent,
		  ((struct recent_dataset){ string_copy(tag), .is_in_series = is_in_series(search, tag) }));
}

static void choose_by_marker(struct search *search)
{
	unsigned taken[2] = { 0 };

	for (size_t i = search->tags.count; i--;) {
		const char *tag = provenance_marked_tag(search->tags.items[i]);

		if (tag && may_be_dataset(search, tag) && taken[is_in_series(search, tag)]++ < BY_MARKER)
			add_candidate(search, tag);
	}
}

/* Takes the last few of the new tag's series, and the very last of a few other series. */
static void choose_by_name(struct search *search)
{
	SCOPED(strings) others = { 0 };
	unsigned own = 0, own_after = 0, others_after = 0;

	for (size_t i = search->tags.count; i-- && (own < BY_NAME || others.count < BY_NAME);) {
		const char *tag = search->tags.items[i];
		AUTO_FREE char *series = may_be_dataset(search, tag) ? series_of(tag) : NULL;
		bool is_own = series && strcmp(series, search->series) == 0;

		if (!series || (is_own ? own == BY_NAME : others.count == BY_NAME || strings_contain(&others, series)))
			continue;
		own += is_own;
		if (!is_own)
			strings_add(&others, series);
		*(is_own ? &own_after : &others_after) += strverscmp(tag, search->new_tag) > 0;
		add_candidate(search, tag);
	}
	search->recent->needs_marker = !search->target->reference.layout && (own ? own_after : others_after) == BY_NAME;
}

/* A tag that names no dataset, or is gone by now, loses its name. */
static bool read_candidate(void *context, size_t index, struct error *err)
{
	const struct search *search = context;
	struct recent_dataset *dataset = &search->recent->items[index];
	struct store *store = search->target->store;
	SCOPED(document) root = { 0 };

	err->kind = ERROR_MISSING;
	if (!is_of_other_origin(search->target, dataset->tag) && store_get_manifest(store, dataset->tag, &root, err) &&
	    tags_read_totals(&root, &(struct image_totals){ 0 })) {
		dataset->digest = root.descriptor.digest;
		if (provenance_time(store, &dataset->digest, dataset->tag, &dataset->time, err))
			return true;
	} else {
		free(TAKE(dataset->tag));
	}
	return err->kind == ERROR_MISSING || err->kind == ERROR_DAMAGED;
}

static int latest_first(const void *left, const void *right)
{
	const struct recent_dataset *a = left, *b = right;

	return a->time != b->time ? (a->time < b->time) - (a->time > b->time) : strverscmp(b->tag, a->tag);
}

bool recent_find(struct recent *recent, const struct target *target, const char *new_tag, struct error *err)
{
	SCOPED(search) search = { recent, target, new_tag, series_of(new_tag), .is_tag = json_object() };
	size_t kept = 0;

	if (!store_list_tags(target->store, &search.tags, err))
		return err->kind == ERROR_MISSING;
	/* A layout lists its tags in the order in which they came, which says more than their names. */
	if (search.tags.count && !target->reference.layout)
		qsort(search.tags.items, search.tags.count, sizeof(char *), by_version);
	for (size_t i = 0; i < search.tags.count; i++)
		json_object_set_new(search.is_tag, search.tags.items[i], json_true());
	choose_by_marker(&search);
	choose_by_name(&search);
	if (!pool_each(BY_NAME, recent->count, read_candidate, &search, err))
		return false;
	for (size_t i = 0; i < recent->count; i++)
		if (recent->items[i].tag)
			recent->items[kept++] = recent->items[i];
	recent->count = kept;
	if (kept)
		qsort(recent->items, kept, sizeof(*recent->items), latest_first);
	return true;
}

void recent_release(struct recent *recent)
{
	for (size_t i = 0; i < recent->count; i++)
		free(recent->items[i].tag);
	free(recent->items);
}
