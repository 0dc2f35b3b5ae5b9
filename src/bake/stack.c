#include "stack.h"

#include <string.h>

#include "cut.h"
#include "layer_source.h"
#include "reuse/recorded_layer.h"

struct layer *stack_new_layer(struct stack *stack)
{
	struct layer *layer = NEW(struct layer);

	LIST_PUSH(&stack->layers, layer);
	return layer;
}

uint64_t stack_cut(struct stack *stack, const struct settings *settings, const struct entries *sorted, unsigned budget)
{
	struct cut_rule rule = { settings->options->layer_size, settings->max_layer_size, budget };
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

bool stack_add_stored(struct stack *stack, const struct recorded_layer *stored, const struct entry *like,
		      const char *uri, struct scratch *scratch, bool will_read, struct error *err)
{
	struct layer *layer = stack_new_layer(stack);
	SCOPED(tree) tree = { 0 };
	struct source *source;

	recorded_layer_restore(stored, layer);
	layer->origin = layer->home = stored->store;
	layer->reused = true;
	source = layer_source_open(layer, uri);
	layer->stored = stored_layer_open(layer->home, &layer->info);
	if (!stored_layer_list(layer->stored, &tree, err))
		return false;
	if (!will_read)
		stored_layer_forget(layer->stored);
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
	layer_source_move_to_store(layer, scratch);
	return true;
}

void stack_collect(const struct stack *stack, size_t first, struct entries *out)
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

	stack_collect(stack, first, &sorted);
	for (size_t i = 1; i < sorted.count; i++)
		sorted.items[i - 1]->shadowed = strcmp(sorted.items[i - 1]->path, sorted.items[i]->path) == 0;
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
