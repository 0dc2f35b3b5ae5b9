#include "packed_times.h"

void packed_times_start(struct packed_times *times, uint64_t size, uint32_t mtime)
{
	LIST_PUSH(times, mtime);
	times->unhashed = mtime ? 0 : size;
	if (times->unhashed)
		time_hasher_start(&times->timer);
}

void packed_times_add(struct packed_times *times, const void *data, size_t size)
{
	if (!times->unhashed)
		return;
	time_hasher_add(&times->timer, data, size);
	times->unhashed -= size;
	if (!times->unhashed)
		times->items[times->count - 1] = time_hasher_result(&times->timer);
}

void packed_times_layer_tree(const struct packed_times *times, struct layer_tree *tree, struct entry *const *members,
			     const uint32_t *files, size_t count)
{
	layer_tree_build(tree, members, count);
	for (size_t i = 0; i < count; i++)
		if (members[i]->size && files[i] < times->count)
			tree->nodes.items[tree->node_of_member[i]].mtime = times->items[files[i]];
}

void packed_times_release(struct packed_times *times)
{
	free(times->items);
	time_hasher_release(&times->timer);
}
