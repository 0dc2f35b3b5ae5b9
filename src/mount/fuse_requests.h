/* These are the answers to the kernel's FUSE requests. They run on many threads at once, and a failure becomes EIO. */
#pragma once

#define FUSE_USE_VERSION 312

#include <fuse_lowlevel.h>
#include <pthread.h>

#include "databake/mount/mount_status.h"
#include "warmer.h"

/*
 * An extended attribute would be plainer. But the kernel stops asking for those only if the mount has none at all, and
 * else each file costs requests of `ls -l`, overlayfs and the audit system.
 */
#define IOCTL_STATUS _IOR('d', 0xbb, struct mount_status)

/* The session's user data. */
struct fuse_context {
	struct served_image served;
	struct warmer *warmer;   /* may be NULL */
	atomic_bool initialized; /* the kernel's first request has come */
	atomic_bool has_answered;
	atomic_uint lookups;             /* in progress */
	bool skips_open, skips_opendir;  /* the kernel can do without them */
	_Atomic double unmounting_until; /* `umount` has announced itself */
	_Atomic uint64_t failures;       /* requests that were answered with EIO */

	pthread_mutex_t lock; /* guards the rest */
	double quiet_until;
	unsigned unreported;
};

/* The context starts zeroed. */
void fuse_context_init(struct fuse_context *context, const struct served_image *served);
void fuse_context_release(struct fuse_context *context);

extern const struct fuse_lowlevel_ops fuse_requests;
