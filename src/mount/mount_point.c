#include "mount_point.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "databake/base/cancel.h"
#include "databake/io/child.h"
#include "databake/io/file.h"
#include "databake/tree/path.h"

#define HELPER_TIMEOUT 60
#define LOCK_TRIES 100
#define LOCK_MICROSECONDS 5000

char *mount_point_resolve(const char *dir, struct error *err)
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

static bool has_hung_up(int result)
{
	return result != 0 && (errno == ENOTCONN || errno == ECONNABORTED);
}

/* The kernel answers stat() from its cache, but asks the process for statfs(), and through an overlay for a new name.
 */
bool mount_row_is_dead(const struct mount_row *row, const char *path)
{
	AUTO_FREE char *unseen = string_format("%s/" DRAFT_PREFIX "%f", path, clock_seconds());
	struct statfs status;

	return has_hung_up(statfs(path, &status)) || (row->writable && has_hung_up(access(unseen, F_OK)));
}

static bool unmount_as_user(const char *path, bool detach, const struct environment *environment, struct error *err)
{
	const char *arguments[] = { "fusermount3", detach ? "-uz" : "-u", "--", path, NULL };
	const struct child_options options = { "fusermount3", HELPER_TIMEOUT, .environment = environment };
	AUTO(child) *helper = child_start(arguments, &options, err);
	SCOPED(buffer) output = { 0 };

	return helper && child_collect(helper, &output, err);
}

bool mount_row_unmount(const struct mount_row *row, const char *path, bool detach,
		       const struct environment *environment, struct error *err)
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
		if (row.fuse || row.writable ? !mount_row_is_dead(&row, point->path) : !options->takes_over) {
			error_set(err, "an image is already mounted at %s", point->path);
			return error_hint(err, "`databake umount %s` removes it", point->path);
		}
		report_notice(options->report, "replacing the mount that an earlier run left at %s", point->path);
		if (!mount_row_unmount(&row, point->path, true, options->environment, err))
			return false;
		point->made |= row.own_dir;
	}
	return false;
}

/* Whoever made the directory may remove it just before the lock is ours. */
static bool hold_dir(struct mount_point *point, struct error *err)
{
	struct stat status;

	do {
		if (point->held)
			closedir(TAKE(point->held));
		if (mkdir(point->path, 0777) == 0)
			point->made = true;
		else if (errno != EEXIST)
			return error_errno(err, "make the directory %s", point->path);
		point->held = opendir(point->path);
		if (!point->held)
			return error_errno(err, "mount at %s", point->path);
		for (int i = 0; i < LOCK_TRIES && flock(dirfd(point->held), LOCK_SH | LOCK_NB) && errno == EWOULDBLOCK;
		     i++)
			usleep(LOCK_MICROSECONDS);
	} while (stat(point->path, &status) != 0 && errno == ENOENT);
	return true;
}

static bool inspect_dir(const struct mount_point *point, struct report *report, struct error *err)
{
	const char *path = point->path;
	size_t names = 0;

	while (names <= 2 && readdir(point->held))
		names++;
	if (geteuid() && access(path, W_OK) != 0)
		return error_errno(err, "mount at %s", path) ||
		       error_hint(err, "choose a directory that you may write to");
	if (names > 2)
		report_warning(report, "%s is not empty: what it holds is hidden until it is unmounted", path);
	return true;
}

bool mount_point_prepare(struct mount_point *point, const struct mount_options *options, struct error *err)
{
	point->path = mount_point_resolve(options->dir, err);
	if (!point->path || !clear_leftovers(point, options, err))
		return false;
	if (!point->path[1])
		return error_of_kind(err, ERROR_USAGE, "a mount at / would hide the whole system");
	point->digest = options->digest;
	return hold_dir(point, err) && inspect_dir(point, options->report, err);
}

const char *mount_point_source(const struct mount_point *point)
{
	return point->made ? SOURCE_NAME SOURCE_OWN_DIR : SOURCE_NAME;
}

char *mount_point_full_source(const struct mount_point *point, bool writable)
{
	return string_format("%s%s%s%s", mount_point_source(point), writable ? SOURCE_WRITABLE : "",
			     point->digest ? "@" : "", point->digest ? point->digest : "");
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
	return !mount_point_is_mounted(point) ||
	       mount_row_unmount(&(struct mount_row){ 0 }, point->path, true, NULL, err);
}

void mount_point_release(struct mount_point *point)
{
	bool shared = point->held && flock(dirfd(point->held), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;

	if (point->made && !shared)
		rmdir(point->path);
	if (point->held)
		closedir(point->held);
	free(point->path);
}
