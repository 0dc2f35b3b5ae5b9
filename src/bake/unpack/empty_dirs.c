#include "empty_dirs.h"

#include <string.h>

#include "databake/tree/path.h"

/* A name implies a directory for each slash, so their paths can take a thousand times its bytes. */
#define FREE_IMPLIED_BYTES (64 * MiB)
#define MAX_IMPLIED_RATIO 32

static struct entry *dir_named(struct empty_dirs *dirs, const char *name)
{
	size_t position = path_set_find(&dirs->paths, name);
	struct entry *dir;

	if (position)
		return dirs->tree.entries.items[position - 1];
	dir = tree_add(&dirs->tree, &(struct entry){ .path = name, .origin = name, .type = ENTRY_DIR });
	dirs->implied_bytes += strlen(name);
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
	dirs->named_bytes += strlen(name);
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

bool empty_dirs_check_size(const struct empty_dirs *dirs, struct error *err)
{
	if (dirs->implied_bytes <= FREE_IMPLIED_BYTES + MAX_IMPLIED_RATIO * dirs->named_bytes)
		return true;
	error_set(
		err,
		"its directories are nested too deep: their paths take over 64 MiB, and %d times those of its members",
		MAX_IMPLIED_RATIO);
	return error_hint(err, "keep the archive as one file with --no-unpack");
}

void empty_dirs_release(struct empty_dirs *dirs)
{
	path_set_release(&dirs->paths);
	tree_release(&dirs->tree);
}
