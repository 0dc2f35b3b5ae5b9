#include "status.h"

#include <string.h>

#include "../reuse/checkpoint.h"
#include "databake/base/pool.h"
#include "file_samples.h"
#include "plan.h"
#include "store.h"

#define REQUESTS_AT_ONCE 8

struct shard_status shard_status_of(const struct assemble_options *request, struct store *store)
{
	return (struct shard_status){ request, store, memory_zeroed(request->shards, sizeof(json_t *)),
				      request->shards };
}

void shard_status_release(struct shard_status *status)
{
	for (unsigned i = 0; i < status->request->shards; i++)
		json_decref(status->notes[i]);
	free(status->notes);
}

static bool check_note(const struct shard_status *status, const json_t *note, size_t index, struct error *err)
{
	const struct assemble_options *request = status->request;

	if (!json_is_object(json_object_get(note, "plan")) || plan_number(note, "shard") != index ||
	    !reference_is_tag(plan_text(note, "tag")))
		return error_of_kind(err, ERROR_DAMAGED, "its note is malformed");
	if (strcmp(plan_text(note, "build_id"), request->build_id) != 0)
		return error_set(err, "it belongs to the build \"%s\"", plan_text(note, "build_id"));
	if (plan_number(note, "shards") == request->shards)
		return true;
	error_set(err, "it was made as one of %u, not of %u", (unsigned)plan_number(note, "shards"), request->shards);
	return error_hint(err, "give --shards the N of every --shard I/N, and each build a new --build-id");
}

static bool poll_shard(void *context, size_t index, struct error *err)
{
	struct shard_status *status = context;
	AUTO_FREE char *tag = shard_tag(status->request->build_id, (unsigned)index);
	AUTO_JSON json_t *note = NULL;

	if (status->notes[index])
		return true;
	note = shard_get(status->store, tag, err);
	if (!note || !check_note(status, note, index, err))
		return err->kind == ERROR_MISSING || error_wrap(err, "shard %zu", index);
	status->notes[index] = json_incref(note);
	return true;
}

static bool poll_missing(struct shard_status *status, struct error *err)
{
	bool ok = pool_each(REQUESTS_AT_ONCE, status->request->shards, poll_shard, status, err);

	status->missing = 0;
	for (unsigned i = 0; i < status->request->shards; i++)
		status->missing += !status->notes[i];
	return ok;
}

bool shard_status_poll(struct shard_status *status, struct error *err)
{
	bool has_old_notes = status->missing < status->request->shards;

	if (!poll_missing(status, err))
		return false;
	if (status->missing || !has_old_notes)
		return true;
	/* A shard whose note was fetched earlier may have run again since. */
	for (unsigned i = 0; i < status->request->shards; i++)
		json_decref(TAKE(status->notes[i]));
	return poll_missing(status, err);
}

static char *name_shards(const bool *chosen, unsigned count)
{
	SCOPED(buffer) runs = { 0 };
	unsigned total = 0;

	for (unsigned first = 0, end; first < count; first = end + 1) {
		for (end = first; end < count && chosen[end]; end++)
			total++;
		if (end > first)
			buffer_format(&runs, "%s%u", runs.size ? ", " : "", first);
		if (end > first + 1)
			buffer_format(&runs, "-%u", end - 1);
	}
	return string_format("shard%s %s", total == 1 ? "" : "s", buffer_text(&runs));
}

char *shard_status_name_missing(const struct shard_status *status)
{
	AUTO_FREE bool *missing = memory_zeroed(status->request->shards, sizeof(*missing));

	for (unsigned i = 0; i < status->request->shards; i++)
		missing[i] = !status->notes[i];
	return name_shards(missing, status->request->shards);
}

/* Marks the shards whose digest is not the most common one, and gives the first shard that has that. */
static unsigned find_outliers(const struct digest_text *digests, unsigned count, bool *outliers)
{
	unsigned usual = 0, max = 0;

	for (unsigned i = 0; i < count && max <= count / 2; i++) {
		unsigned votes = 0;

		for (unsigned j = i; j < count; j++)
			votes += strcmp(digests[i].text, digests[j].text) == 0;
		usual = votes > max ? i : usual;
		max = MAX(max, votes);
	}
	for (unsigned i = 0; i < count; i++)
		outliers[i] = strcmp(digests[i].text, digests[usual].text) != 0;
	return usual;
}

static bool check_samples(const struct shard_status *status, struct report *report, struct error *err)
{
	AUTO_FREE const json_t **samples = memory_zeroed(status->request->shards, sizeof(json_t *));

	for (unsigned i = 0; i < status->request->shards; i++)
		samples[i] = json_object_get(status->notes[i], "stamps");
	return file_samples_check(samples, status->request->shards, report, err);
}

bool shard_status_check_plans(const struct shard_status *status, struct report *report, struct error *err)
{
	unsigned count = status->request->shards, usual, first = 0;
	AUTO_FREE struct digest_text *digests = memory_zeroed(count, sizeof(*digests));
	AUTO_FREE bool *outliers = memory_zeroed(count, sizeof(*outliers));
	AUTO_FREE char *names = NULL;
	SCOPED(buffer) how = { 0 };

	for (unsigned i = 0; i < count; i++)
		digests[i] = plan_digest(json_object_get(status->notes[i], "plan"));
	usual = find_outliers(digests, count, outliers);
	while (first < count && !outliers[first])
		first++;
	if (first == count)
		return check_samples(status, report, err);
	names = name_shards(outliers, count);
	plan_explain(json_object_get(status->notes[first], "plan"), json_object_get(status->notes[usual], "plan"),
		     json_object_get(status->notes[first], "sources"), &how);
	error_set(err, "%s followed another plan than shard %u: shard %u %s", names, usual, first, buffer_text(&how));
	return error_hint(err,
			  "run the shards again with the same options, on a source that does not change; they reuse "
			  "the layers that are stored");
}

/* A shard leaves its checkpoint and its finished manifest. */
#define TAGS_OF_A_SHARD 2

struct cleanup {
	const struct shard_status *status;
	struct store *store;
	struct removal *found; /* by shard; it owns their tags, which are NULL where there is nothing of ours */
};

static bool find_leftovers(void *context, size_t index, struct error *err)
{
	const struct cleanup *cleanup = context;
	const struct assemble_options *request = cleanup->status->request;
	struct checkpoint_owner owner = { plan_text(cleanup->status->notes[index], "tag"), (unsigned)index,
					  request->shards };
	struct removal *found = &cleanup->found[index * TAGS_OF_A_SHARD];
	SCOPED(document) checkpoint = { 0 };
	SCOPED(document) shard = { 0 };
	AUTO_FREE char *first = checkpoint_find(cleanup->store, &owner, &(struct strings){ 0 }, &checkpoint, err);
	AUTO_FREE char *second = shard_tag(request->build_id, (unsigned)index);

	shard_unlink(cleanup->store, second);
	if (first && checkpoint.json)
		found[0] = (struct removal){ TAKE(first), checkpoint.descriptor.digest };
	if (shard_claim(cleanup->store, second, &shard, err) && shard.json)
		found[1] = (struct removal){ TAKE(second), shard.descriptor.digest };
	return true;
}

static void clear_store(const struct shard_status *status, struct store *store)
{
	size_t count = (size_t)status->request->shards * TAGS_OF_A_SHARD;
	AUTO_FREE struct removal *found = memory_zeroed(count, sizeof(*found));
	struct removals removals = { found };
	struct error ignored;

	pool_each(REQUESTS_AT_ONCE, status->request->shards, find_leftovers, &(struct cleanup){ status, store, found },
		  &ignored);
	for (size_t i = 0; i < count; i++)
		if (found[i].tag)
			found[removals.count++] = found[i];
	checkpoint_clear(store, &removals);
	for (size_t i = 0; i < removals.count; i++)
		free((char *)found[i].tag);
}

/* The first target is cleared last, since a second attempt finds the shards there. */
void shard_status_clear(const struct shard_status *status, const struct targets *targets)
{
	for (size_t i = targets->count; i--;)
		clear_store(status, targets->items[i].store);
}
