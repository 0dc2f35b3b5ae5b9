/*
 * A FUSE mount tells which image it shows, and how much of that is cached, to any process that can open its root. That
 * includes a pod, through a bind mount. Any thread may call.
 */
#pragma once

#include "databake/cache/cache.h"

struct mount_status {
	struct digest digest;
	struct prefetch_status prefetch; /* A mount that is not lazy is complete. */
};

/* A directory that is not the root of such a mount is ERROR_MISSING. An overlay on top of one hides it. */
bool mount_status_of(const char *dir, struct mount_status *status, struct error *err);
