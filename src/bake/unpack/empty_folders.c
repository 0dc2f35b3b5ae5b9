#include "empty_folders.h"

#include <string.h>

#include "databake/tree/path.h"

static struct entry *folder_named(struct empty_folders *folders, const char *name)
{
	size_t position = path_set_find(&folders->paths, name);
	struct entry *folder;

	if (position)
		return folders->tree.entries.items[position - 1];
	folder = tree_add(&folders->tree, &(struct entry){ .path = name, .origin = name, .type = ENTRY_FOLDER });
	path_set_add_last(&folders->paths, &folders->tree.entries);
	return folder;
}

bool empty_folders_note(struct empty_folders *folders, const struct entry *member)
{
	AUTO_FREE char *name = string_copy(member->origin);
	struct error ignored;
	char *slash;

	if (!path_clean(name, &ignored))
		return false;
	if (member->type == ENTRY_FOLDER && *name)
		folder_named(folders, name);
	while ((slash = strrchr(name, '/'))) {
		struct entry *above;

		*slash = '\0';
		above = folder_named(folders, name);
		if (above->shadowed)
			break;
		above->shadowed = true;
	}
	return true;
}

void empty_folders_release(struct empty_folders *folders)
{
	path_set_release(&folders->paths);
	tree_release(&folders->tree);
}
