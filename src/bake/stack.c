/* Layers on top of each other. */
#include <string.h>

#include "cut.h"
#include "databake/layer/path_index.h"
#include "reuse/history.h"

#define OVERLAP_LIMIT 4
#define PATCH_BUDGET 8

struct layer *stack_new_layer(struct stack *stack)
{
	struct layer *layer = NEW(struct layer);

	LIST_PUSH(&stack->layers, layer);
	return layer;
}

uint64_t stack_cut(const struct bake *bake, struct stack *stack, const struct entries *sorted, unsigned budget)
{
	struct cut_rule rule = { bake->options->layer_size, bake->max_layer_size, budget };
	SCOPED(cuts) cuts = { 0 };

	cut_sorted(sorted, &rule, &cuts);
	for (size_t i = 0, start = 0; i < cuts.count; start = cuts.items[i++]) {
		struct entries *members = &stack_new_layer(stack)->members;
		size_t count = cuts.items[i] - start;

		*members = (struct entries){ memory_resize(NULL, count, sizeof(*members->items)), count, count };
		memcpy(members->items, sorted->items + start, count * sizeof(*members->items));
	}
	return cuts.size;
}

bool stack_submit(struct bake *bake, struct stack *stack, size_t first, struct error *err)
{
	if (!layer_jobs_admit(bake, stack->layers.items + first, stack->layers.count - first, err))
		return false;
	layer_jobs_queue(bake, stack->layers.items + first, stack->layers.count - first);
	return true;
}

bool stack_patch(struct bake *bake, struct stack *stack, const struct entries *sorted, struct error *err)
{
	size_t first = stack->layers.count;

	stack_cut(bake, stack, sorted, PATCH_BUDGET);
	return !sorted->count || stack_submit(bake, stack, first, err);
}

bool stack_adopt(const struct bake *bake, struct stack *stack, const struct recorded_layer *stored,
		 const struct entry *like, const char *uri, struct error *err)
{
	struct layer *layer = stack_new_layer(stack);
	SCOPED(tree) tree = { 0 };
	struct source *source;

	recorded_layer_restore(stored, layer);
	layer->origin = layer->home = stored->store;
	layer->reused = true;
	source = layer_source_open(layer, uri);
	if (!stored_layer_list(layer->home, &layer->info, &tree, err))
		return false;
	for (size_t i = 0; i < tree.entries.count; i++) {
		struct entry *entry = tree.entries.items[i];

		entry->source = source;
		entry->version = layer_source_version(layer, i);
		entry->rank = like->rank;
		entry->archive = like->archive;
	}
	layer->members = tree.entries;
	tree.entries = (struct entries){ 0 };
	arena_merge(&stack->arena, &tree.arena);
	layer_source_move_to_store(layer, bake->store_scratch);
	return true;
}

/* Sorted, and at one path from the lowest layer up. */
static void collect(const struct stack *stack, size_t first, struct entries *out)
{
	size_t total = 0;

	for (size_t i = first; i < stack->layers.count; i++)
		total += stack->layers.items[i]->members.count;
	entries_release(out);
	*out = (struct entries){ memory_resize(NULL, total, sizeof(*out->items)), 0, total };
	for (size_t i = first; i < stack->layers.count; i++) {
		const struct entries *members = &stack->layers.items[i]->members;

		for (size_t j = 0; j < members->count; j++)
			if (!members->items[j]->shadowed)
				out->items[out->count++] = members->items[j];
	}
	entries_sort(out);
}

void stack_shadow(struct stack *stack, size_t first)
{
	SCOPED(entries) sorted = { 0 };

	collect(stack, first, &sorted);
	for (size_t i = 1; i < sorted.count; i++)
		sorted.items[i - 1]->shadowed = strcmp(sorted.items[i - 1]->path, sorted.items[i]->path) == 0;
}

bool stack_settle(struct bake *bake, struct stack *stack, struct error *err)
{
	SCOPED(entries) covered = { 0 };

	collect(stack, 0, &stack->visible);
	if (!conflicts_resolve(bake, &stack->visible, &covered, err))
		return false;
	for (size_t i = 0; i < covered.count; i++) {
		struct entry *copy = arena_alloc(&stack->arena, sizeof(*copy));

		*copy = *covered.items[i];
		covered.items[i]->shadowed = true;
		covered.items[i] = copy;
	}
	return stack_patch(bake, stack, &covered, err);
}

/* The most ranges meet at a point where one of them starts. */
static bool overlaps_much(const struct stack *stack)
{
	for (size_t i = 0; i < stack->layers.count; i++) {
		const char *point = stack->layers.items[i]->info.first;
		unsigned ranges = 0;

		for (size_t j = 0; j < stack->layers.count; j++)
			ranges += layer_may_hold(&stack->layers.items[j]->info, point);
		if (ranges > OVERLAP_LIMIT)
			return true;
	}
	return false;
}

static void index_layer(struct path_index_writer *index, const struct entries *members, unsigned position)
{
	for (size_t i = 0; i < members->count; i++) {
		const char *path = members->items[i]->path, *before = i ? members->items[i - 1]->path : "";
		size_t at = 0;

		/* The folders that it shares with the member before are there already. */
		while (path[at] && path[at] == before[at])
			at++;
		for (; path[at]; at++)
			if (path[at] == '/')
				path_index_add(index, path, at, position);
		path_index_add(index, path, at, position);
	}
}

bool stack_index(struct bake *bake, struct stack *stack, struct error *err)
{
	SCOPED(path_index_writer) index = { 0 };
	size_t count = stack->layers.count;

	/* Only a filesystem layer can carry it. */
	if (!bake->format.filesystem_type || !overlaps_much(stack))
		return true;
	for (size_t i = 0; i < count; i++)
		index_layer(&index, &stack->layers.items[i]->members, (unsigned)i);
	path_index_write(&index, &stack_new_layer(stack)->index);
	return stack_submit(bake, stack, count, err);
}

size_t stack_count_reused(const struct stack *stack)
{
	size_t reused = 0;

	for (size_t i = 0; i < stack->layers.count; i++)
		reused += stack->layers.items[i]->reused;
	return reused;
}

void stack_merge(struct stack *into, struct stack *from)
{
	for (size_t i = 0; i < from->layers.count; i++)
		LIST_PUSH(&into->layers, from->layers.items[i]);
	from->layers.count = 0;
	arena_merge(&into->arena, &from->arena);
	stack_release(from);
}

void stack_release(struct stack *stack)
{
	for (size_t i = 0; i < stack->layers.count; i++)
		layer_free(stack->layers.items[i]);
	free(stack->layers.items);
	entries_release(&stack->visible);
	arena_release(&stack->arena);
	*stack = (struct stack){ 0 };
}
