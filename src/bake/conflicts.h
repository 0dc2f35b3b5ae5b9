/*
 * Two entries conflict when they cannot both be in the image: they have one path and different content, or one lies
 * beneath a file. --on-conflict chooses between two files, and any other conflict is an error. Any thread may call.
 */
#pragma once

#include "databake/bake/build.h"

/* Sorts the entries of all listings. At one path, they are ordered by rank and then by their name in the source. */
void conflicts_sort_listed(struct entries *entries);
/*
 * Leaves one entry at each path of a sorted list, and marks the others as shadowed. It reads files to compare them.
 * Entries with equal paths must be in the order of their layers. A winner that an upper layer would hide with other
 * content is added to `covered`, unless that is NULL.
 */
bool conflicts_resolve(const struct build_options *options, struct entries *sorted, struct entries *covered,
		       struct error *err);
/* Drops directories that are not empty. Some sources list those and some do not, and the layers must not show which. */
void conflicts_drop_implied_dirs(struct entries *sorted);
