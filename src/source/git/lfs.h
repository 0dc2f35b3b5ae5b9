/*
 * This module reads the Git LFS objects of one commit. They come from the repository's own store if that is on this
 * machine, and else through the batch API.
 */
#pragma once

#include "databake/tree/lfs_pointer.h"
#include "snapshot.h"

struct lfs;

/* Asks nothing of a server. The snapshot outlives it. */
struct lfs *lfs_open(const struct git_snapshot *snapshot);
void lfs_close(struct lfs *lfs);
/* Gives the object's number. Objects are added by one thread, before any is read, and in the likely order of reads. */
size_t lfs_add(struct lfs *lfs, const struct lfs_pointer *pointer, const char *name);
/* Whether any object has to be downloaded. */
bool lfs_is_remote(const struct lfs *lfs);

/* These two as in struct source_ops and struct source. Any thread may call. */
struct reader *lfs_read(struct lfs *lfs, size_t number, uint64_t offset, uint64_t length, struct error *err);
bool lfs_is_seekable(struct lfs *lfs, size_t number);
