/*
 * An orphan is a hard link to a member that the filters have dropped. By then that member's content has passed, so the
 * archive is read a second time, in which the member takes the link's name.
 */
#pragma once

#include "databake/archive/archive.h"
#include "databake/base/hash_table.h"

struct orphan {
	uint64_t member; /* the number of the one that has the content */
	size_t noted_at; /* for the caller */
	char *name;
};

/* Starts zeroed. */
struct orphan_links {
	struct hash_table dropped;
	struct orphan *items;
	size_t count, capacity;
};

/* Notes a member that is not in the image, by its number in the archive. */
void orphan_links_note_dropped(struct orphan_links *links, const struct member *member, uint64_t number);
/* False if the link's target is not such a member. */
bool orphan_links_add(struct orphan_links *links, const char *name, const char *target, size_t noted_at);
/* Puts them in the order of their members. */
void orphan_links_sort(struct orphan_links *links);
void orphan_links_release(struct orphan_links *links);
