/*
 * This mounts whole blobs with the kernel's own EROFS or SquashFS, which needs root. It borrows the descriptors, and
 * leaves nothing behind when it fails. Any thread may call.
 */
#pragma once

#include "mount_point.h"

struct kernel_layers {
	const struct image *image;
	const int *fds; /* of each layer's blob */
	bool locked;    /* the mount must keep these very files open, as only a loop device does */
};

/* The mount appears whole or not at all, and takes its loop devices with it when it goes. An error says why not. */
bool kernel_mount(const struct kernel_layers *layers, struct mount_point *point, struct error *err);

/* Adds what a kernel needs in order to mount a filesystem, such as "EROFS with zstd needs Linux 6.10 and ...". */
void kernel_add_needs(struct buffer *out, bool squashfs, const struct filesystem *filesystem, unsigned page_size);
