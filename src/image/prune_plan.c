/* Works out which manifests go: the parts of the chosen images, less all that anything else needs. */
#include "prune_plan.h"

#include <string.h>
#include <time.h>

#include "databake/base/pool.h"
#include "databake/image/catalog.h"
#include "databake/oci/provenance.h"
#include "databake/oci/snapshot.h"
#include "manifests.h"
#include "parts.h"

/* A build stores its record before its image and its tag, so a recent record with neither may be of a running one. */
#define RECORD_GRACE_SECONDS 3600
#define EARLIER_LISTS_LIMIT 256

const struct digest *version_sibling(const struct version *version)
{
	const struct digest *first =
		version->count && !version->is_journal ? &version->items[0].manifest.descriptor.digest : NULL;

	return first && !digest_equal(first, &version->root) ? first : NULL;
}

static void version_release(struct version *version)
{
	for (size_t i = 0; i < version->count; i++) {
		document_release(&version->items[i].manifest);
		free(version->items[i].tag);
	}
	free(version->items);
}

struct prune_plan *prune_plan_open(struct store *store, bool will_apply, struct report *report, struct error *err)
{
	AUTO(prune_plan) *plan = NEW(struct prune_plan);
	SCOPED(strings) tags = { 0 };

	*plan = (struct prune_plan){ store,
				     report,
				     will_apply,
				     .use = { .is_alone = true },
				     .chosen = json_object(),
				     .needed = json_object(),
				     .doomed = json_object(),
				     .unused = json_object() };
	/* The list proves that the layout exists, since reserving would make one. */
	if (will_apply && store_reference(store)->layout &&
	    (!store_list_tags(store, &tags, err) || !layout_reserve(store, &plan->use, err)))
		return NULL;
	return census_take(&plan->census, store, NULL, err) ? TAKE(plan) : NULL;
}

void prune_plan_close(struct prune_plan *plan)
{
	for (size_t i = 0; i < plan->versions.count; i++)
		version_release(&plan->versions.items[i]);
	for (size_t i = 0; i < plan->outcome.count; i++)
		free(plan->outcome.items[i].tag);
	free(plan->versions.items);
	free(plan->outcome.items);
	census_release(&plan->census);
	json_decref(plan->chosen);
	json_decref(plan->needed);
	json_decref(plan->doomed);
	json_decref(plan->unused);
	free(plan);
}

const struct prune_outcome *prune_plan_outcome(const struct prune_plan *plan)
{
	return &plan->outcome;
}

bool census_find_needed(const struct census *census, json_t *needed, struct error *err)
{
	AUTO_JSON json_t *roots = json_object();

	for (size_t i = 0; i < census->count; i++) {
		const struct census_entry *entry = &census->items[i];

		if (!entry->leaves && entry->kind != ENTRY_ATTACHMENT && entry->kind != ENTRY_ABSENT)
			digest_set_add(roots, &entry->digest);
	}
	return census_reach(census, roots, needed, err);
}

/* The subject of a record that no tag needs goes if it is lost, or lies in a layout. A registry's may be pinned. */
static void judge_untagged(struct prune_plan *plan, const struct digest *subject, bool is_lost, double built)
{
	struct census_entry entry = { .kind = ENTRY_DATASET, .digest = *subject };
	bool is_layout = store_reference(plan->store)->layout;
	bool is_settled = (is_layout && plan->use.is_alone && !plan->use.is_on_share) ||
			  built < (double)time(NULL) - RECORD_GRACE_SECONDS;

	if (is_lost && is_settled)
		digest_set_add(plan->chosen, subject);
	else if (!is_lost && !is_layout)
		prune_judge(plan, &entry, "it has no tag, and may be pinned by its digest")->built = built;
	else if (!is_lost)
		prune_judge(plan, &entry, is_settled ? NULL : "its build may still be running")->built = built;
}

struct untagged {
	struct store *store;
	struct subject {
		struct digest digest;
		double built; /* 0 without a record */
		bool is_lost;
	} * items;
	size_t count, capacity;
};

static bool read_untagged(void *context, size_t index, struct error *err)
{
	struct untagged *untagged = context;
	struct subject *subject = &untagged->items[index];
	SCOPED(document) root = { 0 };

	if (!provenance_time(untagged->store, &subject->digest, NULL, &subject->built, err))
		return err->kind == ERROR_MISSING;
	subject->is_lost = !store_get_manifest(untagged->store, digest_format(&subject->digest).text, &root, err);
	return !subject->is_lost || err->kind == ERROR_MISSING;
}

static bool choose_leftovers(struct prune_plan *plan, struct error *err)
{
	AUTO_JSON json_t *seen = json_copy(plan->chosen);
	struct untagged untagged = { plan->census.snapshot };

	for (size_t i = 0; i < plan->census.count; i++) {
		const struct census_entry *entry = &plan->census.items[i];

		if (entry->kind != ENTRY_ATTACHMENT || digest_set_has(plan->needed, &entry->subject) ||
		    digest_set_has(seen, &entry->subject))
			continue;
		digest_set_add(seen, &entry->subject);
		LIST_PUSH(&untagged, ((struct subject){ entry->subject }));
	}
	bool ok = pool_each(SNAPSHOT_THREADS, untagged.count, read_untagged, &untagged, err);

	for (size_t i = 0; ok && i < untagged.count; i++)
		if (untagged.items[i].built > 0)
			judge_untagged(plan, &untagged.items[i].digest, untagged.items[i].is_lost,
				       untagged.items[i].built);
	free(untagged.items);
	return ok;
}

static void add_part(struct version *version, struct part *part)
{
	struct candidate candidate = { { part->document.descriptor, part->document.bytes },
				       part->role == PART_ATTACHED };

	if (candidate.is_attached)
		candidate.subject = part->parent->document.descriptor.digest;
	candidate.tag = TAKE(part->tag);
	part->document.bytes = (struct buffer){ 0 };
	LIST_PUSH(version, candidate);
}

static int by_creation(const void *a, const void *b)
{
	const char *first = manifest_annotation(*(json_t *const *)a, ANNOTATION_CREATED);
	const char *second = manifest_annotation(*(json_t *const *)b, ANNOTATION_CREATED);

	return strcmp(first ? first : "", second ? second : "");
}

static void add_lists_of(struct version *version, const struct part *list, json_t *const *entries, size_t count,
			 json_t *seen)
{
	AUTO_JSON json_t *first = json_array();

	for (size_t i = 0; i < MIN(count, EARLIER_LISTS_LIMIT); i++) {
		SCOPED(document) earlier = { 0 };

		json_array_append(first, entries[i]);
		referrers_list(&earlier, first);
		if (!digest_set_has(seen, &earlier.descriptor.digest))
			LIST_PUSH(version,
				  ((struct candidate){
					  { earlier.descriptor }, true, list->parent->document.descriptor.digest }));
		digest_set_add(seen, &earlier.descriptor.digest);
	}
}

/*
 * A list of referrers under a tag leaves its earlier states behind, which nothing names. We only append, so ours are
 * the list's beginnings or, once another tool has sorted it, those of its build records.
 */
static void add_earlier_lists(struct version *version, const struct part *list)
{
	const json_t *children = manifest_children(&list->document);
	size_t count = json_array_size(children), records = 0;
	AUTO_FREE json_t **entries = memory_zeroed(count + 1, sizeof(json_t *));
	AUTO_JSON json_t *seen = json_object();

	digest_set_add(seen, &list->document.descriptor.digest);
	for (size_t i = 0; i < count; i++)
		entries[i] = json_array_get(children, i);
	add_lists_of(version, list, entries, count, seen);
	for (size_t i = 0; i < count; i++)
		if (manifest_annotation(entries[i], ANNOTATION_RECORD))
			entries[records++] = entries[i];
	qsort(entries, records, sizeof(json_t *), by_creation);
	add_lists_of(version, list, entries, records, seen);
}

/* Each row has a digest and perhaps its subject. */
static void add_journal(struct version *version, const struct document *journal)
{
	AUTO_JSON json_t *rows = json_loads(manifest_annotation(journal->json, ANNOTATION_JOURNAL), 0, NULL);

	version->is_journal = true;
	for (size_t i = 0; i < json_array_size(rows); i++) {
		const char *digest = json_string_value(json_array_get(json_array_get(rows, i), 0));
		const char *subject = json_string_value(json_array_get(json_array_get(rows, i), 1));
		struct candidate candidate = { .is_attached = subject != NULL };

		if (digest && digest_parse(&candidate.manifest.descriptor.digest, digest) &&
		    (!subject || digest_parse(&candidate.subject, subject)))
			LIST_PUSH(version, candidate);
	}
	LIST_PUSH(version, ((struct candidate){ { journal->descriptor } }));
}

/*
 * Some registries refuse to delete what an index lists, so parents go first. The sibling goes before the root, because
 * its tag alone would stand in the way of the next build.
 */
static bool collect_version(void *context, size_t index, struct error *err)
{
	struct prune_plan *plan = context;
	struct version *version = &plan->versions.items[index];
	SCOPED(document) root = { 0 };
	SCOPED(parts) parts = { 0 };

	if (!store_get_manifest(plan->census.snapshot, digest_format(&version->root).text, &root, err)) {
		if (err->kind != ERROR_MISSING)
			return false;
		root = (struct document){ .descriptor.digest = version->root, .json = json_object() };
	}
	if (manifest_annotation(root.json, ANNOTATION_JOURNAL)) {
		add_journal(version, &root);
		return true;
	}
	if (!parts_collect(&parts, plan->census.snapshot, &root, NULL, PARTS_TO_REMOVE,
			   MAX(1, SNAPSHOT_THREADS / (unsigned)plan->versions.count), err))
		return false;
	struct part *sibling = (struct part *)parts_sibling(&parts);

	if (sibling)
		add_part(version, sibling);
	for (size_t i = 0; i < parts.count; i++) {
		bool is_list = parts.items[i]->tag && parts.items[i]->role == PART_ATTACHED;

		if (parts.items[i] != sibling)
			add_part(version, parts.items[i]);
		if (is_list)
			add_earlier_lists(version, parts.items[i]);
	}
	return true;
}

/* A sibling was chosen by its own tag too. As a version of its own, it would go although its root is spared. */
static void leave_siblings_to_their_roots(struct prune_plan *plan)
{
	AUTO_JSON json_t *siblings = json_object();
	size_t kept = 0;

	for (size_t i = 0; i < plan->versions.count; i++)
		if (version_sibling(&plan->versions.items[i]))
			digest_set_add(siblings, version_sibling(&plan->versions.items[i]));
	for (size_t i = 0; i < plan->versions.count; i++) {
		struct version *version = &plan->versions.items[i];

		if (!version_sibling(version) && digest_set_has(siblings, &version->root))
			version_release(version);
		else
			plan->versions.items[kept++] = *version;
	}
	plan->versions.count = kept;
}

static bool collect_versions(struct prune_plan *plan, struct error *err)
{
	const char *digest;
	const json_t *value;

	json_object_foreach(plan->chosen, digest, value)
	{
		struct version version = { 0 };

		if (!json_object_get(plan->needed, digest) && digest_parse(&version.root, digest))
			LIST_PUSH(&plan->versions, version);
	}
	if (!pool_each(SNAPSHOT_THREADS, plan->versions.count, collect_version, plan, err))
		return false;
	leave_siblings_to_their_roots(plan);
	return true;
}

static void find_doomed(struct prune_plan *plan)
{
	json_object_clear(plan->doomed);
	for (size_t i = 0; i < plan->versions.count; i++) {
		for (size_t j = 0; j < plan->versions.items[i].count; j++) {
			const struct candidate *candidate = &plan->versions.items[i].items[j];
			const struct digest *digest = &candidate->manifest.descriptor.digest;

			if (!digest_set_has(plan->needed, digest) &&
			    (!candidate->is_attached || digest_set_has(plan->doomed, &candidate->subject)))
				digest_set_add(plan->doomed, digest);
		}
	}
}

/* An attachment that stays keeps its subject, which may be a version without a tag that shares parts with ours. */
static bool keep_attachments(struct prune_plan *plan, struct error *err)
{
	AUTO_JSON json_t *roots = json_object();

	for (size_t i = 0; i < plan->census.count; i++) {
		const struct census_entry *entry = &plan->census.items[i];

		if (entry->kind != ENTRY_ATTACHMENT || digest_set_has(plan->doomed, &entry->subject))
			continue;
		digest_set_add(roots, &entry->digest);
		if (!digest_set_has(plan->needed, &entry->subject))
			digest_set_add(roots, &entry->subject);
	}
	return census_reach(&plan->census, roots, plan->needed, err);
}

/* A marker also leaves with the tag that it marks, or later builds would look for that. */
static void dismiss_attachments(struct prune_plan *plan)
{
	for (size_t i = 0; i < plan->census.count; i++) {
		struct census_entry *entry = &plan->census.items[i];
		const char *marked = entry->tag ? provenance_marked_tag(entry->tag) : NULL;
		const struct census_entry *owner = marked ? census_find(&plan->census, marked) : NULL;

		if (entry->kind != ENTRY_ATTACHMENT)
			continue;
		entry->leaves = digest_set_has(plan->doomed, &entry->subject) || (owner && owner->leaves);
		if (digest_set_has(plan->doomed, &entry->subject) && !digest_set_has(plan->needed, &entry->digest))
			digest_set_add(plan->doomed, &entry->digest);
	}
}

static bool finish_verdicts(struct prune_plan *plan, struct error *err)
{
	for (size_t i = 0; i < plan->outcome.count; i++) {
		struct verdict *verdict = &plan->outcome.items[i];

		verdict->is_shared = !verdict->reason && !digest_set_has(plan->doomed, &verdict->digest);
		if (verdict->is_shared && !verdict->tag && !plan->takes_leftovers)
			return error_set(err, "%s is part of an image that stays",
					 digest_format(&verdict->digest).text);
	}
	plan->outcome.manifests = json_object_size(plan->doomed);
	return true;
}

static bool has_active_checkpoint(const struct prune_plan *plan)
{
	for (size_t i = 0; i < plan->census.count; i++)
		if (plan->census.items[i].active_until > (uint64_t)time(NULL))
			return true;
	return false;
}

bool prune_sweep(struct prune_plan *plan, bool is_dry_run, struct error *err)
{
	struct sweep sweep = { plan->needed, plan->unused, plan->takes_leftovers, is_dry_run };

	/* A build may count on any blob that it has seen, and on a share its lock does not show. */
	if (!plan->use.is_alone || (plan->use.is_on_share && has_active_checkpoint(plan))) {
		report_warning(plan->report, "no blob is freed while another command writes to the layout: run "
					     "`databake prune` on it later");
		return true;
	}
	bool ok = layout_sweep(plan->store, &sweep, err);

	plan->outcome.freed_bytes = sweep.bytes;
	return ok;
}

bool prune_plan_finish(struct prune_plan *plan, struct error *err)
{
	bool has_work = false;

	for (size_t i = 0; i < plan->census.tagged_count; i++) {
		struct census_entry *entry = &plan->census.items[i];

		entry->leaves |= entry->kind == ENTRY_JOURNAL;
		has_work |= entry->leaves;
		if (entry->leaves)
			digest_set_add(plan->chosen, &entry->digest);
	}
	if (!census_find_needed(&plan->census, plan->needed, err) ||
	    (plan->takes_leftovers && !choose_leftovers(plan, err)) || !collect_versions(plan, err))
		return false;
	find_doomed(plan);
	if (!keep_attachments(plan, err))
		return false;
	find_doomed(plan);
	dismiss_attachments(plan);
	if (!finish_verdicts(plan, err))
		return false;
	if (store_reference(plan->store)->layout)
		return census_reach(&plan->census, plan->doomed, plan->unused, err) &&
		       (plan->will_apply || prune_sweep(plan, true, err));
	return !plan->will_apply || (!has_work && !plan->outcome.manifests) || registry_check_delete(plan->store, err);
}
