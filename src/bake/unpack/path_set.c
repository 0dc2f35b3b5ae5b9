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

struct entry *path_set_add_last(struct path_set *set, const struct entries *entries)
{
	uint32_t last = (uint32_t)entries->count;
	uint32_t *position = hash_table_find(&set->positions, path_at(entries, &last));

	if (position) {
		struct entry *before = entries->items[*position - 1];

		*position = last;
		return before;
	}
	if (!set->positions.count)
		set->positions = HASH_TABLE(uint32_t, path_at, entries);
	hash_table_add(&set->positions, &last);
	return NULL;
}

void path_set_release(struct path_set *set)
{
	hash_table_release(&set->positions);
}
