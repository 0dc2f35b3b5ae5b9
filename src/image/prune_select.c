/* Chooses what goes: by name for `rm`, and by rules for `prune`. */
#include <string.h>
#include <time.h>

#include "databake/base/pool.h"
#include "databake/base/text.h"
#include "databake/image/catalog.h"
#include "databake/layer/sibling.h"
#include "databake/oci/provenance.h"
#include "databake/oci/snapshot.h"
#include "manifests.h"
#include "origin.h"
#include "prune_plan.h"

static struct census_entry *find_affixed(const struct prune_plan *plan, const char *prefix, const char *tag,
					 const char *suffix, enum entry_kind kind)
{
	AUTO_FREE char *name = string_format("%s%s%s", prefix, tag, suffix);
	struct census_entry *entry = census_find(&plan->census, name);

	return entry && entry->kind == kind ? entry : NULL;
}

struct verdict *prune_judge(struct prune_plan *plan, struct census_entry *entry, const char *reason)
{
	struct verdict verdict = { string_copy(entry->tag), entry->digest, entry->kind == ENTRY_CHECKPOINT,
				   .reason = reason };

	entry->leaves = !reason;
	if (!reason)
		digest_set_add(plan->chosen, &entry->digest);
	for (const char *const *suffix = sibling_suffixes; !reason && entry->tag && *suffix; suffix++) {
		struct census_entry *sibling = find_affixed(plan, "", entry->tag, *suffix, ENTRY_SIBLING);

		if (sibling)
			sibling->leaves = true;
	}
	LIST_PUSH(&plan->outcome, verdict);
	return &plan->outcome.items[plan->outcome.count - 1];
}

static bool is_active(const struct census_entry *checkpoint)
{
	return checkpoint->active_until > (uint64_t)time(NULL);
}

static bool refuse_foreign(const char *name, struct error *err)
{
	error_set(err, "%s is not a databake dataset", name);
	return error_hint(err, "databake removes only what it has built; use another tool, such as crane");
}

static bool add_entry(struct prune_plan *plan, struct census_entry *entry, struct error *err)
{
	AUTO_FREE char *name = reference_format(store_reference(plan->store), entry->tag, NULL);
	AUTO_FREE char *stem = sibling_stem(entry->tag);
	struct census_entry *checkpoint = find_affixed(plan, CHECKPOINT_PREFIX, entry->tag, "", ENTRY_CHECKPOINT);

	if (entry->leaves)
		return true;
	if (entry->kind == ENTRY_SIBLING)
		return error_set(err, "%s is the sibling of %s, and goes only with it", name, stem) ||
		       error_hint(err, "name the tag %s instead", stem);
	if (entry->kind == ENTRY_CHECKPOINT && is_active(entry))
		return error_set(err, "%s belongs to a build that may still be running", name) ||
		       error_hint(err, "`databake prune` removes it once that build has stopped renewing it");
	if (entry->kind == ENTRY_FOREIGN || entry->kind == ENTRY_ATTACHMENT)
		return refuse_foreign(name, err);
	prune_judge(plan, entry, NULL);
	if (checkpoint && !checkpoint->leaves && checkpoint->active_until && !is_active(checkpoint))
		prune_judge(plan, checkpoint, NULL);
	return true;
}

/* A digest stands for its tag only if there is no doubt which. */
static bool add_digest(struct prune_plan *plan, const struct digest *digest, struct error *err)
{
	AUTO_FREE char *name = reference_format(store_reference(plan->store), NULL, digest);
	struct census_entry *found = NULL;
	SCOPED(document) root = { 0 };

	for (size_t i = 0; i < plan->census.tagged_count; i++) {
		struct census_entry *entry = &plan->census.items[i];

		if (!digest_equal(&entry->digest, digest))
			continue;
		if (found)
			return error_set(err, "%s has several tags, such as %s and %s", name, found->tag, entry->tag) ||
			       error_hint(err, "name each tag that should go; the image goes with the last");
		found = entry;
	}
	if (found)
		return add_entry(plan, found, err);
	if (!store_get_manifest(plan->census.snapshot, digest_format(digest).text, &root, err))
		return false;
	if (!manifest_children(&root) || !manifest_annotation(root.json, ANNOTATION_FORMAT))
		return refuse_foreign(name, err);
	if (!digest_set_has(plan->chosen, digest))
		prune_judge(plan, &(struct census_entry){ .kind = ENTRY_DATASET, .digest = *digest }, NULL);
	return true;
}

bool prune_plan_add(struct prune_plan *plan, const char *tag, const struct digest *digest, struct error *err)
{
	if (!tag)
		return add_digest(plan, digest, err);
	AUTO_FREE char *place = reference_format(store_reference(plan->store), NULL, NULL);
	struct census_entry *entry = census_find(&plan->census, tag);

	if (!entry || entry->kind == ENTRY_ABSENT)
		return error_of_kind(err, ERROR_MISSING, "%s:%s was not found", place, tag) ||
		       error_hint(err, "`databake list %s` shows what is there", place);
	if (digest && !digest_equal(digest, &entry->digest))
		return error_set(err, "%s:%s has moved: it now names %s", place, tag,
				 digest_format(&entry->digest).text) ||
		       error_hint(err,
				  "leave out the tag to remove the earlier image, or the digest to remove this one");
	return add_entry(plan, entry, err);
}

/* A dataset's tag, with what its build record says. */
struct dated_tag {
	struct census_entry *entry;
	char *origin; /* "" in a registry, and for what was built into a layout */
	const char *plain_tag;
	json_t *record;
	double built;
	bool is_listed; /* the build wrote this very tag */
	bool is_given;  /* it is known that no build did */
};

struct dated_tags {
	struct store *store;
	struct dated_tag *items;
	size_t count, capacity;
};

static void dated_tags_release(struct dated_tags *tags)
{
	for (size_t i = 0; i < tags->count; i++) {
		free(tags->items[i].origin);
		json_decref(tags->items[i].record);
	}
	free(tags->items);
}

static bool read_date(void *context, size_t index, struct error *err)
{
	struct dated_tags *tags = context;
	struct dated_tag *tag = &tags->items[index];
	AUTO_JSON json_t *referrers = store_referrers(tags->store, &tag->entry->digest, MEDIA_IN_TOTO, err);
	char *origin = store_get_origin(tags->store, tag->entry->tag);

	tag->plain_tag = origin_plain_tag(origin, tag->entry->tag);
	tag->origin = origin ? origin : string_copy("");
	const json_t *record = provenance_choose(referrers, tag->plain_tag);

	if (record && provenance_time_of(record, &tag->built)) {
		tag->record = json_deep_copy(record);
		tag->is_listed = provenance_lists_tag(record, tag->plain_tag);
		tag->is_given = !tag->is_listed && manifest_annotation(record, ANNOTATION_RECORD_TAGS);
	}
	return referrers || error_wrap(err, "find out when %s was built", tag->entry->tag);
}

static int newest_first(const void *left, const void *right)
{
	const struct dated_tag *a = left, *b = right;
	int order = strcmp(a->origin, b->origin);

	if (!order)
		order = (a->built < b->built) - (a->built > b->built);
	return order ? order : strverscmp(b->entry->tag, a->entry->tag);
}

/* A tag that a later build wrote too has been rolled back since, which makes it a given one. They are newest first. */
static void find_rollbacks(struct dated_tags *tags)
{
	for (struct dated_tag *tag = tags->items; tag < tags->items + tags->count; tag++)
		for (const struct dated_tag *newer = tags->items; newer < tag && tag->is_listed; newer++)
			if (newer->built > tag->built && !strcmp(newer->origin, tag->origin) &&
			    provenance_lists_tag(newer->record, tag->plain_tag)) {
				tag->is_listed = false;
				tag->is_given = true;
			}
}

static const char *reason_by_rules(const struct retention *rules, const struct dated_tag *tag, uint64_t rank)
{
	if (rules->has_keep && rank <= rules->keep)
		return "it is among the newest";
	if (rules->has_age && tag->built > (double)time(NULL) - (double)rules->age_seconds)
		return "it is not old enough";
	return NULL;
}

static void judge_datasets(struct prune_plan *plan, const struct retention *rules, const struct dated_tags *tags)
{
	const struct dated_tag *counted = NULL;
	uint64_t rank = 0;

	for (size_t i = 0; i < tags->count; i++) {
		const struct dated_tag *tag = &tags->items[i];
		const char *reason;
		bool is_notable = false;

		if (!rules->has_keep && !rules->has_age) {
			reason = "neither --keep nor --older-than was given";
		} else if (!tag_matches(rules->globs, tag->entry->tag) && !tag_matches(rules->globs, tag->plain_tag)) {
			reason = "it does not match";
		} else if (tag->built <= 0 || (tag->is_given && !rules->globs->count)) {
			is_notable = true;
			reason = tag->is_given ? "it was set by hand, and no --match names it"
					       : "it has no build record, so its age is unknown";
		} else {
			/* Each repository of a layout is counted by itself, and the tags of one build count once. */
			if (!counted || strcmp(counted->origin, tag->origin) != 0)
				rank = 1;
			else if (!counted->is_listed || !tag->is_listed || counted->built > tag->built)
				rank++;
			counted = tag;
			reason = reason_by_rules(rules, tag, rank);
		}
		struct verdict *verdict = prune_judge(plan, tag->entry, reason);

		verdict->built = tag->built;
		verdict->is_notable = is_notable;
	}
}

static void judge_checkpoint(struct prune_plan *plan, const struct retention *rules, struct census_entry *entry)
{
	const char *owner = text_after(entry->tag, CHECKPOINT_PREFIX), *reason = NULL;

	if (!tag_matches(rules->globs, entry->tag) && !(owner && tag_matches(rules->globs, owner)))
		return;
	if (!entry->active_until)
		reason = "it does not say whether its build still runs";
	else if (is_active(entry))
		reason = "its build may still be running";
	prune_judge(plan, entry, reason)->is_notable = reason != NULL;
}

bool prune_plan_select(struct prune_plan *plan, const struct retention *rules, struct error *err)
{
	SCOPED(dated_tags) tags = { plan->census.snapshot };

	plan->takes_leftovers = true;
	for (size_t i = 0; i < plan->census.tagged_count; i++)
		if (plan->census.items[i].kind == ENTRY_DATASET)
			LIST_PUSH(&tags, ((struct dated_tag){ &plan->census.items[i] }));
	if (!pool_each(SNAPSHOT_THREADS, tags.count, read_date, &tags, err))
		return false;
	if (tags.count)
		qsort(tags.items, tags.count, sizeof(*tags.items), newest_first);
	find_rollbacks(&tags);
	judge_datasets(plan, rules, &tags);
	for (size_t i = 0; i < plan->census.tagged_count; i++)
		if (plan->census.items[i].kind == ENTRY_CHECKPOINT)
			judge_checkpoint(plan, rules, &plan->census.items[i]);
	return true;
}
