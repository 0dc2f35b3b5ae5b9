/*
 * A writable mount is a mount with a writable overlay on top. Only the overlay is in the table of mounts. It lasts as
 * long as its owner keeps it. What mount.h says of lifetimes holds here too, but all calls must come from one thread.
 */
#pragma once

#include "databake/mount/mount.h"

struct writable_place {
	const char *kept;    /* the layer's directory; NULL for one that goes with the mount */
	const char *scratch; /* a directory for what is temporary */
};

/* As mount_start(). It uses the kernel's overlayfs where it can, and else fuse-overlayfs. */
struct writable_mount *writable_mount_start(struct mount_cache *cache, struct image *image,
					    const struct mount_options *options, const struct writable_place *place,
					    struct error *err);
/* `fuse` says how the image is read. */
struct mount_facts writable_mount_facts(const struct writable_mount *mount);
/* Waits until the directory is unmounted or the caller is cancelled, which is no failure. */
bool writable_mount_wait(struct writable_mount *mount, struct error *err);
/* Ends it, in use or not, and removes a layer that is not kept. */
void writable_mount_close(struct writable_mount *mount);
DEFINE_AUTO(writable_mount, writable_mount_close)

/* Removes the temporary layers that this user's killed processes have left in a directory. */
void writable_sweep(const char *scratch);
