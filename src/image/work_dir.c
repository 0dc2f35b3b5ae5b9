#include "work_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "databake/base/cancel.h"
#include "databake/io/file.h"

#define LOCK_NAME "lock"
#define TRASH_NAME "trash"
#define DIR_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
#define WAIT_SECONDS 0.1

static bool step_to(int *dir, const char *name)
{
	int next = openat(*dir, name, DIR_FLAGS);

	if (next < 0)
		return false;
	close(*dir);
	*dir = next;
	return true;
}

/* One descriptor goes down and comes back, as a tree may have 2,000 levels. False if it could not come back. */
static bool remove_beneath(int *dir)
{
	SCOPED(strings) names = { 0 };

	dir_list(*dir, ".", &names);
	for (size_t i = 0; i < names.count; i++) {
		if (unlinkat(*dir, names.items[i], 0) == 0 || !step_to(dir, names.items[i]))
			continue;
		if (!remove_beneath(dir) || !step_to(dir, ".."))
			return false;
		unlinkat(*dir, names.items[i], AT_REMOVEDIR);
	}
	return true;
}

static void empty_trash(const struct work_dir *work)
{
	AUTO_FD int trash = openat(work->fd, TRASH_NAME, DIR_FLAGS);

	if (trash >= 0 && remove_beneath(&trash))
		unlinkat(work->fd, TRASH_NAME, AT_REMOVEDIR);
}

/*
 * The directory is renamed before it is emptied. So a kill leaves no part of it under its old name, and where locks do
 * not reach other machines, a run that is still using it fails and cannot publish what is left.
 */
void work_dir_discard(const struct work_dir *work, const char *name)
{
	AUTO_FD int dir = openat(work->fd, name, DIR_FLAGS);

	if (dir >= 0 && renameat(work->fd, name, work->fd, TRASH_NAME) == 0)
		empty_trash(work);
}

/* In a directory such as /tmp anyone can take the name, and could then change the files. */
static bool is_planted(int fd)
{
	struct stat own, above;

	return fstat(fd, &own) == 0 && own.st_uid != geteuid() && fstatat(fd, "..", &above, 0) == 0 &&
	       above.st_mode & S_ISVTX && own.st_uid != above.st_uid;
}

/* Leaves `work` without a path if another process has the directory, or has just removed it. */
static bool try_claim(struct work_dir *work, const char *path, struct error *err)
{
	bool made = mkdir(path, 0700) == 0;
	struct stat held, named;

	if (!made && errno != EEXIST)
		return error_errno(err, "make %s", path);
	AUTO_FD int fd = open(path, DIR_FLAGS);

	if (fd >= 0 && !made && is_planted(fd))
		return error_set(err, "%s belongs to another user", path) || error_hint(err, "name another directory");
	AUTO_FD int lock = fd < 0 ? -1 : openat(fd, LOCK_NAME, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);

	if (lock < 0)
		return errno == ENOENT || errno == ESTALE || error_errno(err, "write in %s", path);
	if ((flock(lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) || fstat(lock, &held) != 0 ||
	    fstatat(fd, LOCK_NAME, &named, 0) != 0 || held.st_ino != named.st_ino)
		return true;
	*work = (struct work_dir){ string_copy(path), fd, lock };
	fd = lock = -1;
	return true;
}

bool work_dir_claim(struct work_dir *work, const char *path, struct report *report, struct error *err)
{
	SCOPED(strings) names = { 0 };

	for (unsigned tries = 0; !work->path; tries++) {
		if (tries == 1)
			report_notice(report, "waiting for another extraction, which holds %s", path);
		if ((tries && !cancel_sleep(WAIT_SECONDS, err)) || !try_claim(work, path, err))
			return false;
	}
	empty_trash(work);
	dir_list(work->fd, ".", &names);
	for (size_t i = 0; i < names.count; i++)
		if (strcmp(names.items[i], WORK_KEPT) != 0)
			work_dir_discard(work, names.items[i]);
	return true;
}

void work_dir_release(struct work_dir *work)
{
	if (!work->path)
		return;
	unlinkat(work->fd, LOCK_NAME, 0);
	close(work->lock);
	close(work->fd);
	rmdir(work->path);
	free(TAKE(work->path));
}
