/* The kernel's overlayfs on a layer, and the layer's removal. */
#include "writable.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "databake/io/file.h"
#include "mount_point.h"

bool writable_make_dirs(const struct writable_options *options, struct error *err)
{
	AUTO_FREE char *upper = string_format("%s/" LAYER_UPPER, options->layer);
	AUTO_FREE char *work = string_format("%s/" LAYER_WORK, options->layer);

	if (!file_make_dirs(options->layer, 0700, err) || !file_make_dirs(work, 0700, err))
		return false;
	/* The overlay's top directory gets this mode, whatever the umask. */
	if (mkdir(upper, 0700) == 0 ? chmod(upper, options->for_everyone ? 0777 : 0755) == 0 : errno == EEXIST)
		return true;
	return error_errno(err, "make the directory %s", upper);
}

static void add_path(struct buffer *out, const char *key, const char *dir, const char *name)
{
	buffer_format(out, ",%s=", key);
	for (; *dir; dir++) {
		if (strchr(",:\\", *dir))
			buffer_add_char(out, '\\');
		buffer_add_char(out, *dir);
	}
	buffer_format(out, "/%s", name);
}

static bool mount_overlay(const struct writable_options *options, bool unsynced)
{
	SCOPED(buffer) text = { 0 };

	/* With either feature, a layer would be tied to one mount of the image. Only root may use trusted xattrs. */
	buffer_format(&text, "index=off,metacopy=off%s%s", geteuid() ? ",userxattr" : "", unsynced ? ",volatile" : "");
	add_path(&text, "lowerdir", options->lower, "");
	add_path(&text, "upperdir", options->layer, LAYER_UPPER);
	add_path(&text, "workdir", options->layer, LAYER_WORK);
	/* The kernel would cut off what does not fit in a page. */
	errno = ENAMETOOLONG;
	return text.size < (size_t)sysconf(_SC_PAGESIZE) &&
	       mount(options->source ? options->source : SOURCE_NAME SOURCE_WRITABLE, options->dir, "overlay",
		     MS_NOSUID | MS_NODEV, text.data) == 0;
}

bool writable_mount_kernel(const struct writable_options *options, struct error *err)
{
	if (!writable_make_dirs(options, err))
		return false;
	/* `volatile` came in Linux 5.10. */
	if ((options->throwaway && mount_overlay(options, true)) || mount_overlay(options, false))
		return true;
	error_errno(err, "mount overlayfs with its layer in %s", options->layer);
	return err->errnum == EINVAL &&
	       error_hint(err, "the layer cannot lie on NFS or on another overlay; `dmesg` has more");
}

/* A directory that is still to be emptied. Whoever wrote the tree chose its depth, so only one is open at a time. */
struct pending_dir {
	char *name;
	bool entered;
	ino_t parent;
};
struct pending_dirs {
	struct pending_dir *items;
	size_t count, capacity;
};

static void pending_dirs_release(struct pending_dirs *dirs)
{
	for (size_t i = 0; i < dirs->count; i++)
		free(dirs->items[i].name);
	free(dirs->items);
}

/* Removes all but the directories that hold something. A mount point is neither removed nor entered. */
static bool remove_entries(DIR *dir, struct pending_dirs *pending)
{
	struct stat status;

	if (fstat(dirfd(dir), &status) != 0)
		return false;
	for (const struct dirent *entry; (entry = readdir(dir));) {
		const char *name = entry->d_name;

		if (!strcmp(name, ".") || !strcmp(name, "..") || unlinkat(dirfd(dir), name, 0) == 0 ||
		    (errno == EISDIR && unlinkat(dirfd(dir), name, AT_REMOVEDIR) == 0) || errno == ENOENT)
			continue;
		if (errno != ENOTEMPTY && errno != EEXIST)
			return false;
		LIST_PUSH(pending, ((struct pending_dir){ string_copy(name), false, status.st_ino }));
	}
	return true;
}

static bool change_dir(DIR **dir, const char *name)
{
	int fd = openat(*dir ? dirfd(*dir) : AT_FDCWD, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	if (fd < 0)
		return false;
	if (*dir)
		closedir(*dir);
	*dir = memory_checked(fdopendir(fd));
	return true;
}

static bool take_step(DIR **dir, struct pending_dirs *pending)
{
	struct pending_dir *last = &pending->items[pending->count - 1];
	struct stat status;

	if (!last->entered) {
		last->entered = true;
		if (geteuid())
			fchmodat(dirfd(*dir), last->name, 0700, 0);
		return change_dir(dir, last->name) && remove_entries(*dir, pending);
	}
	AUTO_FREE char *name = last->name;

	pending->count--;
	if (!change_dir(dir, "..") || fstat(dirfd(*dir), &status) != 0)
		return false;
	/* If a directory has been moved meanwhile, the way up may lead out of the layer. */
	errno = EBUSY;
	return status.st_ino == last->parent && unlinkat(dirfd(*dir), name, AT_REMOVEDIR) == 0;
}

bool writable_discard(const char *layer, struct error *err)
{
	SCOPED(pending_dirs) pending = { 0 };
	DIR *dir = NULL;

	if (!change_dir(&dir, layer))
		return errno == ENOENT || error_errno(err, "remove %s", layer);
	bool done = remove_entries(dir, &pending);

	while (done && pending.count)
		done = take_step(&dir, &pending);
	done = (done && rmdir(layer) == 0) || error_errno(err, "remove %s", layer);
	closedir(dir);
	return done;
}
