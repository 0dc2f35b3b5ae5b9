#include "empty_dirs.h"

#include <string.h>

#include "databake/tree/path.h"

static struct entry *dir_named(struct empty_dirs *dirs, const char *name)
{
	size_t position = path_set_find(&dirs->paths, name);
	struct entry *dir;

	if (position)
		return dirs->tree.entries.items[position - 1];
	dir = tree_add(&dirs->tree, &(struct entry){ .path = name, .origin = name, .type = ENTRY_DIR });
	path_set_add_last(&dirs->paths, &dirs->tree.entries);
	return dir;
}

bool empty_dirs_note(struct empty_dirs *dirs, const struct entry *member)
{
	AUTO_FREE char *name = string_copy(member->origin);
	struct error ignored;
	char *slash;

	if (!path_clean(name, &ignored))
		return false;
	if (member->type == ENTRY_DIR && *name)
		dir_named(dirs, name);
	while ((slash = strrchr(name, '/'))) {
		struct entry *above;

		*slash = '\0';
		above = dir_named(dirs, name);
		if (above->shadowed)
			break;
		above->shadowed = true;
	}
	return true;
}

void empty_dirs_release(struct empty_dirs *dirs)
{
	path_set_release(&dirs->paths);
	tree_release(&dirs->tree);
}
