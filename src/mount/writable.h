/* What the files of a writable mount share. */
#pragma once

#include <sys/types.h>

#include "databake/base/digest.h"
#include "databake/base/environment.h"
#include "databake/mount/writable.h"

#define LAYER_UPPER "upper"
#define LAYER_WORK "work"

/* writable.c */
bool writable_make_dirs(const struct writable_options *options, struct error *err);

/* writable_fuse.c. Returns the process of fuse-overlayfs once it has mounted, or 0. It ends with the calling thread. */
pid_t writable_mount_fuse(const struct writable_options *options, const struct environment *environment,
			  struct error *err);
/* For after the unmount. */
void writable_end_fuse(pid_t process);

/* writable_layer.c. A layer's directory, locked for one mount. It starts zeroed. */
struct writable_layer {
	char *path;
	int lock;
	bool temporary;
};
/* A new one in `scratch`, which goes when it is released. */
bool writable_layer_make(struct writable_layer *layer, const char *scratch, struct error *err);
/* The user's own, which is new or was made for this image. */
bool writable_layer_open(struct writable_layer *layer, const char *dir, const struct digest *image, struct error *err);
/* The kernel does not understand all that fuse-overlayfs writes, so a layer that has met that stays with it. */
bool writable_layer_needs_fuse(const struct writable_layer *layer);
bool writable_layer_note_fuse(const struct writable_layer *layer, struct error *err);
void writable_layer_release(struct writable_layer *layer);
