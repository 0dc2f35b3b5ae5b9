#include "destination.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "databake/io/file.h"
#include "databake/tree/path.h"

#define DIR_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)
#define LOST_AND_FOUND "lost+found"
#define WORK_INSIDE WORK_PREFIX "in-place"

bool destination_ignores(const char *name)
{
	return strcmp(name, LOST_AND_FOUND) == 0 || strcmp(name, WORK_INSIDE) == 0;
}

bool destination_check_tree(const struct node_list *tree, struct error *err)
{
	return !node_list_find(tree, WORK_INSIDE) ||
	       error_set(err, "the image holds " WORK_INSIDE ", which an unfinished extraction left in its source") ||
	       error_hint(err, "finish that extraction and build the image again, or mount it");
}

static bool exists(int at, const char *path)
{
	struct stat status;

	return fstatat(at, path, &status, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool open_if_there(struct destination *self, struct error *err)
{
	self->dir = open(self->path, DIR_FLAGS);
	if (self->dir >= 0)
		return true;
	if (errno != ENOENT)
		return error_errno(err, "use %s as a directory", self->path);
	if (!exists(AT_FDCWD, self->path))
		return true;
	/* Another run may have published it just now. */
	self->dir = open(self->path, DIR_FLAGS);
	return self->dir >= 0 || error_set(err, "%s is a symlink to nothing", self->path);
}

static bool look_inside(const struct destination *self, bool *filled, struct error *err)
{
	SCOPED(strings) names = { 0 };

	if (!dir_list(self->dir, ".", &names))
		return error_errno(err, "list %s", self->path);
	*filled = false;
	for (size_t i = 0; i < names.count; i++)
		*filled |= !destination_ignores(names.items[i]);
	return true;
}

/*
 * Keeps the work directory only if the destination is still absent. One that lies beside an existing destination was
 * left by a run that was killed just after publishing, and is removed.
 */
static bool claim_beside(struct destination *self, struct report *report, struct error *err)
{
	const char *name = path_name(self->path);
	struct digest hash = digest_of(name, strlen(name));
	AUTO_FREE char *parent = string_copy_n(self->path, (size_t)(name - self->path));
	AUTO_FREE char *work =
		string_format("%s" WORK_PREFIX "%.16s", parent, digest_format(&hash).text + DIGEST_HEX_OFFSET);

	if (self->dir >= 0 && !exists(AT_FDCWD, work))
		return true;
	if ((*parent && !file_make_dirs(parent, 0777, err)) || !work_dir_claim(&self->work, work, report, err) ||
	    (self->dir < 0 && !open_if_there(self, err)))
		return false;
	if (self->dir >= 0)
		work_dir_release(&self->work);
	return true;
}

/* A directory that holds files and no work of ours is only read. */
static bool claim_inside(struct destination *self, struct report *report, struct error *err)
{
	AUTO_FREE char *work = path_join(self->path, WORK_INSIDE);

	if (!look_inside(self, &self->filled, err))
		return false;
	if (self->filled && !exists(self->dir, WORK_INSIDE))
		return true;
	if (!work_dir_claim(&self->work, work, report, err) || !look_inside(self, &self->filled, err))
		return false;
	if (self->filled)
		self->whole = openat(self->work.fd, WORK_KEPT, DIR_FLAGS | O_NOFOLLOW);
	else
		work_dir_discard(&self->work, WORK_KEPT);
	return true;
}

static int make_subdir(const char *run, const char *name, struct error *err)
{
	AUTO_FREE char *path = path_join(run, name);
	int fd = mkdir(path, 0777) == 0 ? open(path, DIR_FLAGS) : -1;

	if (fd < 0)
		error_errno(err, "make %s", path);
	return fd;
}

static bool start_run(struct destination *self, struct error *err)
{
	AUTO_FREE char *run = path_join(self->work.path, "XXXXXX");

	if (!mkdtemp(run))
		return error_errno(err, "write in %s", self->work.path);
	self->run = TAKE(run);
	self->tree = make_subdir(self->run, "tree", err);
	if (self->tree >= 0)
		self->staging = make_subdir(self->run, "staging", err);
	return self->staging >= 0;
}

bool destination_open(struct destination *destination, const char *path, struct report *report, struct error *err)
{
	size_t length = strlen(path);

	while (length > 1 && path[length - 1] == '/')
		length--;
	*destination = (struct destination){
		.path = string_copy_n(path, length), .dir = -1, .tree = -1, .staging = -1, .whole = -1
	};
	return open_if_there(destination, err) && claim_beside(destination, report, err) &&
	       (destination->dir < 0 || claim_inside(destination, report, err)) &&
	       (destination->filled || start_run(destination, err));
}

int destination_root_of(const struct destination *destination, const char *path)
{
	if (!destination->filled)
		return destination->tree;
	return destination->whole >= 0 && exists(destination->whole, path) ? destination->whole : destination->dir;
}

/* Moves all or nothing. An image's lost+found goes last, since it does not show that the directory is filled. */
static bool move_names(const struct destination *self, int from, struct error *err)
{
	SCOPED(strings) names = { 0 };

	if (!dir_list(from, ".", &names))
		return error_errno(err, "list %s", self->work.path);
	for (size_t i = 0; i < names.count; i++) {
		char *name = names.items[i];

		if (destination_ignores(name)) {
			names.items[i] = names.items[names.count - 1];
			names.items[names.count - 1] = name;
		}
		if (renameat(from, names.items[i], self->dir, names.items[i]) == 0)
			continue;
		error_errno(err, "move %s into %s", names.items[i], self->path);
		while (i-- > 0)
			renameat(self->dir, names.items[i], from, names.items[i]);
		return false;
	}
	return true;
}

static bool publish_tree(const struct destination *self, struct error *err)
{
	AUTO_FREE char *tree = path_join(self->run, "tree");
	bool filled = false;

	if (self->dir < 0)
		return rename(tree, self->path) == 0 || error_errno(err, "move the files to %s", self->path);
	if (!look_inside(self, &filled, err))
		return false;
	if (filled)
		return error_set(err, "%s is not empty: something else wrote to it during the extraction",
				 self->path) ||
		       error_hint(err, "name a directory that nothing else uses");
	if (renameat(AT_FDCWD, tree, self->work.fd, WORK_KEPT) != 0)
		return error_errno(err, "move the files to %s", self->path);
	bool moved = move_names(self, self->tree, err);

	work_dir_discard(&self->work, WORK_KEPT);
	return moved;
}

static void end_work(struct destination *self)
{
	if (self->run)
		work_dir_discard(&self->work, path_name(self->run));
	free(TAKE(self->run));
	work_dir_release(&self->work);
}

bool destination_publish(struct destination *destination, struct error *err)
{
	if (!destination->filled && !publish_tree(destination, err))
		return false;
	if (destination->whole >= 0) {
		if (!move_names(destination, destination->whole, err))
			return false;
		work_dir_discard(&destination->work, WORK_KEPT);
	}
	end_work(destination);
	return true;
}

void destination_close(struct destination *destination)
{
	end_work(destination);
	file_release(&destination->dir);
	file_release(&destination->tree);
	file_release(&destination->staging);
	file_release(&destination->whole);
	free(destination->path);
}
