/* The latest entry at each path of a growing list: what a hard link or a repeated member refers to. */
#pragma once

#include "databake/tree/tree.h"

/* Starts as { .entries = list }. */
struct seen {
	const struct entries *entries;
	uint32_t *slots; /* positions in the list, from 1 */
	size_t slot_count;
};

/* Its position in the list, from 1; 0 when there is none. */
size_t seen_find(const struct seen *seen, const char *path);
/* Notes the last entry of the list; call it after each addition. Returns the entry that had its path before, or NULL.
 */
struct entry *seen_add_last(struct seen *seen);
void seen_release(struct seen *seen);
