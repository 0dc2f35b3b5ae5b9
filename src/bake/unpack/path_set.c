#include "path_set.h"

#include <string.h>

static struct hash_key path_at(const void *entries, const void *position)
{
	const char *path = ((const struct entries *)entries)->items[*(const uint32_t *)position - 1]->path;

	return (struct hash_key){ path, strlen(path) };
}

size_t path_set_find(const struct path_set *set, const char *path)
{
	const uint32_t *position = hash_table_find(&set->positions, (struct hash_key){ path, strlen(path) });

	return position ? *position : 0;
}

static struct entry *put(struct path_set *set, const struct entries *entries, uint32_t position)
{
	uint32_t *stored = hash_table_find(&set->positions, path_at(entries, &position));
	struct entry *before = stored ? entries->items[*stored - 1] : NULL;

	if (stored)
		*stored = position;
	else
		hash_table_add(&set->positions, &position);
	return before;
}

struct entry *path_set_add_last(struct path_set *set, const struct entries *entries)
{
	/*
	 * A table that grew by itself would hold its old and new slots at once, and read the paths in random order.
	 * Rebuilding it from the list halves both the peak memory and the time for a million members.
	 */
	if (entries->count > set->reserved) {
		hash_table_release(&set->positions);
		set->positions = HASH_TABLE(uint32_t, path_at, entries);
		set->reserved = 2 * entries->count;
		hash_table_reserve(&set->positions, set->reserved);
		for (uint32_t position = 1; position < entries->count; position++)
			put(set, entries, position);
	}
	return put(set, entries, (uint32_t)entries->count);
}

void path_set_release(struct path_set *set)
{
	hash_table_release(&set->positions);
	set->reserved = 0;
}
