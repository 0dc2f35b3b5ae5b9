/*
 * A mount point is the directory that an image is mounted at, with what the kernel's table of mounts says of it. Its
 * mount owns it, and uses it from one thread at a time.
 */
#pragma once

#include <dirent.h>
#include <sys/ioctl.h>
#include <sys/types.h>

#include "databake/mount/mount.h"

#define MOUNT_TABLE "/proc/self/mountinfo"
/*
 * All that is kept of a mount is its source in that table: the name, then the marks that apply, then "@DIGEST" unless a
 * process of ours can be asked for that.
 */
#define SOURCE_NAME "databake"
#define SOURCE_OWN_DIR "+folder"
#define SOURCE_WRITABLE "+writable"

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
	bool present, ours, fuse, own_dir, writable, has_digest;
	struct digest digest;
	dev_t device;
	uid_t owner; /* of a FUSE mount */
};
/* `table` is in the format of MOUNT_TABLE. */
bool mount_table_find(const char *table, const char *path, struct mount_row *row, struct error *err);
/* Whether the mount at a directory has lost a process that it needs. */
bool mount_row_is_dead(const struct mount_row *row, const char *path);
/* With `detach`, even while it is in use. The environment is for fusermount3. */
bool mount_row_unmount(const struct mount_row *row, const char *path, bool detach,
		       const struct environment *environment, struct error *err);
/* The absolute path of a directory, which may be missing or a dead mount. The caller frees it. */
char *mount_point_resolve(const char *dir, struct error *err);

/* Starts zeroed. */
struct mount_point {
	char *path; /* absolute, with no symlink */
	bool made;
	/*
	 * The directory beneath the mount, with a shared lock. Removing it would end the mounts that other namespaces
	 * have there.
	 */
	DIR *held;
	const char *digest; /* as in the options */
	dev_t device;       /* of our mount, once mount_point_claim() has seen it */
};

/* Makes the directory if it is missing, and clears away a mount of ours that its process left behind. */
bool mount_point_prepare(struct mount_point *point, const struct mount_options *options, struct error *err);
const char *mount_point_source(const struct mount_point *point);
/* The same with the image's digest. The caller frees it. */
char *mount_point_full_source(const struct mount_point *point, bool writable);
/* A mount must not hide a directory that it reads. `what` names that for the error. */
bool mount_point_leaves_visible(const struct mount_point *point, const char *dir, const char *what, struct error *err);
/* Notes the mount that was just made. */
bool mount_point_claim(struct mount_point *point, struct error *err);
/* Whether that mount is still the top one. */
bool mount_point_is_mounted(const struct mount_point *point);
/* Whether it is still at the directory, even beneath another. True if the table cannot be read. */
bool mount_point_is_in_table(const struct mount_point *point);
/* Takes that mount away if it is the top one, even while it is in use. */
bool mount_point_detach(const struct mount_point *point, struct error *err);
/* Removes a directory that it made, unless something is mounted there, in any namespace. */
void mount_point_release(struct mount_point *point);
