#include "local.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "../kinds.h"
#include "databake/net/url.h"
#include "databake/tree/annex.h"
#include "databake/tree/path.h"

/* Each source that keeps directories open takes a thread key, and a descriptor for every job. */
#define CACHING_SOURCES_MAX 16

#ifndef O_NOATIME
#define O_NOATIME 0
#endif

struct local_reader {
	struct reader reader;
	int fd;
	uint64_t stamp, offset, end;
};

static ssize_t local_read(struct reader *self, void *data, size_t size, struct error *err)
{
	struct local_reader *file = (struct local_reader *)self;
	struct stat status;
	ssize_t got;

	size = MIN(size, file->end - file->offset);
	if (!size)
		return 0;
	do
		got = pread(file->fd, data, size, (off_t)file->offset);
	while (got < 0 && errno == EINTR);
	/* A write moves the times before it changes a byte, so bytes that were read before an equal stamp are good. */
	if (got < 0 || fstat(file->fd, &status) < 0) {
		error_errno(err, "read");
		return -1;
	}
	if (!got || local_stamp(&status) != file->stamp) {
		source_changed(err);
		return -1;
	}
	file->offset += (uint64_t)got;
	return got;
}

static void local_reader_close(struct reader *self)
{
	close(((struct local_reader *)self)->fd);
	free(self);
}

/* The directory of the file that a thread opened last. Its next file is nearly always there too, and one name away. */
struct open_dir {
	int fd;
	size_t length;
	char path[];
};

static void close_dir(void *dir)
{
	if (dir)
		close(((struct open_dir *)dir)->fd);
	free(dir);
}

static int dir_of(struct local_source *local, const char *path, size_t length)
{
	struct open_dir *dir = pthread_getspecific(local->last_dir);

	if (dir && dir->length == length && memcmp(dir->path, path, length) == 0)
		return dir->fd;
	close_dir(dir);
	dir = memory_zeroed(1, sizeof(*dir) + length + 1);
	dir->length = length;
	memcpy(dir->path, path, length);
	dir->fd = openat(local->root, length ? dir->path : ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (dir->fd < 0)
		free(TAKE(dir));
	pthread_setspecific(local->last_dir, dir);
	return dir ? dir->fd : -1;
}

int local_dir_of(struct local_source *local, const char *origin, const char **name)
{
	*name = local->source.lone ? local->path : local->caches_dirs ? path_name(origin) : origin;
	if (local->caches_dirs)
		return dir_of(local, origin, (size_t)(*name - origin));
	return local->source.lone ? AT_FDCWD : local->root;
}

int local_open_file(struct local_source *local, const char *origin)
{
	/* O_NONBLOCK: a pipe put in the file's place must not hang the build. */
	const int flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY;
	const char *name;
	int dir = local_dir_of(local, origin, &name), fd;

	if (dir == -1)
		return -1;
	/* Updating the atime would dirty an inode for each file, but only the file's owner may use O_NOATIME. */
	if (!local->updates_atime) {
		fd = openat(dir, name, flags | O_NOATIME);
		if (fd >= 0 || errno != EPERM)
			return fd;
		local->updates_atime = true;
	}
	return openat(dir, name, flags);
}

static struct reader *local_open(struct source *self, const struct entry *entry, uint64_t offset, uint64_t length,
				 struct error *err)
{
	struct local_source *local = (struct local_source *)self;
	int fd = local_open_file(local, entry->origin);
	struct local_reader *file;

	if (fd < 0) {
		if (errno == ENOENT || errno == ENOTDIR)
			source_changed(err);
		else
			error_errno(err, "open");
		return NULL;
	}
	local_check_writers(local, entry, fd);
	offset = MIN(offset, entry->size);
	file = memory_resize(NULL, 1, sizeof(*file));
	*file = (struct local_reader){ { local_read, local_reader_close },
				       fd,
				       entry->locator,
				       offset,
				       offset + MIN(length, entry->size - offset) };
	return &file->reader;
}

static bool local_would_wait(const struct entry *entry)
{
	struct local_source *local = (struct local_source *)entry->source;
	AUTO_FD int fd = local->on_share ? -1 : local_open_file(local, entry->origin);

	return local->on_share || (fd >= 0 && file_is_uncached(fd));
}

static bool local_list(struct source *self, struct listing *into, struct error *err)
{
	struct local_source *local = (struct local_source *)self;
	struct entry entry = { .origin = path_name(local->path) };
	struct stat status;

	local->listed_at = time(NULL);
	local->ignore = (struct ignore_filter){ into, local->context->report, &local->options->include };
	if (!self->lone)
		return local_walk(local, err);
	if (stat(local->path, &status) < 0)
		return error_errno(err, "%s", self->uri);
	local_describe_file(local, &status, &entry);
	return listing_add(into, &entry, err);
}

static void local_close(struct source *self)
{
	struct local_source *local = (struct local_source *)self;

	if (local->caches_dirs) {
		close_dir(pthread_getspecific(local->last_dir));
		pthread_key_delete(local->last_dir);
	}
	file_release(&local->root);
	ignore_filter_release(&local->ignore);
	pthread_mutex_destroy(&local->lock);
	hash_table_release(&local->invalid_stamps);
	free(local->path);
	free(local);
}

/* Such a directory holds only links into the cache's blobs, which lie outside it. */
static bool is_hub_snapshot(const char *path)
{
	AUTO_FREE char *real = realpath(path, NULL);

	return real &&
	       (fnmatch("*/datasets--*/snapshots/*", real, 0) == 0 || fnmatch("*/models--*/snapshots/*", real, 0) == 0);
}

static struct source *refuse(const char *from, const char *path, struct error *err)
{
	int cause = errno;
	/* A mistyped URL ends up here. */
	AUTO_FREE char *shown = url_redact(from);
	char target[PATH_LENGTH_LIMIT + 1] = "";

	errno = cause;
	error_errno(err, "source %s", shown);
	if (err->kind == ERROR_MISSING && readlink(path, target, sizeof(target) - 1) > 0 && annex_is_link(target))
		error_hint(err, "it is a git-annex link: fetch its content with `git annex get` or `datalad get`");
	else if (err->kind == ERROR_MISSING)
		error_hint(err, "check the path; a remote source needs its scheme, as in https:// or s3://");
	else if (err->errnum == EACCES)
		error_hint(err, "run as a user who may read it");
	return NULL;
}

struct source *local_source_open(const struct source_options *options, const struct source_context *context,
				 struct error *err)
{
	static const struct source_ops ops = { local_list, local_open, local_close };
	AUTO_FREE char *path = source_local_path(options, options->from);
	struct local_source *local;
	struct stat status;
	int fd;

	if (stat(path, &status) < 0)
		return refuse(options->from, path, err);
	if (!S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode) && !S_ISFIFO(status.st_mode)) {
		error_set(err, "source %s is a device or a socket, not a directory or a file", options->from);
		return NULL;
	}
	fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (fd < 0)
		return refuse(options->from, path, err);
	if (S_ISFIFO(status.st_mode))
		return pipe_source_of(fd, options->from);
	local = NEW(struct local_source);
	local->source = (struct source){ .ops = &ops,
					 .uri = string_copy(options->from),
					 .lone = S_ISREG(status.st_mode),
					 .local = true,
					 .would_wait = local_would_wait,
					 .check_unchanged = local_check_unchanged,
					 .is_version_void = local_is_version_void };
	pthread_mutex_init(&local->lock, NULL);
	local->invalid_stamps = HASH_SET(uint64_t);
	local->options = options;
	local->context = context;
	local->device = status.st_dev;
	local->ctime_kind = file_ctime_kind(fd);
	local->on_share = file_is_on_share(fd);
	local->follow = options->follow_symlinks;
	if (local->source.lone) {
		close(fd);
		fd = -1;
	} else if (!local->follow && is_hub_snapshot(path)) {
		report_notice(context->report, "%s is in a Hugging Face cache: following its symlinks", options->from);
		local->follow = true;
	}
	local->root = fd;
	local->caches_dirs = !local->source.lone && context->source_count <= CACHING_SOURCES_MAX &&
			     pthread_key_create(&local->last_dir, close_dir) == 0;
	local->path = TAKE(path);
	return &local->source;
}
