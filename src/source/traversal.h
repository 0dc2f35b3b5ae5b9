/*
 * A traversal lists a directory tree on several threads, while other programs may change it. It lists again each
 * directory whose times have moved, until none has, or until several listings in a row show the same names. Only then
 * does it add the entries to the listing, so that a file that moves meanwhile is found once. It fails if the tree keeps
 * changing. The source supplies the calls that read a directory.
 */
#pragma once

#include <time.h>

#include "databake/base/buffer.h"
#include "ignore_filter.h"

struct traversal_dir {
	const struct traversal_dir *parent;
	const char *origin; /* its path within the source */
	uint64_t identity;  /* differs for another directory at the same path */
	const void *detail; /* for the source's own use; it outlives the traversal */
};

struct dir_stamp {
	uint64_t hash; /* changes when a name in the directory does */
	struct timespec changed;
};

/* A batch collects what one call of list() finds. */
struct traversal_batch;

/* Called on several threads. An error whose `errnum` is ENOENT or ENOTDIR means that something has moved. */
struct traversal_ops {
	bool (*stamp)(void *context, const struct traversal_dir *dir, struct dir_stamp *stamp, struct error *err);
	/* `names` is NULL for the directory itself, and else what traversal_defer() was given. */
	bool (*list)(void *context, const struct traversal_dir *dir, const char *names, struct traversal_batch *batch,
		     struct error *err);
};

struct traversal_options {
	const struct traversal_ops *ops;
	void *context;
	struct source *source;
	struct ignore_filter *ignore;
	unsigned threads;
};

/* Adds all that lies beneath `top` to the ignore filter's listing. */
bool traverse_tree(const struct traversal_options *options, struct traversal_dir top, struct error *err);

/*
 * In these, an origin is the path of a name in the batch's directory. Entering a directory adds no entry for it, so
 * list() adds an empty directory under its own origin.
 */
/* As ignore_filter_wants(), but what is left out is reported once, however often its directory is listed. */
bool traversal_wants(struct traversal_batch *batch, const char *origin, bool is_dir);
void traversal_leave_out(struct traversal_batch *batch, const char *origin, enum ignore_verdict why);
void traversal_add(struct traversal_batch *batch, const struct entry *entry);
/* Queues a subdirectory for listing. Its `parent` is filled in, and its `origin` is copied. */
void traversal_enter(struct traversal_batch *batch, struct traversal_dir base);
/* Hands some of a large directory's names to another thread, which frees them. */
void traversal_defer(struct traversal_batch *batch, char *names);
