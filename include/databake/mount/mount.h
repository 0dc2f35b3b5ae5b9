/* An image as a read-only folder, through the kernel's own filesystems or through FUSE. One thread at a time. */
#pragma once

#include "databake/image/image.h"

struct mount_options {
	const char *folder;
	bool lazy, prefetch;
	bool unchecked;           /* the kernel may read a layout in place, unverified */
	const char *cache_folder; /* NULL for the default */
	uint64_t cache_size;      /* 0 for the default */
	bool takes_over;          /* it replaces a kernel mount of ours at the folder, not only a dead FUSE mount */
	struct report *report;
};

/* How an image came to be mounted. The texts belong to the mount. */
struct mount_facts {
	const char *folder;       /* absolute */
	const char *cache_folder; /* NULL when a layout is read in place */
	bool fuse;                /* else the kernel reads the layers, and no process is needed */
	bool lazy;
};

/*
 * Returns once the folder can be read. Borrows the image, which image_by_ranges() gave, and the options. It may start
 * threads, so fork first.
 */
struct mount *mount_start(struct image *image, const struct mount_options *options, struct error *err);
struct mount_facts mount_facts(const struct mount *mount);
/*
 * Waits until the folder is unmounted. If the run is cancelled first, it unmounts the folder, in use or not. Reads that
 * fail meanwhile are reported as warnings.
 */
bool mount_wait(struct mount *mount, struct error *err);
/* Ends a FUSE mount. A kernel mount stays. */
void mount_close(struct mount *mount);
DEFINE_AUTO(mount, mount_close)

/* Succeeds only if one of our mounts is at the folder, and answers. */
bool mount_check(const char *folder, struct error *err);
/* Unmounts one of our mounts that is not in use, waits for its process to end, and removes a folder made for it. */
bool mount_remove(const char *folder, struct report *report, struct error *err);
