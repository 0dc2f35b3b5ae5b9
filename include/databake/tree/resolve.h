/*
 * Resolves a path through symlinks as Linux does, in a tree that no kernel has mounted: a commit, an NFS share, an
 * image, or the entries of a build. The caller says what lies at each path. The resolver keeps no state of its own, so
 * any thread may call it.
 */
#pragma once

#include "databake/base/error.h"

/* As in Linux. */
#define SYMLINKS_MAX 40

struct path_info {
	bool is_directory;
	char *target; /* NULL unless it is a symlink; the resolver frees it */
};

struct resolver {
	/*
	 * Fills in the zeroed *info, or fails if nothing lies at `path`. That path is clean, and all above it are
	 * directories. `rest` is what remains to be resolved after it, or NULL.
	 */
	bool (*look_up)(void *context, const char *path, const char *rest, struct path_info *info, struct error *err);
	void *context;
	/* The tree's own absolute path. Absolute targets beneath it stay in the tree. NULL if it has none. */
	const char *top;
	/* The top is "/" and its own parent, as after chroot(), so nothing leads out. `top` is then ignored. */
	bool in_root;
	/* A symlink at the end of the path is not followed, as with lstat(). */
	bool no_follow;
};

/*
 * Returns the clean path that `path` leads to from `directory`, which is a clean path with no symlink in it. The caller
 * frees the result. Unless look_up() failed, err->errnum is that of openat2(): ENOTDIR, ELOOP, or EXDEV for a path that
 * leads out of the tree.
 */
char *resolve_path(const struct resolver *resolver, const char *directory, const char *path, struct error *err);

/* The symlinks that a recursive walk has followed to get where it is, the latest first. */
struct link_chain {
	const char *link;
	const struct link_chain *before;
};
/* Fails if the directory `target` holds one of them, as the walk would then never end. */
bool link_chain_check(const struct link_chain *chain, const char *target, struct error *err);
