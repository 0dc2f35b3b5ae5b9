/*
 * Carries out a plan. A registry has no locks, and deleting a manifest takes every tag of it along. So the tags are
 * read again before the first deletion, each image's records just before its own, and the tags once more after the
 * last.
 */
#include "databake/base/pool.h"
#include "databake/image/catalog.h"
#include "databake/oci/provenance.h"
#include "databake/oci/snapshot.h"
#include "manifests.h"
#include "prune_plan.h"

/* Some 160 bytes each, within what every registry takes. */
#define JOURNAL_ROW_LIMIT 20000

struct deleter {
	struct prune_plan *plan;
	json_t *spared, *deleted; /* sets of the doomed manifests: those that stay after all, and the others */
	atomic_bool can_delete_tags;
	bool wants_siblings; /* of the tags to remove in this pass */
};

static bool apply_to_layout(struct prune_plan *plan, struct error *err)
{
	AUTO_JSON json_t *tags = json_object();

	for (size_t i = 0; i < plan->census.tagged_count; i++) {
		const struct census_entry *entry = &plan->census.items[i];

		if (entry->leaves)
			json_object_set_new(tags, entry->tag, json_string(digest_format(&entry->digest).text));
	}
	return layout_drop_entries(plan->store, tags, plan->doomed, err) && prune_sweep(plan, false, err);
}

static bool is_doomed(const struct prune_plan *plan, const struct candidate *candidate)
{
	return digest_set_has(plan->doomed, &candidate->manifest.descriptor.digest);
}

/* It names nothing, so deleting it takes only its own tag. Takes `rows`. */
static void make_journal(struct document *journal, const char *tag, json_t *rows)
{
	AUTO_FREE char *text = json_dumps(rows, JSON_COMPACT);

	json_decref(rows);
	document_from_json(journal, MEDIA_INDEX,
			   json_pack("{s:i, s:s, s:[], s:{s:s, s:s*}}", "schemaVersion", 2, "mediaType", MEDIA_INDEX,
				     "manifests", "annotations", ANNOTATION_JOURNAL, text, ANNOTATION_JOURNAL ".tag",
				     tag));
}

/* Once an index is deleted, nothing else leads to what it listed. Credentials that may not push do without. */
static bool put_journal(struct prune_plan *plan, struct document *journal, struct error *err)
{
	json_t *rows = json_array();

	for (size_t i = 0; i < plan->versions.count && json_array_size(rows) < JOURNAL_ROW_LIMIT; i++) {
		for (size_t j = 0; j < plan->versions.items[i].count; j++) {
			const struct candidate *candidate = &plan->versions.items[i].items[j];
			struct digest_text subject = digest_format(&candidate->subject);

			if (is_doomed(plan, candidate))
				json_array_append_new(
					rows,
					json_pack("[s, s*]", digest_format(&candidate->manifest.descriptor.digest).text,
						  candidate->is_attached ? subject.text : NULL));
		}
	}
	make_journal(journal, NULL, rows);
	AUTO_FREE char *tag = string_format(JOURNAL_PREFIX "%.12s",
					    digest_format(&journal->descriptor.digest).text + DIGEST_HEX_OFFSET);

	if (store_put_manifest(plan->store, tag, journal, err))
		return true;
	report_detail(plan->report, "the list of what is to go was not stored: %s", err->message);
	document_release(journal);
	return err->kind != ERROR_CANCELLED && err->kind != ERROR_TRANSIENT;
}

/* What the tags need now, without those that are leaving and have not moved. */
static bool find_needed_now(const struct prune_plan *plan, bool before_deletion, struct census *now, json_t *needed,
			    struct error *err)
{
	if (!census_take(now, plan->store, &plan->census, err))
		return false;
	for (size_t i = 0; i < now->tagged_count; i++) {
		struct census_entry *entry = &now->items[i];
		const struct census_entry *known = census_find(&plan->census, entry->tag);

		/* What has not changed was looked at for the plan. */
		entry->leaves =
			entry->kind == ENTRY_JOURNAL ||
			(known && digest_equal(&known->digest, &entry->digest) && (before_deletion || !known->leaves));
	}
	return census_find_needed(now, needed, err);
}

static bool is_needed(const struct prune_plan *plan, const struct version *version, const json_t *needed)
{
	for (size_t i = 0; i < version->count; i++)
		if (is_doomed(plan, &version->items[i]) &&
		    digest_set_has(needed, &version->items[i].manifest.descriptor.digest))
			return true;
	return false;
}

/* A build of unchanged data gets the digest of an old version, and stores its record before it moves its tag. */
static bool check_for_new_record(struct prune_plan *plan, struct version *version, struct error *err)
{
	AUTO_JSON json_t *now = store_referrers(plan->store, &version->root, MEDIA_IN_TOTO, err);
	const json_t *newest = provenance_choose(now, NULL);
	struct descriptor record;
	SCOPED(document) manifest = { 0 };

	if (!newest || !descriptor_from_json(&record, newest, err))
		return now != NULL;
	for (size_t i = 0; i < version->count; i++)
		if (digest_equal(&record.digest, &version->items[i].manifest.descriptor.digest))
			return true;
	/* A list under a tag may name a record that was deleted. */
	version->is_spared = store_get_manifest(plan->store, digest_format(&record.digest).text, &manifest, err);
	return version->is_spared || err->kind == ERROR_MISSING;
}

static bool delete_version(void *context, size_t index, struct error *err)
{
	struct prune_plan *plan = context;
	struct version *version = &plan->versions.items[index];

	if (!version->is_spared && !version->is_journal && !check_for_new_record(plan, version, err))
		return false;
	for (size_t i = 0; !version->is_spared && i < version->count; i++) {
		const struct digest *digest = &version->items[i].manifest.descriptor.digest;

		if (is_doomed(plan, &version->items[i]) && !registry_delete_manifest(plan->store, digest, err))
			return error_wrap(err, "delete %s", digest_format(digest).text);
	}
	return true;
}

/* Removes a tag whose manifest stays. Where the registry cannot, the tag moves to a manifest that is then deleted. */
static bool remove_tag(void *context, size_t index, struct error *err)
{
	struct deleter *deleter = context;
	struct store *store = deleter->plan->store;
	const struct census_entry *entry = &deleter->plan->census.items[index];
	SCOPED(document) present = { 0 };
	SCOPED(document) placeholder = { 0 };

	if (!entry->leaves || (entry->kind == ENTRY_SIBLING) != deleter->wants_siblings ||
	    digest_set_has(deleter->spared, &entry->digest) || digest_set_has(deleter->spared, &entry->subject) ||
	    digest_set_has(deleter->deleted, &entry->digest))
		return true;
	if (!store_get_manifest(store, entry->tag, &present, err))
		return err->kind == ERROR_MISSING;
	if (!digest_equal(&present.descriptor.digest, &entry->digest))
		return true;
	if (!registry_delete_tag(store, entry->tag, &deleter->can_delete_tags, err))
		return error_wrap(err, "remove the tag %s", entry->tag);
	if (deleter->can_delete_tags)
		return true;
	make_journal(&placeholder, entry->tag, json_array());
	return (store_put_manifest(store, entry->tag, &placeholder, err) &&
		registry_delete_manifest(store, &placeholder.descriptor.digest, err)) ||
	       error_wrap(err, "remove the tag %s, whose image has other tags too", entry->tag);
}

static bool remove_tags(struct deleter *deleter, bool wants_siblings, struct error *err)
{
	deleter->wants_siblings = wants_siblings;
	return pool_each(SNAPSHOT_THREADS, deleter->plan->census.tagged_count, remove_tag, deleter, err);
}

/* The blobs are still there. A list of referrers is written again by the store. */
static bool restore_version(struct prune_plan *plan, struct version *version, struct error *err)
{
	for (size_t i = version->count; i--;) {
		struct candidate *candidate = &version->items[i];
		SCOPED(document) manifest = { 0 };

		if (!candidate->manifest.bytes.size || !is_doomed(plan, candidate))
			continue;
		if (!document_parse(&manifest, candidate->manifest.descriptor.media_type, &candidate->manifest.bytes,
				    err))
			return false;
		if (!(candidate->tag && manifest_children(&manifest)) &&
		    !store_put_manifest(plan->store, candidate->tag, &manifest, err))
			return error_wrap(err, "put back %s, which has just got a new tag",
					  digest_format(&version->root).text);
	}
	return true;
}

/* A tag that came just before the root was deleted has gone with it. The tag of its sibling tells of it. */
static bool restore_tags(struct prune_plan *plan, const struct version *version, const struct census *now,
			 struct error *err)
{
	const struct digest *sibling = version_sibling(version);

	for (size_t i = 0; sibling && i < now->tagged_count; i++) {
		const struct census_entry *entry = &now->items[i];
		AUTO_FREE char *tag =
			!entry->leaves && digest_equal(&entry->digest, sibling) ? sibling_stem(entry->tag) : NULL;
		SCOPED(document) root = { 0 };

		if (tag && !census_find(now, tag) &&
		    !(store_get_manifest(plan->store, digest_format(&version->root).text, &root, err) &&
		      store_put_manifest(plan->store, tag, &root, err)))
			return error_wrap(err, "put back the new tag %s", tag);
	}
	return true;
}

static void note_spared(struct deleter *deleter)
{
	struct prune_plan *plan = deleter->plan;

	for (size_t i = 0; i < plan->versions.count; i++) {
		const struct version *version = &plan->versions.items[i];

		for (size_t j = 0; j < version->count; j++)
			if (is_doomed(plan, &version->items[j]))
				digest_set_add(version->is_spared ? deleter->spared : deleter->deleted,
					       &version->items[j].manifest.descriptor.digest);
	}
	for (size_t i = 0; i < plan->outcome.count; i++) {
		struct verdict *verdict = &plan->outcome.items[i];

		if (verdict->reason || !digest_set_has(deleter->spared, &verdict->digest))
			continue;
		verdict->reason = "another command has just begun to use it";
		verdict->is_notable = true;
		plan->outcome.spared++;
	}
	plan->outcome.manifests = json_object_size(deleter->deleted);
}

static bool delete_versions(struct prune_plan *plan, struct error *err)
{
	AUTO_JSON json_t *needed = json_object();
	SCOPED(census) now = { 0 };

	if (!find_needed_now(plan, true, &now, needed, err))
		return false;
	for (size_t i = 0; i < plan->versions.count; i++)
		plan->versions.items[i].is_spared = is_needed(plan, &plan->versions.items[i], needed);
	return pool_each(SNAPSHOT_THREADS, plan->versions.count, delete_version, plan, err);
}

static bool restore_needed(struct prune_plan *plan, struct error *err)
{
	AUTO_JSON json_t *needed = json_object();
	SCOPED(census) now = { 0 };

	if (!find_needed_now(plan, false, &now, needed, err))
		return false;
	for (size_t i = 0; i < plan->versions.count; i++) {
		struct version *version = &plan->versions.items[i];

		if (!version->is_spared && is_needed(plan, version, needed) &&
		    (!restore_version(plan, version, err) || !restore_tags(plan, version, &now, err)))
			return false;
	}
	return true;
}

static bool apply_to_registry(struct prune_plan *plan, struct error *err)
{
	AUTO_JSON json_t *spared = json_object(), *deleted = json_object();
	struct deleter deleter = { plan, spared, deleted, true };
	SCOPED(document) journal = { 0 };
	bool deletes = plan->outcome.manifests > 0;

	if (deletes && (!put_journal(plan, &journal, err) || !delete_versions(plan, err)))
		return false;
	note_spared(&deleter);
	return (!deletes || restore_needed(plan, err)) && remove_tags(&deleter, true, err) &&
	       remove_tags(&deleter, false, err) &&
	       (!journal.json || registry_delete_manifest(plan->store, &journal.descriptor.digest, err));
}

bool prune_plan_apply(struct prune_plan *plan, struct error *err)
{
	if (store_reference(plan->store)->layout)
		return apply_to_layout(plan, err);
	return apply_to_registry(plan, err) ||
	       (!err->hint[0] && error_hint(err, "`databake prune` with --yes finishes a removal that was cut short"));
}
