/*
 * Lists a tree that may change meanwhile. A folder that changes is listed again, and nothing reaches the listing until
 * all folders agree, so whatever moves is found once.
 */
#pragma once

#include <time.h>

#include "databake/base/buffer.h"
#include "sieve.h"

struct scan_folder {
	const struct scan_folder *parent;
	const char *origin;
	uint64_t identity;  /* another folder at the same path has another */
	const void *detail; /* the source's own */
};

struct folder_stamp {
	uint64_t hash; /* changes when a name in the folder does */
	struct timespec changed;
};

/* What one call of list() finds. */
struct scan_batch;

/* Called on several threads. An error whose `errnum` is ENOENT or ENOTDIR means that something has moved. */
struct scan_ops {
	bool (*stamp)(void *context, const struct scan_folder *folder, struct folder_stamp *stamp, struct error *err);
	/* `names` is NULL for the folder itself, and else what scan_defer() was given. */
	bool (*list)(void *context, const struct scan_folder *folder, const char *names, struct scan_batch *batch,
		     struct error *err);
};

struct scan_options {
	const struct scan_ops *ops;
	void *context;
	struct source *source;
	struct sieve *sieve;
	unsigned threads;
};

/* Adds all beneath `top` to the sieve's listing. */
bool scan_tree(const struct scan_options *options, struct scan_folder top, struct error *err);

/* Each origin is that of a name in the batch's folder or, for an empty folder's entry, of the folder itself. */
/* As sieve_wants(), but what is left out is reported once, however often its folder is listed. */
bool scan_wants(struct scan_batch *batch, const char *origin, bool is_folder);
void scan_leave_out(struct scan_batch *batch, const char *origin, enum sieve_verdict why);
void scan_add(struct scan_batch *batch, const struct entry *entry);
/* Has a folder listed. Its `parent` is filled in, and its `origin` is copied. */
void scan_enter(struct scan_batch *batch, struct scan_folder base);
/* Leaves some of a large folder's names to another thread. Takes them. */
void scan_defer(struct scan_batch *batch, char *names);
