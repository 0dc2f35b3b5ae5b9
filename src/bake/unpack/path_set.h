/*
 * An index by path over a growing list of entries. It finds the latest entry at a path, which is the one that a hard
 * link or a repeated member of an archive refers to. It borrows the list. Only one thread may use it at a time.
 */
#pragma once

#include "databake/base/hash_table.h"
#include "databake/tree/tree.h"

/* Starts zeroed. */
struct path_set {
	struct hash_table positions;
	size_t reserved; /* how many entries the table has space for */
};

/* The entry's position in the list, counted from 1; 0 when there is none. */
size_t path_set_find(const struct path_set *set, const char *path);
/* Call it after each addition to the list. Returns the entry that had the new one's path before, or NULL. */
struct entry *path_set_add_last(struct path_set *set, const struct entries *entries);
void path_set_release(struct path_set *set);
