/* Streams are grouped by their position. A group makes its own layers, so groups run, and are reused, one by one. */
#include "../cut.h"
#include "../patterns.h"
#include "../reuse/checkpoint.h"
#include "../reuse/fingerprint.h"
#include "../shard/shard.h"
#include "databake/base/cancel.h"

/* Groups are sized to give about this many, which leaves room for archives that grow as they are unpacked. */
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
	struct bake *bake;
	uint64_t first_size;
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
static uint64_t choose_first_size(const struct bake *bake)
{
	uint64_t total = 0, size = MIN_LAYER_SIZE;

	if (bake->options->layer_size)
		return bake->options->layer_size;
	for (size_t i = 0; bake->streams.count > 1 && i < bake->streams.count; i++)
		total += weight_of(&bake->streams.items[i]);
	while (total / size > GROUP_GOAL && size < bake->max_layer_size)
		size *= 2;
	return MIN(size, bake->max_layer_size);
}

/* A group that is reused stands in conflicts as one source, so its sources must be neighbours that agree. */
static bool may_share(const struct stream *a, const struct stream *b)
{
	return a->input == b->input ||
	       (a->input + 1 == b->input && a->parts.items[0]->source->lone && b->parts.items[0]->source->lone &&
		a->input->options->on_conflict == b->input->options->on_conflict);
}

static void form_groups(const struct bake *bake, uint64_t limit, struct groups *groups)
{
	groups->count = 0;
	for (size_t i = 0; i < bake->streams.count; i++) {
		const struct stream *stream = &bake->streams.items[i];
		uint64_t weight = weight_of(stream);

		if (!i || groups->items[groups->count - 1].weight + weight > limit || !may_share(stream - 1, stream))
			LIST_PUSH(groups, (struct group){ stream });
		groups->items[groups->count - 1].count++;
		groups->items[groups->count - 1].weight += weight;
	}
}

/* The groups of one machine, unless they are too few to keep every shard busy. */
static struct groups choose_groups(const struct bake *bake)
{
	struct groups groups = { .first_size = choose_first_size(bake) };
	uint64_t limit = groups.first_size / 8 * 7, total = 0;

	form_groups(bake, limit, &groups);
	for (size_t i = 0; i < groups.count; i++)
		total += groups.items[i].weight;
	if (bake->shard && groups.count < bake->shard->count)
		form_groups(bake, MIN(limit, total / bake->shard->count), &groups);
	return groups;
}

void groups_weigh(const struct bake *bake, struct weights *weights)
{
	struct groups groups = choose_groups(bake);

	for (size_t i = 0; i < groups.count; i++)
		LIST_PUSH(weights, groups.items[i].weight);
	free(groups.items);
}

void groups_hash_handling(struct sha256 *hash, const struct stream *stream)
{
	const struct source_options *options = stream->input->options;

	listing_fingerprint(stream->input->listing, hash);
	sha256_add_text(hash, options->charset);
	sha256_add_text(hash, stream->folder);
	sha256_add_number(hash, (uint64_t)options->on_conflict);
	sha256_add_number(hash, stream->nested << 2 | stream->is_archive << 1 | stream->included);
	sha256_add_number(hash, stream->parts.count);
}

static bool hash_stream(struct sha256 *hash, const struct stream *stream)
{
	groups_hash_handling(hash, stream);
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
	sha256_add_text(&hash, groups->bake->format.variant);
	sha256_add_number(&hash, groups->first_size);
	sha256_add_number(&hash, groups->bake->options->layer_size);
	sha256_add_number(&hash, groups->bake->max_layer_size);
	for (size_t i = 0; i < group->count; i++)
		if (!hash_stream(&hash, &group->streams[i]))
			return false;
	*fingerprint = sha256_end(&hash);
	return true;
}

static bool has_place(const struct recorded_layer *layer, const void *wanted)
{
	const struct group_mark *mark = wanted;

	if (!layer->group.count || layer->group.position != mark->position)
		return false;
	struct digest bound = fingerprint_bind_group(layer, &mark->fingerprint);

	return digest_equal(&layer->group.fingerprint, &bound);
}

/* Takes all of the group's layers from an earlier build, reading only their metadata; or none. */
static bool adopt(struct bake *bake, struct group *group, const struct digest *fingerprint)
{
	const struct stream *first = group->streams;
	const struct entry like = { .rank = first->parts.items[0]->rank,
				    .archive = (uint32_t)(first - bake->streams.items) + 1 };
	struct group_mark mark = { *fingerprint, 0, 1 };
	uint64_t files = 0;
	struct error err;

	for (; mark.position < mark.count; mark.position++) {
		const struct recorded_layer *found = history_find_stored(bake->history, has_place, &mark);

		if (!found || !stack_adopt(bake, &group->stack, found, &like, first->input->pin.uri, &err)) {
			stack_release(&group->stack);
			return false;
		}
		mark.count = found->group.count;
		mark.matched = found->group.matched;
		files += group->stack.layers.items[mark.position]->members.count;
	}
	stack_shadow(&group->stack, 0);
	patterns_restore(group->streams, group->count, &mark.matched);
	for (size_t i = 0; i < group->count; i++)
		listing_count_reused(group->streams[i].input->listing, files);
	return true;
}

static bool mark_layers(const struct groups *groups, const struct group *group, const struct digest *fingerprint,
			struct error *err)
{
	struct bake *bake = groups->bake;
	const struct stack *stack = &group->stack;
	struct digest matched = patterns_save(group->streams, group->count);

	if (!layer_jobs_wait(bake, stack, err))
		return false;
	for (size_t i = 0; i < stack->layers.count; i++) {
		struct layer *layer = stack->layers.items[i];
		struct recorded_layer noted;

		layer->group = (struct group_mark){ .position = (unsigned)i,
						    .count = (unsigned)stack->layers.count,
						    .matched = matched };
		noted = recorded_layer_of(layer);
		noted.group.fingerprint = layer->group.fingerprint = fingerprint_bind_group(&noted, fingerprint);
		checkpoint_add(bake->checkpoint, &noted);
	}
	return true;
}

static bool make_group(const struct groups *groups, struct group *group, struct error *err)
{
	struct bake *bake = groups->bake;
	struct digest fingerprint;
	bool known = bake->stores_layers && fingerprint_of_group(groups, group, &fingerprint);

	/* One file holds the content in the archives' order, which stored layers do not tell. */
	if (known && !bake->file && patterns_fit(group->streams, group->count) && adopt(bake, group, &fingerprint)) {
		for (size_t i = 0; i < group->count; i++)
			if (!source_check_unchanged(&group->streams[i].parts, err))
				return false;
		return stack_submit(bake, &group->stack, 0, err);
	}
	return stream_to_layers(bake, group->streams, group->count, groups->first_size, known ? &fingerprint : NULL,
				&group->stack, err) &&
	       (!known || mark_layers(groups, group, &fingerprint, err));
}

static bool run_group(void *context, size_t index, struct error *err)
{
	const struct groups *groups = context;
	const struct shard *shard = groups->bake->shard;
	struct group *group = &groups->items[index];

	if (shard && shard->owners[shard->first_group + index] != shard->index)
		return true;
	if (!make_group(groups, group, err)) {
		cancel_request();
		return false;
	}
	for (size_t i = 0; shard && i < group->stack.layers.count; i++)
		group->stack.layers.items[i]->part = shard->first_group + index;
	return true;
}

bool groups_run(struct bake *bake, struct error *err)
{
	struct groups groups = choose_groups(bake);
	bool ok;

	groups.bake = bake;
	ok = pool_each(bake->file ? 1 : bake->jobs, groups.count, run_group, &groups, err);
	for (size_t i = 0; i < groups.count; i++)
		stack_merge(&bake->image, &groups.items[i].stack);
	free(groups.items);
	return ok;
}
