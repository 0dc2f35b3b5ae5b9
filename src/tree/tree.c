#include "databake/tree/tree.h"

#include <pthread.h>
#include <string.h>

#include "databake/base/text.h"
#include "databake/io/machine.h"
#include "databake/tree/path.h"

#define THREAD_ENTRIES_MIN 20000

void entries_release(struct entries *entries)
{
	free(entries->items);
	*entries = (struct entries){ 0 };
}

/* A run to sort, with spare space for half of it. */
struct run {
	struct entry **items, **spare;
	size_t count;
	unsigned threads;
};

static void merge_sort(struct run run);

static void *sort_on_thread(void *run)
{
	merge_sort(*(struct run *)run);
	return NULL;
}

static void sort_halves(struct run run)
{
	size_t half = run.count / 2;
	struct run left = { run.items, run.spare, half, run.threads / 2 };
	struct run right = { run.items + half, run.spare + half / 2, run.count - half, run.threads / 2 };
	pthread_t thread;
	bool shared = run.threads > 1 && run.count >= THREAD_ENTRIES_MIN &&
		      !pthread_create(&thread, NULL, sort_on_thread, &left);

	merge_sort(right);
	if (shared)
		pthread_join(thread, NULL);
	else
		merge_sort(left);
}

/* qsort is not stable, and this takes one comparison for each run that is in order already. */
static void merge_sort(struct run run)
{
	struct entry **items = run.items, **spare = run.spare;
	size_t half = run.count / 2, left = 0, right = half, out = 0;

	if (run.count < 2)
		return;
	sort_halves(run);
	if (path_compare(items[half - 1]->path, items[half]->path) <= 0)
		return;
	memcpy(spare, items, half * sizeof(*items));
	while (left < half) {
		if (right < run.count && path_compare(items[right]->path, spare[left]->path) < 0)
			items[out++] = items[right++];
		else
			items[out++] = spare[left++];
	}
}

void entries_sort(struct entries *entries)
{
	AUTO_FREE struct entry **spare = memory_resize(NULL, entries->count / 2, sizeof(*spare));

	merge_sort((struct run){ entries->items, spare, entries->count,
				 entries->count >= THREAD_ENTRIES_MIN ? machine_cores() : 1 });
}

size_t entries_search(const struct entries *sorted, const char *path)
{
	size_t low = 0, high = sorted->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (path_compare(sorted->items[middle]->path, path) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static const char *keep(struct tree *tree, const char *text, const char *kept)
{
	if (!text)
		return NULL;
	if (kept && text_ends_with(kept, text))
		return kept + strlen(kept) - strlen(text);
	return arena_string(&tree->arena, text, strlen(text));
}

struct entry *tree_add(struct tree *tree, const struct entry *entry)
{
	struct entry *copy = arena_alloc(&tree->arena, sizeof(*copy));

	*copy = *entry;
	/*
	 * --into makes the origin the end of the path; --strip-components and "./" make the path the end of the origin.
	 */
	if (entry->origin && entry->path && strlen(entry->origin) > strlen(entry->path)) {
		copy->origin = keep(tree, entry->origin, NULL);
		copy->path = keep(tree, entry->path, copy->origin);
	} else {
		copy->path = keep(tree, entry->path, NULL);
		copy->origin = keep(tree, entry->origin, copy->path);
	}
	if (entry->type == ENTRY_SYMLINK)
		copy->target = keep(tree, entry->target, NULL);
	else if (entry->sha256)
		copy->sha256 = memcpy(arena_alloc(&tree->arena, DIGEST_SIZE), entry->sha256, DIGEST_SIZE);
	LIST_PUSH(&tree->entries, copy);
	return copy;
}

void tree_merge(struct tree *into, struct tree *from)
{
	if (!into->entries.count) {
		entries_release(&into->entries);
		into->entries = from->entries;
		from->entries = (struct entries){ 0 };
	}
	for (size_t i = 0; i < from->entries.count; i++)
		LIST_PUSH(&into->entries, from->entries.items[i]);
	entries_release(&from->entries);
	arena_merge(&into->arena, &from->arena);
}

void tree_release(struct tree *tree)
{
	entries_release(&tree->entries);
	arena_release(&tree->arena);
}
