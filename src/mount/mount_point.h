/*
 * A mount point is the directory that an image is mounted at, with what the kernel's table of mounts says of it. Its
 * mount owns it, and uses it from one thread at a time.
 */
#pragma once

#include <sys/ioctl.h>
#include <sys/types.h>

#include "databake/mount/mount.h"

#define MOUNT_TABLE "/proc/self/mountinfo"
/* All that is kept of a mount is its source in that table, which is one of these. */
#define SOURCE_NAME "databake"
#define SOURCE_NAME_OWN_DIR "databake+folder"

/*
 * `umount` sends this on a FUSE mount's directory first. If the mount then leaves the table, its server ends it, even
 * where a container has a copy. The answer names the process that will end with it, and is otherwise zero.
 */
struct server_identity {
	uint64_t pid, pid_namespace;
};
#define IOCTL_WILL_UNMOUNT _IOR('d', 0xba, struct server_identity)
struct server_identity server_identity_of_self(void);

/* The top mount at a directory. */
struct mount_row {
	bool present, ours, fuse, own_dir;
	dev_t device;
	uid_t owner; /* of a FUSE mount */
};
/* `table` is in the format of MOUNT_TABLE. */
bool mount_table_find(const char *table, const char *path, struct mount_row *row, struct error *err);

/* Starts zeroed. */
struct mount_point {
	char *path; /* absolute, with no symlink */
	bool made;
	dev_t device; /* of our mount, once mount_point_claim() has seen it */
};

/* Makes the directory if it is missing, and clears away a mount of ours that its process left behind. */
bool mount_point_prepare(struct mount_point *point, const struct mount_options *options, struct error *err);
const char *mount_point_source(const struct mount_point *point);
/* A mount must not hide a directory that it reads. `what` names that for the error. */
bool mount_point_leaves_visible(const struct mount_point *point, const char *dir, const char *what, struct error *err);
/* Notes the mount that was just made. */
bool mount_point_claim(struct mount_point *point, struct error *err);
/* Whether that mount is still the top one. */
bool mount_point_is_mounted(const struct mount_point *point);
/* Takes that mount away if it is, even while it is in use. */
bool mount_point_detach(const struct mount_point *point, struct error *err);
/* Removes a directory that it made, unless something is mounted there. */
void mount_point_release(struct mount_point *point);
