#include "late_layers.h"

#include "conflicts.h"
#include "databake/base/text.h"
#include "databake/layer/path_index.h"

#define OVERLAP_LIMIT 4
#define LATE_BUDGET 8

bool late_layers_add(struct stack *stack, const struct entries *sorted, const struct settings *settings,
		     struct layer_jobs *jobs, struct error *err)
{
	size_t first = stack->layers.count;

	stack_cut(stack, settings, sorted, LATE_BUDGET);
	return !sorted->count || layer_jobs_submit(jobs, stack, first, err);
}

/* Without --on-conflict, a file is hidden only by its equal. */
static uint64_t count_replaced_of_bases(const struct stack *stack, const struct build_options *options)
{
	bool may_replace = false;
	uint64_t count = 0;

	for (size_t i = 0; i < options->sources.count; i++)
		may_replace |= options->sources.items[i].on_conflict != CONFLICT_FAIL;
	for (size_t i = 0; may_replace && i < stack->layers.count; i++) {
		const struct entries *members = &stack->layers.items[i]->members;

		for (size_t j = 0; j < members->count; j++) {
			/* `assemble` knows no source by name. */
			const char *from = options->sources.items[members->items[j]->rank].from;

			count += members->items[j]->shadowed && members->items[j]->type == ENTRY_FILE && from &&
				 text_after(from, "image:");
		}
	}
	return count;
}

bool late_layers_resolve_conflicts(struct stack *stack, const struct settings *settings, struct layer_jobs *jobs,
				   struct error *err)
{
	SCOPED(entries) covered = { 0 };

	stack_collect(stack, 0, &stack->visible);
	if (!conflicts_resolve(settings->options, &stack->visible, &covered, err))
		return false;
	for (size_t i = 0; i < covered.count; i++) {
		struct entry *copy = arena_alloc(&stack->arena, sizeof(*copy));

		*copy = *covered.items[i];
		covered.items[i]->shadowed = true;
		covered.items[i] = copy;
	}
	uint64_t replaced = count_replaced_of_bases(stack, settings->options);

	if (replaced)
		report_warning(settings->report,
			       "the layers of an image: source still hold the bytes of %s replaced file%s; to withdraw "
			       "those, first build from that image alone with --exclude",
			       text_of_count(replaced).text, text_plural(replaced));
	return late_layers_add(stack, &covered, settings, jobs, err);
}

/* The overlap is greatest where some range starts, so only those points are tried. */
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

		/* The directories that it shares with the member before are there already. */
		while (path[at] && path[at] == before[at])
			at++;
		for (; path[at]; at++)
			if (path[at] == '/')
				path_index_add(index, path, at, position);
		path_index_add(index, path, at, position);
	}
}

bool late_layers_add_index(struct stack *stack, const struct format *format, struct layer_jobs *jobs, struct error *err)
{
	SCOPED(path_index_writer) index = { 0 };
	size_t count = stack->layers.count;

	if (!layer_jobs_wait(jobs, stack, err))
		return false;
	/* Only a filesystem layer can carry it. */
	if (!format->filesystem_type || !overlaps_much(stack))
		return true;
	for (size_t i = 0; i < count; i++)
		index_layer(&index, &stack->layers.items[i]->members, (unsigned)i);
	path_index_write(&index, &stack_new_layer(stack)->index);
	return layer_jobs_submit(jobs, stack, count, err);
}
