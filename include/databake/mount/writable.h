/*
 * A writable overlay shows a read-only directory, and keeps all changes to it in a layer: a directory with `upper` and
 * `work` in it. The lower files' owners and modes decide who may change them. Any thread may call.
 */
#pragma once

#include "databake/base/error.h"

/* The paths are absolute. */
struct writable_options {
	const char *lower;
	const char *layer;  /* It is made if it is missing. */
	const char *dir;    /* where the overlay appears */
	const char *source; /* its name in the table of mounts; may be NULL */
	bool for_everyone;  /* Any user may add files at the top. */
	bool throwaway;     /* The layer is never mounted again, so nothing need reach the disk. */
};

/*
 * Mounts the kernel's overlayfs, which takes root or a user namespace. The overlay keeps its own hold on `lower`, which
 * may then be detached.
 */
bool writable_mount_kernel(const struct writable_options *options, struct error *err);
/* Removes a layer that is no longer mounted, whatever was written to it. One that is absent is no failure. */
bool writable_discard(const char *layer, struct error *err);
