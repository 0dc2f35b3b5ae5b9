/*
 * A FUSE server answers the kernel's requests for one overlay. Its threads come from a budget, and run in the
 * cancellation scope of whoever starts it. That caller owns it, and calls from one thread at a time.
 */
#pragma once

#include "databake/cache/cache.h"
#include "databake/image/overlay.h"
#include "mount_point.h"

/* All of it is borrowed, and outlives the server. */
struct served_image {
	const struct image *image;
	struct overlay *overlay;
	struct budget *threads;
	struct lazy_image *lazy; /* NULL when the layers are local files */
	const char *digest;      /* that mount_status_of() gives; NULL: that of the image's root */
	uid_t owner;             /* of every file */
	gid_t group;
	mode_t extra_mode;
	bool owns_process;
	struct report *report;
};

/* Whether this user could mount at all. */
bool fuse_server_possible(struct error *err);
/* Returns once the mount has answered the kernel. */
struct fuse_server *fuse_server_start(const struct served_image *served, struct mount_point *point, struct error *err);
/* The same for a mount that another process has made. Stopping the server leaves that mounted. */
struct fuse_server *fuse_server_resume(const struct served_image *served, const struct mount_connection *connection,
				       struct error *err);
uint64_t fuse_server_failures(const struct fuse_server *server);
/* Tells the threads to take no more requests. True when all have ended, and all requests are answered. */
bool fuse_server_drain(struct fuse_server *server);
/* Until the kernel has let go of the mount, or `databake umount` has removed it. */
bool fuse_server_running(const struct fuse_server *server);
/* Once its scope is cancelled: ends the threads, and unmounts. Programs that still use the mount get errors. */
void fuse_server_stop(struct fuse_server *server);
