/*
 * The NFS source reads a directory or a file of an export through libnfs, with no kernel mount. This header is private
 * to its files. A file that changes after it was listed fails the build.
 */
#pragma once

#include <time.h>

#include "../ignore_filter.h"
#include "share.h"

/* The `detail` of an entry that is `linked`. Any other lies at its origin, and its `locator` is the stamp. */
struct linked_file {
	uint64_t stamp;
	struct share *share;
	const char *path;
};

struct nfs_source {
	struct source base;
	const struct source_context *context;
	const struct source_options *options;
	struct share_url url;
	struct share *share;
	struct share *export; /* the whole export, once a git-annex link has needed it */
	char *root;           /* the URL's path from the share's top, with symlinks resolved */
	time_t listed_at;
	struct ignore_filter ignore;
	struct arena arena;
};

/* Finds the root and lists all beneath it, on several threads. */
bool nfs_source_walk(struct nfs_source *source, struct error *err);
/* A range of a file that must keep its stamp. */
struct reader *nfs_source_read(const struct linked_file *file, uint64_t offset, uint64_t length);
uint64_t nfs_source_stamp(const struct entry *entry);
/* The result may point into *owned, which the caller frees. */
struct linked_file nfs_source_locate(const struct entry *entry, char **owned);
bool nfs_source_check_unchanged(struct source *self, struct entry *const *entries, size_t count, struct error *err);
