/* Git LFS commits a small text file, a pointer, in place of a file's content. This parses one. Any thread may call. */
#pragma once

#include "databake/base/digest.h"

/* A pointer is shorter than this. */
#define LFS_POINTER_LIMIT 1024

struct lfs_pointer {
	struct digest oid; /* SHA-256 of the stored object */
	uint64_t size;
	bool extended; /* the object went through an extension, so it is not the file's content */
};

/* Whether `data`, a whole file, is a pointer. Turns most other files down by their first eight bytes. */
bool lfs_pointer_parse(struct lfs_pointer *pointer, const void *data, size_t size);
