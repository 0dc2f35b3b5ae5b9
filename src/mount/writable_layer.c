/* The directory that holds a writable mount's changes: a temporary one, or one that the user keeps. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "databake/base/text.h"
#include "databake/io/file.h"
#include "databake/mount/writable_mount.h"
#include "mount_point.h"
#include "writable.h"

#define TEMPORARY_PREFIX "databake-writable-"
#define IMAGE_FILE "image"
#define FUSE_FILE "fuse-overlayfs"
#define TABLE_LIMIT (256 * MiB)

void writable_sweep(const char *scratch)
{
	DIR *dir = opendir(scratch);
	SCOPED(buffer) table = { 0 };
	struct error ignored;
	struct stat status;

	if (!dir)
		return;
	/* A directory's lock does not reach the other machines of a share. */
	for (const struct dirent *entry; !file_is_on_share(dirfd(dir)) && (entry = readdir(dir));) {
		if (!text_after(entry->d_name, TEMPORARY_PREFIX))
			continue;
		AUTO_FREE char *path = string_format("%s/%s", scratch, entry->d_name);
		AUTO_FD int layer = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

		/* The kernel's overlay outlives a process that is killed. */
		if (layer >= 0 && fstat(layer, &status) == 0 && status.st_uid == geteuid() &&
		    flock(layer, LOCK_EX | LOCK_NB) == 0 &&
		    (table.size || file_read(MOUNT_TABLE, &table, TABLE_LIMIT, &ignored)) &&
		    !strstr(buffer_text(&table), entry->d_name))
			writable_discard(path, &ignored);
	}
	closedir(dir);
}

bool writable_layer_make(struct writable_layer *layer, const char *scratch, struct error *err)
{
	AUTO_FREE char *parent = file_absolute(scratch);

	writable_sweep(parent);
	/* Another process's sweep may take the directory before the lock is ours. */
	for (;;) {
		AUTO_FREE char *path = string_format("%s/" TEMPORARY_PREFIX "XXXXXX", parent);

		if (!mkdtemp(path))
			return error_errno(err, "make a directory in %s", parent) ||
			       error_hint(err, "set TMPDIR to a directory that you may write to");
		int lock = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

		if (lock < 0 && errno != ENOENT)
			return error_errno(err, "open %s", path);
		if (lock >= 0 && (flock(lock, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) &&
		    access(path, F_OK) == 0) {
			*layer = (struct writable_layer){ TAKE(path), lock, true };
			return true;
		}
		file_release(&lock);
	}
}

static bool is_empty(const char *path)
{
	DIR *dir = opendir(path);
	size_t names = 0;

	for (const struct dirent *entry; dir && !names && (entry = readdir(dir));)
		names += strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0 &&
			 strcmp(entry->d_name, "lost+found") != 0;
	if (dir)
		closedir(dir);
	return !names;
}

static bool refuse_foreign(const char *dir, struct error *err)
{
	error_of_kind(err, ERROR_USAGE, "%s is not empty, and is no layer of an earlier mount", dir);
	return error_hint(err, "give --writable a new directory");
}

/* Changes to one version of a dataset, such as a database's log, would corrupt another. */
static bool check_image(const struct writable_layer *layer, const struct digest *image, struct error *err)
{
	AUTO_FREE char *line = string_format("%s\n", digest_format(image).text);
	char held[2 * sizeof(digest_format(image).text)] = "";
	ssize_t size = pread(layer->lock, held, sizeof(held) - 1, 0);
	struct digest parsed;

	if (size == 0)
		return file_write_at(layer->lock, line, strlen(line), 0, err) || error_wrap(err, "%s", layer->path);
	if (!strcmp(held, line))
		return true;
	if (!digest_parse(&parsed, text_trim(held)))
		return refuse_foreign(layer->path, err);
	error_set(err, "%s holds the changes to another image, %s", layer->path, digest_format(&parsed).text);
	return error_hint(err, "mount that digest, or give --writable a new directory");
}

bool writable_layer_open(struct writable_layer *layer, const char *dir, const struct digest *image, struct error *err)
{
	if (!file_make_dirs(dir, 0777, err))
		return false;
	AUTO_FREE char *path = realpath(dir, NULL);
	AUTO_FREE char *record = string_format("%s/" IMAGE_FILE, dir);
	int lock = path ? open(record, O_RDWR | O_CLOEXEC | O_NOFOLLOW | (is_empty(dir) ? O_CREAT : 0), 0666) : -1;

	if (lock < 0)
		return errno == ENOENT || errno == EISDIR ? refuse_foreign(dir, err)
							  : error_errno(err, "open %s", record);
	*layer = (struct writable_layer){ TAKE(path), lock, false };
	if (flock(lock, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
		return check_image(layer, image, err);
	error_set(err, "another mount is writing to %s", layer->path);
	return error_hint(err, "unmount that, or give each mount a directory of its own");
}

bool writable_layer_needs_fuse(const struct writable_layer *layer)
{
	AUTO_FREE char *mark = string_format("%s/" FUSE_FILE, layer->path);

	return access(mark, F_OK) == 0;
}

bool writable_layer_note_fuse(const struct writable_layer *layer, struct error *err)
{
	AUTO_FREE char *mark = string_format("%s/" FUSE_FILE, layer->path);

	return file_replace(mark, "", 0, 0666, err);
}

void writable_layer_release(struct writable_layer *layer)
{
	if (!layer->path)
		return;
	if (layer->temporary)
		writable_discard(layer->path, &(struct error){ 0 });
	close(layer->lock);
	free(TAKE(layer->path));
}
