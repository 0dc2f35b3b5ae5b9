/* A mount that another process has made, known only from the kernel's table and from what it answers. */
#include "databake/mount/mounted.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "databake/base/cancel.h"
#include "databake/io/file.h"
#include "mount_point.h"

#define BUSY_TRIES 6
#define BUSY_SECONDS 0.1
#define EXIT_SECONDS 30
#define EXIT_POLL_SECONDS 0.01

static char *find_ours(const char *dir, struct mount_row *row, struct error *err)
{
	AUTO_FREE char *path = mount_point_resolve(dir, err);

	if (!path || !mount_table_find(MOUNT_TABLE, path, row, err))
		return NULL;
	if (row->ours)
		return TAKE(path);
	error_set(err, row->present ? "the mount at %s is not databake's" : "nothing is mounted at %s", path);
	return NULL;
}

static bool check_row(const char *dir, struct mount_row *row, struct error *err)
{
	AUTO_FREE char *path = find_ours(dir, row, err);

	if (!path)
		return false;
	if (mount_row_is_dead(row, path)) {
		error_set(err, "the process behind the mount at %s has ended", path);
		return error_hint(err, "`databake mount` replaces the mount, and `databake umount` removes it");
	}
	return access(path, R_OK | X_OK) == 0 || error_errno(err, "read %s", path);
}

bool mount_check(const char *dir, struct error *err)
{
	return check_row(dir, &(struct mount_row){ 0 }, err);
}

bool mounted_image_at(const char *dir, struct mounted_image *image, struct error *err)
{
	struct mount_row row;

	if (!check_row(dir, &row, err))
		return false;
	*image = (struct mounted_image){ .fuse = row.fuse,
					 .writable = row.writable,
					 .has_digest = row.has_digest,
					 .status = { .digest = row.digest, .prefetch.state = PREFETCH_COMPLETE } };
	if (!row.fuse || row.writable)
		return true;
	image->has_digest = mount_status_of(dir, &image->status, err);
	if (image->has_digest || err->kind != ERROR_MISSING)
		return image->has_digest;
	image->status.prefetch.state = PREFETCH_IDLE;
	return true;
}

struct server_identity server_identity_of_self(void)
{
	struct stat status = { 0 };

	stat("/proc/self/ns/pid", &status);
	return (struct server_identity){ getpid(), status.st_ino };
}

/* A process in another mount namespace may keep its own copy of the mount. */
static bool shares_mount_table(uint64_t pid)
{
	AUTO_FREE char *path = string_format("/proc/%ju/ns/mnt", (uintmax_t)pid);
	struct stat ours, theirs;

	return stat("/proc/self/ns/mnt", &ours) == 0 && stat(path, &theirs) == 0 && ours.st_ino == theirs.st_ino;
}

/* Gives a descriptor for the process that will end, or -1. Another user's mount could name any process. */
static int announce_unmount(const char *path, const struct mount_row *row)
{
	AUTO_FD int dir = row->fuse && !row->writable && row->owner == getuid()
				  ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)
				  : -1;
	struct server_identity server;

	if (dir < 0 || ioctl(dir, IOCTL_WILL_UNMOUNT, &server) != 0 ||
	    server.pid_namespace != server_identity_of_self().pid_namespace || !shares_mount_table(server.pid))
		return -1;
	return (int)syscall(SYS_pidfd_open, (pid_t)server.pid, 0);
}

/* The process of a writable mount holds the directory's lock until it has let go of the layer. */
static bool await_lock(const char *path)
{
	AUTO_FD int dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	double deadline = clock_seconds() + EXIT_SECONDS;

	while (dir >= 0 && flock(dir, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
		if (clock_seconds() > deadline || !cancel_sleep(EXIT_POLL_SECONDS, &(struct error){ 0 }))
			return false;
	return true;
}

bool mount_remove(const char *dir, const struct environment *environment, struct report *report, struct error *err)
{
	struct mount_row row;
	AUTO_FREE char *path = find_ours(dir, &row, err);

	if (!path)
		return false;
	AUTO_FD int server = announce_unmount(path, &row);
	bool was_dead = mount_row_is_dead(&row, path);

	/* The process has a directory of its own mount open now and then, for a moment after the last read. */
	for (int tries = row.fuse ? BUSY_TRIES : 1; !mount_row_unmount(&row, path, was_dead, environment, err);)
		if (err->errnum != EBUSY || !--tries || !cancel_sleep(BUSY_SECONDS, err))
			return false;
	if (server >= 0 ? poll(&(struct pollfd){ .fd = server, .events = POLLIN }, 1, EXIT_SECONDS * 1000) != 1
			: row.writable && !was_dead && !await_lock(path))
		report_warning(report, "%s is unmounted, but its process has not ended yet", path);
	if (row.own_dir)
		mount_point_release(
			&(struct mount_point){ .path = string_copy(path), .made = true, .held = opendir(path) });
	return true;
}
