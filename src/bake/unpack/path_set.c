#include "path_set.h"

#include <string.h>

static uint32_t *slot_of(const struct seen *seen, const char *path)
{
	size_t at = hash64(path, strlen(path)) % seen->slot_count;

	while (seen->slots[at] && strcmp(seen->entries->items[seen->slots[at] - 1]->path, path) != 0)
		at = (at + 1) % seen->slot_count;
	return &seen->slots[at];
}

size_t seen_find(const struct seen *seen, const char *path)
{
	return seen->slot_count ? *slot_of(seen, path) : 0;
}

struct entry *seen_add_last(struct seen *seen)
{
	size_t count = seen->entries->count;
	uint32_t *slot, before;

	if (count * 3 > seen->slot_count * 2) {
		free(seen->slots);
		seen->slot_count = count * 3 + 1024;
		seen->slots = memory_zeroed(seen->slot_count, sizeof(*seen->slots));
		for (size_t i = 1; i < count; i++)
			*slot_of(seen, seen->entries->items[i - 1]->path) = (uint32_t)i;
	}
	slot = slot_of(seen, seen->entries->items[count - 1]->path);
	before = *slot;
	*slot = (uint32_t)count;
	return before ? seen->entries->items[before - 1] : NULL;
}

void seen_release(struct seen *seen)
{
	free(seen->slots);
	seen->slots = NULL;
	seen->slot_count = 0;
}
