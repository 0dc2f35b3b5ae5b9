/* A local directory, listed as a build would list it. The caller owns it. Once it is listed, any thread may read. */
#pragma once

#include "databake/base/environment.h"
#include "databake/base/report.h"
#include "databake/io/reader.h"
#include "databake/layer/node.h"

struct dir_tree;

/* Adds its nodes to `into`, with each directory on the way at least once. NULL on failure. */
struct dir_tree *dir_tree_open(const char *dir, const struct environment *environment, struct report *report,
			       struct node_list *into, struct error *err);
/* For a file among those nodes. Fails if it has changed since the listing. */
struct reader *dir_tree_read(struct dir_tree *tree, const struct node *file, struct error *err);
void dir_tree_close(struct dir_tree *tree);
DEFINE_AUTO(dir_tree, dir_tree_close)
