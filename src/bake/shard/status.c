#include "status.h"

#include <string.h>

#include "../reuse/checkpoint.h"
#include "file_samples.h"
#include "plan.h"
#include "store.h"

#define REQUESTS_AT_ONCE 8

struct roll roll_of(const struct assemble_options *request, struct store *store)
{
	return (struct roll){ request, store, memory_zeroed(request->shards, sizeof(json_t *)), request->shards };
}

void roll_release(struct roll *roll)
{
	for (unsigned i = 0; i < roll->request->shards; i++)
		json_decref(roll->notes[i]);
	free(roll->notes);
}

static bool check_note(const struct roll *roll, const json_t *note, size_t index, struct error *err)
{
	const struct assemble_options *request = roll->request;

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

static bool call_shard(void *context, size_t index, struct error *err)
{
	struct roll *roll = context;
	AUTO_FREE char *tag = shard_tag(roll->request->build_id, (unsigned)index);
	AUTO_JSON json_t *note = NULL;

	if (roll->notes[index])
		return true;
	note = shard_get(roll->store, tag, err);
	if (!note || !check_note(roll, note, index, err))
		return err->kind == ERROR_MISSING || error_wrap(err, "shard %zu", index);
	roll->notes[index] = json_incref(note);
	return true;
}

static bool call_missing(struct roll *roll, struct error *err)
{
	bool ok = pool_each(REQUESTS_AT_ONCE, roll->request->shards, call_shard, roll, err);

	roll->missing = 0;
	for (unsigned i = 0; i < roll->request->shards; i++)
		roll->missing += !roll->notes[i];
	return ok;
}

bool roll_call(struct roll *roll, struct error *err)
{
	bool has_old_notes = roll->missing < roll->request->shards;

	if (!call_missing(roll, err))
		return false;
	if (roll->missing || !has_old_notes)
		return true;
	/* A shard that answered an earlier call may have run again since. */
	for (unsigned i = 0; i < roll->request->shards; i++)
		json_decref(TAKE(roll->notes[i]));
	return call_missing(roll, err);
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

char *roll_name_missing(const struct roll *roll)
{
	AUTO_FREE bool *missing = memory_zeroed(roll->request->shards, sizeof(*missing));

	for (unsigned i = 0; i < roll->request->shards; i++)
		missing[i] = !roll->notes[i];
	return name_shards(missing, roll->request->shards);
}

/* Marks the shards whose digest is not the most common one, and gives the first shard that has that. */
static unsigned find_odd(const struct digest_text *digests, unsigned count, bool *odd)
{
	unsigned usual = 0, most = 0;

	for (unsigned i = 0; i < count && most <= count / 2; i++) {
		unsigned votes = 0;

		for (unsigned j = i; j < count; j++)
			votes += strcmp(digests[i].text, digests[j].text) == 0;
		usual = votes > most ? i : usual;
		most = MAX(most, votes);
	}
	for (unsigned i = 0; i < count; i++)
		odd[i] = strcmp(digests[i].text, digests[usual].text) != 0;
	return usual;
}

static bool check_stamps(const struct roll *roll, struct report *report, struct error *err)
{
	AUTO_FREE const json_t **stamps = memory_zeroed(roll->request->shards, sizeof(json_t *));

	for (unsigned i = 0; i < roll->request->shards; i++)
		stamps[i] = json_object_get(roll->notes[i], "stamps");
	return stamps_check(stamps, roll->request->shards, report, err);
}

bool roll_check_plans(const struct roll *roll, struct report *report, struct error *err)
{
	unsigned count = roll->request->shards, usual, first = 0;
	AUTO_FREE struct digest_text *digests = memory_zeroed(count, sizeof(*digests));
	AUTO_FREE bool *odd = memory_zeroed(count, sizeof(*odd));
	AUTO_FREE char *names = NULL;
	SCOPED(buffer) how = { 0 };

	for (unsigned i = 0; i < count; i++)
		digests[i] = plan_digest(json_object_get(roll->notes[i], "plan"));
	usual = find_odd(digests, count, odd);
	while (first < count && !odd[first])
		first++;
	if (first == count)
		return check_stamps(roll, report, err);
	names = name_shards(odd, count);
	plan_explain(json_object_get(roll->notes[first], "plan"), json_object_get(roll->notes[usual], "plan"),
		     json_object_get(roll->notes[first], "sources"), &how);
	error_set(err, "%s followed another plan than shard %u: shard %u %s", names, usual, first, buffer_text(&how));
	return error_hint(err, "run the shards again with the same options, on a source that holds still; they reuse "
			       "the layers that are stored");
}

/* A shard leaves its checkpoint and its finished manifest. */
#define TAGS_OF_A_SHARD 2

struct clearing {
	const struct roll *roll;
	struct store *store;
	struct removal *found; /* by shard; it owns their tags, which are NULL where there is nothing of ours */
};

static bool find_leftovers(void *context, size_t index, struct error *err)
{
	const struct clearing *clearing = context;
	const struct assemble_options *request = clearing->roll->request;
	struct checkpoint_owner owner = { plan_text(clearing->roll->notes[index], "tag"), (unsigned)index,
					  request->shards };
	struct removal *found = &clearing->found[index * TAGS_OF_A_SHARD];
	SCOPED(document) checkpoint = { 0 };
	SCOPED(document) shard = { 0 };
	AUTO_FREE char *first = checkpoint_find(clearing->store, &owner, &(struct strings){ 0 }, &checkpoint, err);
	AUTO_FREE char *second = shard_tag(request->build_id, (unsigned)index);

	shard_unlink(clearing->store, second);
	if (first && checkpoint.json)
		found[0] = (struct removal){ TAKE(first), checkpoint.descriptor.digest };
	if (shard_claim(clearing->store, second, &shard, err) && shard.json)
		found[1] = (struct removal){ TAKE(second), shard.descriptor.digest };
	return true;
}

static void clear_store(const struct roll *roll, struct store *store)
{
	size_t count = (size_t)roll->request->shards * TAGS_OF_A_SHARD;
	AUTO_FREE struct removal *found = memory_zeroed(count, sizeof(*found));
	struct removals removals = { found };
	struct error ignored;

	pool_each(REQUESTS_AT_ONCE, roll->request->shards, find_leftovers, &(struct clearing){ roll, store, found },
		  &ignored);
	for (size_t i = 0; i < count; i++)
		if (found[i].tag)
			found[removals.count++] = found[i];
	checkpoint_clear(store, &removals);
	for (size_t i = 0; i < removals.count; i++)
		free((char *)found[i].tag);
}

/* The store that tells which shards there are goes last, so that a second attempt still finds the rest. */
void roll_clear(const struct roll *roll, const struct bake *bake)
{
	for (size_t i = bake->targets.count; i--;)
		clear_store(roll, bake->targets.items[i].store);
}
