#include "nodes.h"

void node_list_add_files(struct node_list *files, const struct node_list *listing)
{
	for (size_t i = 0; i < listing->count; i++)
		if (listing->items[i]->type == NODE_FILE)
			LIST_PUSH(files, listing->items[i]);
	node_list_sort_by_position(files);
}

bool tree_add_node(struct tree *tree, const struct node *node)
{
	static const uint8_t types[] = {
		[NODE_FILE] = ENTRY_FILE, [NODE_DIR] = ENTRY_DIR, [NODE_SYMLINK] = ENTRY_SYMLINK
	};
	bool is_file = node->type == NODE_FILE;

	if (node->type >= COUNT_OF(types))
		return false;
	tree_add(tree, &(struct entry){ .path = node->path,
					.origin = node->path,
					.target = node->type == NODE_SYMLINK ? node->target : NULL,
					.size = is_file ? node->size : 0,
					.type = types[node->type],
					.executable = is_file && node->executable });
	return true;
}
