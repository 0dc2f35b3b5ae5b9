/* Checks the symlinks of an image against its final tree, as the kernel will follow them. */
#pragma once

#include "databake/base/report.h"
#include "databake/tree/tree.h"

/*
 * Fails for a symlink that leads out of the tree, and warns of those that dangle. `name_sources` puts the link's source
 * in the error.
 */
bool symlinks_check(const struct entries *sorted, bool name_sources, struct report *report, struct error *err);
