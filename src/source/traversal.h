/*
 * A traversal lists a directory tree on several threads, while other programs may change it. It lists again each
 * directory whose times have moved, until none has. Only then does it add the entries to the listing, so a file that
 * moves meanwhile is found exactly once. It fails if the tree keeps changing. The source supplies the calls that read a
 * directory.
 */
#pragma once

#include <time.h>

#include "databake/base/buffer.h"
#include "ignore_filter.h"

struct traversal_folder {
	const struct traversal_folder *parent;
	const char *origin;
	uint64_t identity;  /* differs for another folder at the same path */
	const void *detail; /* for the source's own use */
};

struct folder_stamp {
	uint64_t hash; /* changes when a name in the folder does */
	struct timespec changed;
};

/* A batch collects what one call of list() finds. */
struct traversal_batch;

/* Called on several threads. An error whose `errnum` is ENOENT or ENOTDIR means that something has moved. */
struct traversal_ops {
	bool (*stamp)(void *context, const struct traversal_folder *folder, struct folder_stamp *stamp,
		      struct error *err);
	/* `names` is NULL for the folder itself, and else what traversal_defer() was given. */
	bool (*list)(void *context, const struct traversal_folder *folder, const char *names,
		     struct traversal_batch *batch, struct error *err);
};

struct traversal_options {
	const struct traversal_ops *ops;
	void *context;
	struct source *source;
	struct sieve *ignore;
	unsigned threads;
};

/* Adds all that lies beneath `top` to the ignore filter's listing. */
bool traverse_tree(const struct traversal_options *options, struct traversal_folder top, struct error *err);

/* In these, an origin is that of a name in the batch's folder. For an empty folder's entry it is that of the folder. */
/* As sieve_wants(), but what is left out is reported once, however often its folder is listed. */
bool traversal_wants(struct traversal_batch *batch, const char *origin, bool is_folder);
void traversal_leave_out(struct traversal_batch *batch, const char *origin, enum sieve_verdict why);
void traversal_add(struct traversal_batch *batch, const struct entry *entry);
/* Queues a subfolder for listing. Its `parent` is filled in, and its `origin` is copied. */
void traversal_enter(struct traversal_batch *batch, struct traversal_folder base);
/* Hands some of a large folder's names to another thread, which frees them. */
void traversal_defer(struct traversal_batch *batch, char *names);
