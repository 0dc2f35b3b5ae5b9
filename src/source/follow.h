/* --follow-symlinks for sources that no kernel resolves. Paths are clean, and start at the top of all that is in reach.
 */
#pragma once

#include "databake/base/memory.h"

/* Sets *target, which the caller frees, if `path` is a link, and leaves it NULL if it is anything else. */
typedef bool link_reader(void *context, const char *path, char **target, struct error *err);

/*
 * Where `path` leads from `folder`, with no link left in it. `folder` holds none. `top` is the absolute path of the
 * top, or NULL when absolute targets mean nothing. The caller frees the result.
 */
char *follow_path(const char *folder, const char *path, const char *top, link_reader *read_link, void *context,
		  struct error *err);

/* The links that a walk has followed to get where it is. */
struct trail {
	const char *link;
	const struct trail *before;
};
/* Fails when entering the folder `target` would come back to one of them. */
bool trail_check(const struct trail *trail, const char *target, struct error *err);
