#include "hidden_paths.h"

#include <string.h>

static uint64_t hash_of(const char *path, size_t length, bool hides_beneath)
{
	return hash64(path, length) << 1 | hides_beneath;
}

static bool has(const struct hidden_paths *hidden, uint64_t hash)
{
	return hash_table_find(&hidden->hashes, HASH_KEY(hash)) != NULL;
}

void hidden_paths_add(struct hidden_paths *hidden, const struct node_list *layer)
{
	if (!hidden->hashes.count)
		hidden->hashes = HASH_SET(uint64_t);
	for (size_t i = 0; i < layer->count; i++) {
		const struct node *node = layer->items[i];
		uint64_t hash = hash_of(node->path, strlen(node->path), node->type != NODE_DIR || node->opaque);

		if (!has(hidden, hash))
			hash_table_add(&hidden->hashes, &hash);
	}
}

bool hidden_paths_contain(const struct hidden_paths *hidden, const char *path)
{
	size_t length = strlen(path);

	if (!hidden->hashes.count)
		return false;
	for (size_t end = 0; end <= length; end++)
		if ((!end || end == length || path[end] == '/') && has(hidden, hash_of(path, end, true)))
			return true;
	return has(hidden, hash_of(path, length, false));
}

void hidden_paths_release(struct hidden_paths *hidden)
{
	hash_table_release(&hidden->hashes);
}
