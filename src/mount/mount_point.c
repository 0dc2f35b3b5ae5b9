#include "mount_point.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "databake/base/cancel.h"
#include "databake/io/child.h"
#include "databake/io/file.h"
#include "databake/tree/path.h"

#define HELPER_TIMEOUT 60
#define BUSY_TRIES 6
#define BUSY_SECONDS 0.1
#define EXIT_MILLISECONDS 30000

/* The directory itself may be missing, or a dead mount. */
static char *resolve(const char *dir, struct error *err)
{
	AUTO_FREE char *copy = string_copy(dir);
	size_t length = strlen(copy);

	if (!length) {
		error_of_kind(err, ERROR_USAGE, "the directory's name is empty");
		return NULL;
	}
	while (length > 1 && copy[length - 1] == '/')
		copy[--length] = '\0';
	char *whole = realpath(copy, NULL);

	if (whole)
		return whole;
	const char *name = path_name(copy);
	AUTO_FREE char *above = string_format("%.*s.", (int)(name - copy), copy), *parent = realpath(above, NULL);

	if (!parent) {
		error_errno(err, "%s", dir);
		error_hint(err, "the directory above it must exist");
		return NULL;
	}
	return string_format("%s/%s", parent[1] ? parent : "", name);
}

/* The kernel answers stat() from its cache, but asks the process for this. */
static bool is_dead(const char *path)
{
	struct statfs status;

	return statfs(path, &status) != 0 && (errno == ENOTCONN || errno == ECONNABORTED);
}

static bool unmount_as_user(const char *path, bool detach, const struct environment *environment, struct error *err)
{
	const char *arguments[] = { "fusermount3", detach ? "-uz" : "-u", "--", path, NULL };
	const struct child_options options = { "fusermount3", HELPER_TIMEOUT, .environment = environment };
	AUTO(child) *helper = child_start(arguments, &options, err);
	SCOPED(buffer) output = { 0 };

	return helper && child_collect(helper, &output, err);
}

static bool unmount(const char *path, const struct mount_row *row, bool detach, const struct environment *environment,
		    struct error *err)
{
	if (umount2(path, UMOUNT_NOFOLLOW | (detach ? MNT_DETACH : 0)) == 0)
		return true;
	if (errno == EPERM && row->fuse) {
		if (unmount_as_user(path, detach, environment, err))
			return true;
		error_wrap(err, "unmount %s", path);
		if (strstr(err->message, strerror(EBUSY)))
			err->errnum = EBUSY;
	} else {
		error_errno(err, "unmount %s", path);
	}
	if (err->errnum == EBUSY)
		return error_hint(err,
				  "leave the directory and end the programs that read it, which `fuser -vm` lists");
	return err->errnum == EPERM && error_hint(err, "root mounted it, so only root can unmount it");
}

static bool clear_leftovers(struct mount_point *point, const struct mount_options *options, struct error *err)
{
	struct mount_row row;

	while (mount_table_find(MOUNT_TABLE, point->path, &row, err)) {
		if (!row.ours)
			return true;
		if (row.fuse ? !is_dead(point->path) : !options->takes_over) {
			error_set(err, "an image is already mounted at %s", point->path);
			return error_hint(err, "`databake umount %s` removes it", point->path);
		}
		report_notice(options->report, "replacing the mount that an earlier run left at %s", point->path);
		if (!unmount(point->path, &row, true, options->environment, err))
			return false;
		point->made |= row.own_dir;
	}
	return false;
}

static bool inspect_dir(const char *path, struct report *report, struct error *err)
{
	DIR *dir = opendir(path);
	size_t names = 0;

	if (!dir)
		return error_errno(err, "mount at %s", path);
	while (names <= 2 && readdir(dir))
		names++;
	closedir(dir);
	if (geteuid() && access(path, W_OK) != 0)
		return error_errno(err, "mount at %s", path) ||
		       error_hint(err, "choose a directory that you may write to");
	if (names > 2)
		report_warning(report, "%s is not empty: what it holds is hidden until it is unmounted", path);
	return true;
}

bool mount_point_prepare(struct mount_point *point, const struct mount_options *options, struct error *err)
{
	point->path = resolve(options->dir, err);
	if (!point->path || !clear_leftovers(point, options, err))
		return false;
	if (!point->path[1])
		return error_of_kind(err, ERROR_USAGE, "a mount at / would hide the whole system");
	if (mkdir(point->path, 0777) == 0)
		point->made = true;
	else if (errno != EEXIST)
		return error_errno(err, "make the directory %s", point->path);
	return inspect_dir(point->path, options->report, err);
}

const char *mount_point_source(const struct mount_point *point)
{
	return point->made ? SOURCE_NAME_OWN_DIR : SOURCE_NAME;
}

bool mount_point_leaves_visible(const struct mount_point *point, const char *dir, const char *what, struct error *err)
{
	AUTO_FREE char *path = realpath(dir, NULL);

	if (!path || (strcmp(path, point->path) != 0 && !path_is_beneath(path, point->path)))
		return true;
	error_of_kind(err, ERROR_USAGE, "a mount at %s would hide its own %s, %s", point->path, what, path);
	return error_hint(err, "mount it at another directory");
}

bool mount_point_claim(struct mount_point *point, struct error *err)
{
	struct mount_row row;

	if (!mount_table_find(MOUNT_TABLE, point->path, &row, err))
		return false;
	point->device = row.device;
	return row.ours || error_set(err, "the new mount at %s is gone already", point->path);
}

bool mount_point_is_mounted(const struct mount_point *point)
{
	struct mount_row row;
	struct error ignored;

	return mount_table_find(MOUNT_TABLE, point->path, &row, &ignored) && row.ours && row.device == point->device;
}

bool mount_point_detach(const struct mount_point *point, struct error *err)
{
	return !mount_point_is_mounted(point) || unmount(point->path, &(struct mount_row){ 0 }, true, NULL, err);
}

void mount_point_release(struct mount_point *point)
{
	if (point->made)
		rmdir(point->path);
	free(point->path);
}

static char *find_ours(const char *dir, struct mount_row *row, struct error *err)
{
	AUTO_FREE char *path = resolve(dir, err);

	if (!path || !mount_table_find(MOUNT_TABLE, path, row, err))
		return NULL;
	if (row->ours)
		return TAKE(path);
	error_set(err, row->present ? "the mount at %s is not databake's" : "nothing is mounted at %s", path);
	return NULL;
}

bool mount_check(const char *dir, struct error *err)
{
	struct mount_row row;
	AUTO_FREE char *path = find_ours(dir, &row, err);

	if (!path)
		return false;
	if (is_dead(path)) {
		error_set(err, "the process behind the mount at %s has ended", path);
		return error_hint(err, "`databake mount` replaces the mount, and `databake umount` removes it");
	}
	return access(path, R_OK | X_OK) == 0 || error_errno(err, "read %s", path);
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
	AUTO_FD int dir = row->fuse && row->owner == getuid() ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
	struct server_identity server;

	if (dir < 0 || ioctl(dir, IOCTL_WILL_UNMOUNT, &server) != 0 ||
	    server.pid_namespace != server_identity_of_self().pid_namespace || !shares_mount_table(server.pid))
		return -1;
	return (int)syscall(SYS_pidfd_open, (pid_t)server.pid, 0);
}

bool mount_remove(const char *dir, const struct environment *environment, struct report *report, struct error *err)
{
	struct mount_row row;
	AUTO_FREE char *path = find_ours(dir, &row, err);

	if (!path)
		return false;
	AUTO_FD int server = announce_unmount(path, &row);

	/* The process has a directory of its own mount open now and then, for a moment after the last read. */
	for (int tries = row.fuse ? BUSY_TRIES : 1; !unmount(path, &row, row.fuse && is_dead(path), environment, err);)
		if (err->errnum != EBUSY || !--tries || !cancel_sleep(BUSY_SECONDS, err))
			return false;
	if (row.own_dir)
		rmdir(path);
	if (server >= 0 && poll(&(struct pollfd){ .fd = server, .events = POLLIN }, 1, EXIT_MILLISECONDS) != 1)
		report_warning(report, "%s is unmounted, but its process has not ended yet", path);
	return true;
}
