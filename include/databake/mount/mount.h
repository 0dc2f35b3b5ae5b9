/*
 * A mount shows an image as a read-only directory, through the kernel's own filesystems or through FUSE. A process can
 * have many. Each has its own image, store, read-ahead, counters and cancellation scope, and they share one cache.
 *
 * The caller owns a mount. The cache, the image with its store, the report and the caller's cancellation scope must
 * outlive it. A read that fails gives EIO and a warning. Any thread may call, but only one at a time for each mount.
 */
#pragma once

#include <sys/types.h>

#include "databake/base/environment.h"
#include "databake/cache/cache.h"

/*
 * A FUSE mount that another process has made, and keeps open. Any number of processes may serve it, one after the
 * other, and each goes on where the last one died. All of it is borrowed, and outlives the mount.
 */
struct mount_connection {
	int device;
	/*
	 * -1 asks the kernel to send again what the last server left unanswered, which takes Linux 6.9. Else this is a
	 * clone of the device that no other process has, so that such requests fail when their server dies.
	 */
	int channel;
	int journal;      /* of the directories that the kernel knows; empty at first */
	const void *init; /* the kernel's first request */
	size_t init_size;
	struct ranged *verified; /* NULL, or the bytes of the image's only layer, which need no check */
};

struct mount_options {
	const char *dir;                           /* NULL with a connection */
	const struct mount_connection *connection; /* It is served lazily, and starting it takes no request. */
	const char *digest;                        /* by which users know the image; NULL: that of its root */
	/* What FUSE shows for every file, so that an overlay above it can be written to. */
	uid_t owner;
	gid_t group;
	mode_t extra_mode;
	bool lazy;         /* An image that does not fit in the cache is mounted lazily in any case. */
	bool unchecked;    /* The kernel may read a layout in place, unverified. */
	bool takes_over;   /* It replaces a kernel mount of ours at the directory, not only a dead FUSE mount. */
	bool owns_process; /* The process ends with the mount, so mount_remove() waits for that. */
	enum prefetch_mode prefetch;
	const char *domain; /* the trust domain in the cache; may be NULL */
	struct report *report;
	const struct environment *environment; /* for fusermount3 */
};

/* How an image came to be mounted. The texts belong to the mount. */
struct mount_facts {
	const char *dir;       /* absolute */
	const char *cache_dir; /* NULL when a layout is read in place */
	bool fuse;             /* else the kernel reads the layers, and no process is needed */
	bool lazy;
};

/*
 * Returns once the directory can be read. The image is one that image_by_ranges() gave. A layout is read in place if
 * the cache has no directory. It may start threads, so fork first.
 */
struct mount *mount_start(struct mount_cache *cache, struct image *image, const struct mount_options *options,
			  struct error *err);
/* Whether a lazy mount of the image could read it. What this fetches stays in the cache. */
bool mount_try(struct mount_cache *cache, struct image *image, const struct mount_options *options, struct error *err);
struct mount_facts mount_facts(const struct mount *mount);
/* These two are zero unless it is lazy. */
struct cache_counters mount_counters(const struct mount *mount);
uint64_t mount_cached_bytes(const struct mount *mount);
/* How many of the kernel's requests have been answered with an error. */
uint64_t mount_failures(const struct mount *mount);
/* Takes no more requests from a connection, and leaves them to its next server. True once it has answered the rest. */
bool mount_drain(struct mount *mount);
/* True until someone unmounts the directory. The owner should then close the mount. */
bool mount_is_active(const struct mount *mount);
/*
 * Waits until the directory is unmounted or the caller is cancelled, which is no failure. A cancellation removes a
 * kernel mount, in use or not. A FUSE mount stays until mount_close().
 */
bool mount_wait(struct mount *mount, struct error *err);
/* Ends a FUSE mount, in use or not, and gives back all that it took. A kernel mount stays. */
void mount_close(struct mount *mount);
DEFINE_AUTO(mount, mount_close)

/* Succeeds only if one of our mounts is at the directory, and answers. */
bool mount_check(const char *dir, struct error *err);
/* Unmounts one of our mounts that is not in use, waits for a process that ends with it, and removes a directory made
 * for it. */
bool mount_remove(const char *dir, const struct environment *environment, struct report *report, struct error *err);
