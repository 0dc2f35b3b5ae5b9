#include "join.h"

#include <string.h>

#include "../layer_source.h"
#include "../patterns.h"
#include "../reuse/recorded_layer.h"
#include "databake/base/pool.h"
#include "databake/base/text.h"
#include "members.h"
#include "plan.h"

#define REQUESTS_AT_ONCE 16
#define MEMBERS_LIMIT (16 * GiB)

struct joiner {
	struct new_image *image;
	const struct inputs *inputs;
	struct scratch *scratch;
	struct report *report;
	struct store *store;
	struct stack *parts;
	unsigned *owners; /* by part: 1 + its shard */
	size_t part_count;
	bool *gives_files; /* by source */

	unsigned shard;
	struct members_cursor members;
};

static bool malformed(struct error *err)
{
	return error_of_kind(err, ERROR_DAMAGED, "its note is malformed");
}

/* Messages about a member then name both where it came from and the shard. */
static bool join_members(struct joiner *joiner, struct layer *layer, struct error *err)
{
	struct source *source = NULL;
	const char *name = NULL;

	if (!members_read(&joiner->members, joiner->inputs->count, &layer->members, &joiner->image->stack.arena, err))
		return false;
	for (size_t i = 0; i < layer->members.count; i++) {
		struct entry *entry = layer->members.items[i];

		if (entry->origin != name) {
			AUTO_FREE char *uri = string_format("%s (shard %u)", entry->origin, joiner->shard);

			source = layer_source_open(layer, uri);
			name = entry->origin;
		}
		entry->source = source;
		entry->origin = entry->path;
		entry->version = layer_source_version(layer, i);
		joiner->gives_files[entry->rank] |= entry->type != ENTRY_DIR;
	}
	layer_source_move_to_store(layer, joiner->scratch);
	return true;
}

static bool join_part(struct joiner *joiner, const json_t *part, struct error *err)
{
	const json_t *layers = json_object_get(part, "layers");
	uint64_t number = plan_number(part, "part");

	if (number >= joiner->part_count || joiner->owners[number])
		return malformed(err);
	joiner->owners[number] = joiner->shard + 1;
	for (size_t i = 0; i < json_array_size(layers); i++) {
		const json_t *item = json_array_get(layers, i);
		struct layer *layer = stack_new_layer(&joiner->parts[number]);
		struct recorded_layer stored;

		if (!recorded_layer_from_json(&stored, joiner->store, json_object_get(item, "descriptor")))
			return malformed(err);
		recorded_layer_restore(&stored, layer);
		layer->origin = layer->home = joiner->store;
		layer->reused = json_is_true(json_object_get(item, "reused"));
		layer->part = number;
		if (joiner->image->may_overlap && !join_members(joiner, layer, err))
			return false;
	}
	return true;
}

/* The members' paths point into the fetched list, so that is kept in the image's arena. */
static bool fetch_members(struct joiner *joiner, const json_t *descriptor, struct error *err)
{
	SCOPED(buffer) bytes = { 0 };
	struct descriptor blob;

	joiner->members = (struct members_cursor){ 0 };
	if (!descriptor)
		return true;
	if (!descriptor_from_json(&blob, descriptor, err) ||
	    !store_get_bytes(joiner->store, &blob, MEMBERS_LIMIT, &bytes, err))
		return error_wrap(err, "its list of files");
	joiner->members.next = arena_string(&joiner->image->stack.arena, buffer_text(&bytes), bytes.size);
	joiner->members.end = joiner->members.next + bytes.size;
	return true;
}

static bool join_shard(struct joiner *joiner, const json_t *note, struct error *err)
{
	const json_t *parts = json_object_get(note, "parts");

	if (!fetch_members(joiner, json_object_get(note, "members"), err))
		return false;
	for (size_t i = 0; i < json_array_size(parts); i++)
		if (!join_part(joiner, json_array_get(parts, i), err))
			return false;
	REPORT_ADD(joiner->report, fetched_bytes, plan_number(note, "fetched_bytes"));
	REPORT_ADD(joiner->report, uploaded_bytes, plan_number(note, "uploaded_bytes"));
	return true;
}

static bool check_blob(const struct joiner *joiner, const struct descriptor *blob, unsigned shard, struct error *err)
{
	bool present = !blob->size;

	if (!present && !store_has_blob(joiner->store, blob, &present, err))
		return error_wrap(err, "shard %u", shard);
	if (present)
		return true;
	error_set(err, "shard %u: its layer %s is no longer stored", shard, digest_format(&blob->digest).text);
	return error_hint(err, "run that shard again");
}

static bool check_layer(void *context, size_t index, struct error *err)
{
	const struct joiner *joiner = context;
	const struct layer *layer = joiner->image->stack.layers.items[index];
	unsigned shard = joiner->owners[layer->part] - 1;

	return check_blob(joiner, &layer->info.blob, shard, err) && check_blob(joiner, &layer->tar_layer, shard, err);
}

static bool check_sources(const struct joiner *joiner, const json_t *plan, struct error *err)
{
	for (size_t i = 0; i < joiner->inputs->count; i++) {
		if (plan_leaves_open(plan, i) && !joiner->gives_files[i]) {
			error_set(err, "source %s is empty: no shard found a file in its archives",
				  joiner->inputs->items[i].pin.uri);
			return error_hint(err, "check --include, --exclude and --strip-components against its names");
		}
	}
	return true;
}

static bool join_all(struct joiner *joiner, const struct shard_status *status, struct error *err)
{
	for (joiner->shard = 0; joiner->shard < status->request->shards; joiner->shard++)
		if (!join_shard(joiner, status->notes[joiner->shard], err))
			return error_wrap(err, "shard %u", joiner->shard);
	return true;
}

bool join_shards(struct new_image *image, const struct shard_status *status, const struct inputs *inputs,
		 struct scratch *scratch, struct report *report, struct error *err)
{
	const json_t *plan = json_object_get(status->notes[0], "plan");
	size_t count = 0;

	for (unsigned i = 0; i < status->request->shards; i++)
		count += json_array_size(json_object_get(status->notes[i], "parts"));
	if (count != plan_number(plan, "parts"))
		return error_of_kind(err, ERROR_DAMAGED, "the shards hold %zu parts, and their plan has %zu", count,
				     (size_t)plan_number(plan, "parts"));
	AUTO_FREE struct stack *parts = memory_zeroed(count, sizeof(*parts));
	AUTO_FREE unsigned *owners = memory_zeroed(count, sizeof(*owners));
	AUTO_FREE bool *gives_files = memory_zeroed(inputs->count, sizeof(*gives_files));
	struct joiner joiner = { image, inputs, scratch, report, status->store, parts, owners, count, gives_files };
	bool ok = join_all(&joiner, status, err);

	for (size_t i = 0; i < count; i++)
		stack_merge(&image->stack, &parts[i]);
	return ok && check_sources(&joiner, plan, err) &&
	       patterns_check_notes(status->notes, status->request->shards, report, err) &&
	       pool_each(REQUESTS_AT_ONCE, image->stack.layers.count, check_layer, &joiner, err);
}
