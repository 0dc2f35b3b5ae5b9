#include "dir_tree.h"

#include <string.h>

#include "databake/io/file.h"
#include "databake/io/machine.h"
#include "databake/source/listing.h"
#include "databake/tree/path.h"
#include "lookup.h"

struct dir_tree {
	struct source_options options;
	struct source_context context;
	struct source *source;
	struct listing *listing;
};

static bool is_in_same_dir(const char *a, const char *b)
{
	size_t length = (size_t)(path_name(a) - a);

	return length == (size_t)(path_name(b) - b) && memcmp(a, b, length) == 0;
}

/* A node's id is the position of its entry. */
static bool add_nodes(const struct entries *entries, struct node_list *into, struct error *err)
{
	static const uint8_t types[] = {
		[ENTRY_FILE] = NODE_FILE, [ENTRY_DIR] = NODE_DIR, [ENTRY_SYMLINK] = NODE_SYMLINK
	};

	for (size_t i = 0; i < entries->count; i++) {
		const struct entry *entry = entries->items[i];
		struct node node = { .path = entry->path,
				     .target = entry->type == ENTRY_SYMLINK ? entry->target : NULL,
				     .size = entry->size,
				     .id = i,
				     .type = types[entry->type],
				     .executable = entry->executable };
		bool has_parent = i && is_in_same_dir(entries->items[i - 1]->path, entry->path);

		if ((!has_parent && !node_list_add_ancestors(into, entry->path, 0, err)) ||
		    !node_list_add(into, &node, UINT64_MAX, err))
			return false;
	}
	return true;
}

struct dir_tree *dir_tree_open(const char *dir, const struct environment *environment, struct report *report,
			       struct node_list *into, struct error *err)
{
	AUTO(dir_tree) *tree = NEW(struct dir_tree);

	/* An absolute path cannot be taken for another kind of source. */
	tree->options =
		(struct source_options){ .from = file_absolute(dir), .unpack = UNPACK_NO, .allow_lfs_pointers = true };
	tree->context = (struct source_context){
		.report = report, .jobs = machine_cores(), .source_count = 1, .environment = environment
	};
	if (!(tree->source = source_open(&tree->options, &tree->context, err)) ||
	    !(tree->listing = listing_open(&tree->options, 0, report, err)) ||
	    !tree->source->ops->list(tree->source, tree->listing, err))
		return NULL;
	struct entries *entries = &listing_placed(tree->listing)->entries;

	entries_sort(entries);
	return add_nodes(entries, into, err) ? TAKE(tree) : NULL;
}

struct reader *dir_tree_read(struct dir_tree *tree, const struct node *file, struct error *err)
{
	return source_read(listing_placed(tree->listing)->entries.items[file->id], err);
}

void dir_tree_close(struct dir_tree *tree)
{
	if (tree->listing)
		listing_close(tree->listing);
	if (tree->source)
		source_close(tree->source);
	free(tree->options.from);
	free(tree);
}
