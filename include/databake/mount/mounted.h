/* What can be learnt of a mount from outside its process. Any thread may call. */
#pragma once

#include "databake/mount/mount_status.h"

struct mounted_image {
	bool fuse, writable;
	bool has_digest;            /* A mount that an earlier release made has none. */
	struct mount_status status; /* A writable mount does not tell what is cached. */
};

/* Fails as mount_check() does. */
bool mounted_image_at(const char *dir, struct mounted_image *image, struct error *err);
