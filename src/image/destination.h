/*
 * A destination is the directory that an image is extracted to. The files are written in a hidden work directory:
 * beside the destination if that is absent, else inside it, as it may be a mount point. The finished tree is first
 * renamed there, to mark it as complete, and is then moved into place one name at a time. So after a kill the
 * destination is absent or empty, or it and the finished tree together hold every file.
 *
 * The caller owns it, and uses it from one thread unless a function says otherwise.
 */
#pragma once

#include "databake/layer/node.h"
#include "work_dir.h"

struct destination {
	char *path;
	int dir;     /* -1 while it is absent */
	bool filled; /* it holds something already, so nothing is to be written */
	struct work_dir work;
	char *run;   /* this run's directory in `work`, with the next two */
	int tree;    /* becomes the destination's content */
	int staging; /* for files that have no place yet */
	int whole;   /* what a killed run had yet to move into a filled destination, or -1 */
};

/* Waits for any other extraction to the same place. Needs destination_close() even when it fails. */
bool destination_open(struct destination *destination, const char *path, struct report *report, struct error *err);
/* Whether a name at the top is no part of the data: lost+found, or the hidden directory. */
bool destination_ignores(const char *name);
/* Refuses a tree that has the hidden directory's name, which a later run would remove. */
bool destination_check_tree(const struct node_list *tree, struct error *err);
/* The descriptor from which a path of the image leads to its file, until that is published. Any thread may call. */
int destination_root_of(const struct destination *destination, const char *path);
/* Moves `tree` or `whole` into place, and removes the hidden directory. */
bool destination_publish(struct destination *destination, struct error *err);
/* Removes what this run wrote and did not publish. */
void destination_close(struct destination *destination);
