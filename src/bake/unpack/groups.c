#include "groups.h"

#include "../patterns.h"
#include "databake/base/cancel.h"

/* Groups are sized to give about this many, which leaves some of the layer budget for archives that grow as they are
 * unpacked. */
#define GROUP_GOAL 32
#define UNKNOWN_WEIGHT MIN_LAYER_SIZE

struct group {
	const struct stream *streams;
	size_t count;
	uint64_t weight;
	struct stack stack;
};

struct groups {
	struct group *items;
	size_t count, capacity;
	uint64_t first_size;
	const struct unpack_context *context;
	const bool *chosen;
};

static uint64_t weight_of(const struct stream *stream)
{
	uint64_t weight = 0, unknown = stream->parts.items[0]->source->unknown_weight;

	for (size_t i = 0; i < stream->parts.count; i++)
		weight += stream->parts.items[i]->size == SIZE_UNKNOWN ? (unknown ? unknown : UNKNOWN_WEIGHT)
								       : cut_weight(stream->parts.items[i]);
	return weight;
}

/* One stream alone is cut without regard to its size, so that a pipe and a file give the same image. */
static uint64_t choose_first_size(const struct streams *streams, const struct settings *settings)
{
	uint64_t total = 0, size = MIN_LAYER_SIZE;

	if (settings->options->layer_size)
		return settings->options->layer_size;
	for (size_t i = 0; streams->count > 1 && i < streams->count; i++)
		total += weight_of(&streams->items[i]);
	while (total / size > GROUP_GOAL && size < settings->max_layer_size)
		size *= 2;
	return MIN(size, settings->max_layer_size);
}

/* In conflicts, a reused group counts as one source. So its sources must be neighbours with one --on-conflict. */
static bool may_share(const struct stream *a, const struct stream *b)
{
	return a->input == b->input ||
	       (a->input + 1 == b->input && a->parts.items[0]->source->lone && b->parts.items[0]->source->lone &&
		a->input->options->on_conflict == b->input->options->on_conflict);
}

static void form_groups(const struct streams *streams, uint64_t limit, struct groups *groups)
{
	groups->count = 0;
	for (size_t i = 0; i < streams->count; i++) {
		const struct stream *stream = &streams->items[i];
		uint64_t weight = weight_of(stream);

		if (!i || groups->items[groups->count - 1].weight + weight > limit || !may_share(stream - 1, stream))
			LIST_PUSH(groups, (struct group){ stream });
		groups->items[groups->count - 1].count++;
		groups->items[groups->count - 1].weight += weight;
	}
}

/* The groups that a build on one machine would form, unless those are too few to keep every shard busy. */
static struct groups choose_groups(const struct streams *streams, const struct settings *settings)
{
	struct groups groups = { .first_size = choose_first_size(streams, settings) };
	uint64_t limit = groups.first_size / 8 * 7, total = 0;

	form_groups(streams, limit, &groups);
	for (size_t i = 0; i < groups.count; i++)
		total += groups.items[i].weight;
	if (groups.count < settings->shard_count)
		form_groups(streams, MIN(limit, total / settings->shard_count), &groups);
	return groups;
}

void groups_weigh(const struct streams *streams, const struct settings *settings, struct weights *weights)
{
	struct groups groups = choose_groups(streams, settings);

	for (size_t i = 0; i < groups.count; i++)
		LIST_PUSH(weights, groups.items[i].weight);
	free(groups.items);
}

static bool hash_stream(struct sha256 *hash, const struct stream *stream)
{
	stream_hash_handling(stream, hash);
	for (size_t i = 0; i < stream->parts.count; i++) {
		const struct entry *part = stream->parts.items[i];

		if (part->source->once || (!part->version && !part->sha256))
			return false;
		sha256_add_text(hash, part->origin);
		sha256_add_number(hash, part->size);
		/* The times of large members depend on where the archive is. */
		sha256_add_number(hash, part->source->local);
		sha256_add_text(hash, part->sha256 ? digest_format(part->sha256).text : NULL);
		sha256_add_text(hash, part->sha256 || part->source->local ? NULL : part->source->uri);
		sha256_add_number(hash, part->sha256 ? 0 : part->version);
	}
	return true;
}

/* Another release may unpack an archive differently, so its version counts too. */
static bool fingerprint_of_group(const struct groups *groups, const struct group *group, struct digest *fingerprint)
{
	struct sha256 hash;

	sha256_begin(&hash);
	sha256_add_text(&hash, DATABAKE_VERSION);
	sha256_add_text(&hash, groups->context->settings->format.variant);
	sha256_add_number(&hash, groups->first_size);
	sha256_add_number(&hash, groups->context->settings->options->layer_size);
	sha256_add_number(&hash, groups->context->settings->max_layer_size);
	for (size_t i = 0; i < group->count; i++)
		if (!hash_stream(&hash, &group->streams[i]))
			return false;
	*fingerprint = sha256_end(&hash);
	return true;
}

/* Takes all of the group's layers from an earlier build, or none of them. It reads only their metadata. */
static bool reuse_group(const struct unpack_context *context, struct group *group, const struct digest *fingerprint)
{
	const struct stream *first = group->streams;
	const struct entry like = { .rank = first->parts.items[0]->rank, .archive = first->number };
	struct group_mark mark = { .count = 1 };
	uint64_t files = 0;
	struct error err;

	for (unsigned i = 0; i < mark.count; i++) {
		const struct recorded_layer *found = reuse_find_in_group(context->reuse, fingerprint, i);

		if (!found || !stack_add_stored(&group->stack, found, &like, first->input->pin.uri,
						context->resources->store_scratch, false, &err)) {
			stack_release(&group->stack);
			return false;
		}
		mark = found->group;
		files += group->stack.layers.items[i]->members.count;
	}
	stack_shadow(&group->stack, 0);
	patterns_restore(group->streams, group->count, &mark.matched);
	for (size_t i = 0; i < group->count; i++)
		listing_count_reused(group->streams[i].input->listing, files);
	return true;
}

static bool make_group(const struct groups *groups, struct group *group, struct error *err)
{
	const struct unpack_context *context = groups->context;
	struct digest fingerprint;
	bool known = context->settings->stores_layers && fingerprint_of_group(groups, group, &fingerprint);

	/* --file holds the content in the order of the archives, which stored layers do not record. */
	if (known && !context->settings->writes_file && patterns_fit(group->streams, group->count) &&
	    reuse_group(context, group, &fingerprint)) {
		for (size_t i = 0; i < group->count; i++)
			if (!source_check_unchanged(&group->streams[i].parts, err))
				return false;
		return layer_jobs_submit(context->jobs, &group->stack, 0, err);
	}
	if (!walk_streams(group->streams, group->count, groups->first_size, known ? &fingerprint : NULL, context,
			  &group->stack, err))
		return false;
	if (!known)
		return true;
	if (!layer_jobs_wait(context->jobs, &group->stack, err))
		return false;
	reuse_record_group(context->reuse, &group->stack, &fingerprint, patterns_save(group->streams, group->count));
	return true;
}

static bool run_group(void *context, size_t index, struct error *err)
{
	const struct groups *groups = context;
	struct group *group = &groups->items[index];

	if (groups->chosen && !groups->chosen[index])
		return true;
	if (!make_group(groups, group, err)) {
		cancel_request();
		return false;
	}
	for (size_t i = 0; i < group->stack.layers.count; i++)
		group->stack.layers.items[i]->part = index;
	return true;
}

bool groups_run(const struct streams *streams, const bool *chosen, const struct unpack_context *context,
		struct stack *stack, struct error *err)
{
	const struct settings *settings = context->settings;
	struct groups groups = choose_groups(streams, settings);
	bool ok;

	groups.context = context;
	groups.chosen = chosen;
	ok = pool_each(settings->writes_file ? 1 : settings->jobs, groups.count, run_group, &groups, err);
	for (size_t i = 0; i < groups.count; i++)
		stack_merge(stack, &groups.items[i].stack);
	free(groups.items);
	return ok;
}
