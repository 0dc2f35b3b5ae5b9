/* Any bytes as a tar layer. What is listed must be safe to extract: clean paths in order, each inside a directory. */
#include "databake/layer/tar_reader.h"
#include "databake/tree/path.h"

#include <string.h>

static void check_tree(const struct node_list *nodes)
{
	struct error err;

	for (size_t i = 1; i < nodes->count; i++) {
		const char *path = nodes->items[i]->path;
		size_t name = path_name(path) - path;
		AUTO_FREE char *clean = string_copy(path);
		AUTO_FREE char *parent = string_copy_n(path, name ? name - 1 : 0);
		const struct node *dir = node_list_find(nodes, parent);

		if (!path_clean(clean, &err) || strcmp(clean, path) != 0 ||
		    path_compare(nodes->items[i - 1]->path, path) >= 0 || !dir || dir->type != NODE_DIR)
			abort();
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	SCOPED(node_list) stacked = { 0 };
	struct error err;

	/* The second half is a layer above the whole. */
	for (uint32_t layer = 0; layer < 2; layer++) {
		size_t start = layer * (size / 1024 * 512);
		AUTO(reader) *blob = reader_of_memory(data + start, size - start);
		SCOPED(node_list) nodes = { 0 };

		if (tar_list(blob, size, layer, &(struct tar_scan){ 0 }, &nodes, &err)) {
			check_tree(&nodes);
			node_list_take(&stacked, &nodes);
		}
	}
	node_list_overlay(&stacked);
	check_tree(&stacked);
	return 0;
}
