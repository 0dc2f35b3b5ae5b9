/* Compares two trees, each an image or a local directory. It borrows its arguments, and runs its own threads. */
#pragma once

#include "databake/image/image.h"

/* A directory counts as what a build of it would hold. */
struct diff_side {
	struct image *image; /* NULL for a directory */
	const char *dir;
	const struct environment *environment; /* for a directory */
};

enum change {
	CHANGE_ADDED,
	CHANGE_REMOVED,
	CHANGE_CHANGED,
};
/* `node` is the later side's, unless it was removed. */
typedef void dataset_change_visitor(void *context, enum change change, const struct node *node);
/* Visits, in path order, each path whose type, content, target or executable bit differs. */
bool dataset_diff(const struct diff_side *before, const struct diff_side *after, struct report *report,
		  dataset_change_visitor *visit, void *context, struct error *err);
