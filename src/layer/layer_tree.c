#include "layer_tree.h"

#include <string.h>

#include "databake/layer/file_time.h"

static bool lies_in(const struct layer_tree_node *dir, const char *path)
{
	return strncmp(dir->entry->path, path, dir->path_length) == 0 && path[dir->path_length] == '/';
}

/* `open` is the innermost directory of the previous entry. Returns the same for this one. */
static uint32_t add_entry(struct layer_tree *tree, uint32_t open, const struct entry *entry)
{
	const char *path = entry->path;

	while (open && !lies_in(&tree->nodes.items[open], path))
		open = tree->nodes.items[open].parent;
	for (size_t start = open ? tree->nodes.items[open].path_length + 1U : 0;;) {
		size_t end = start + strcspn(path + start, "/");
		uint32_t index = (uint32_t)tree->nodes.count;
		struct layer_tree_node node = {
			entry, open, index + 1, FILE_TIME_FIXED, start, end, path[end] ? ENTRY_DIR : entry->type
		};

		LIST_PUSH(&tree->nodes, node);
		open = node.type == ENTRY_DIR ? index : open;
		if (!path[end])
			return open;
		start = end + 1;
	}
}

void layer_tree_build(struct layer_tree *tree, struct entry *const *members, size_t count)
{
	static const struct entry root = { .path = "", .type = ENTRY_DIR };
	SCOPED(entries) sorted = { memory_resize(NULL, count, sizeof(*members)), count, count };
	AUTO_FREE uint32_t *node_of_sorted = memory_resize(NULL, count, sizeof(*node_of_sorted));
	uint32_t open = 0;

	for (size_t i = 0; i < count; i++)
		sorted.items[i] = members[i];
	entries_sort(&sorted);
	*tree = (struct layer_tree){ .node_of_member = memory_resize(NULL, count, sizeof(uint32_t)) };
	LIST_PUSH(&tree->nodes,
		  ((struct layer_tree_node){ .entry = &root, .end = 1, .mtime = FILE_TIME_FIXED, .type = ENTRY_DIR }));
	for (size_t i = 0; i < count; i++) {
		open = add_entry(tree, open, sorted.items[i]);
		node_of_sorted[i] = (uint32_t)tree->nodes.count - 1;
	}
	for (size_t i = tree->nodes.count; --i;) {
		struct layer_tree_node *node = &tree->nodes.items[i], *parent = &tree->nodes.items[node->parent];

		parent->end = MAX(parent->end, node->end);
	}
	for (size_t i = 0; i < count; i++)
		tree->node_of_member[i] =
			node_of_sorted[members[i] == sorted.items[i] ? i : entries_search(&sorted, members[i]->path)];
}

void layer_tree_release(struct layer_tree *tree)
{
	free(tree->nodes.items);
	free(tree->node_of_member);
	*tree = (struct layer_tree){ 0 };
}
