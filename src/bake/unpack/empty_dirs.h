/*
 * Finds the empty directories of an archive. Only those become members of a layer, as with any other source. The others
 * are implied by their files, so none stays behind when filters or a path map take its files away.
 */
#pragma once

#include "path_set.h"

/* Starts zeroed. */
struct empty_dirs {
	struct tree tree; /* `path` is the clean name in the archive; it is `shadowed` once something is in it */
	struct path_set paths;
	uint64_t named_bytes, implied_bytes; /* of the members' names, and of the directories above them */
};

/* For every member, whether or not it is taken. False when its name is not a valid path. */
bool empty_dirs_note(struct empty_dirs *dirs, const struct entry *member);
/* Fails once the directories that the names imply take far more memory than the names. */
bool empty_dirs_check_size(const struct empty_dirs *dirs, struct error *err);
void empty_dirs_release(struct empty_dirs *dirs);
