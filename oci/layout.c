#include "layout.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "databake/base/cancel.h"
#include "databake/io/file.h"
#include "databake/oci/deletion.h"

#define MARKER "{\"imageLayoutVersion\":\"1.0.0\"}"
#define EMPTY_INDEX "{\"schemaVersion\":2,\"mediaType\":\"" MEDIA_INDEX "\",\"manifests\":[]}"
#define WRITE_BUFFER (512 * KiB)
#define WRITE_BACK_STEP (16 * MiB)

char *layout_blob_path(const struct layout *layout, const struct digest *digest)
{
	return string_format("%s/%s", layout->blobs, digest_format(digest).text + DIGEST_HEX_OFFSET);
}

bool layout_is_absent(const struct layout *layout, struct error *err)
{
	const char *dir = layout->store.reference.layout;

	if (access(dir, F_OK) != 0)
		return error_of_kind(err, ERROR_MISSING, "the layout %s does not exist", dir);
	return error_of_kind(err, ERROR_MISSING, "%s is not an OCI layout: it has no index.json", dir);
}

/* A filesystem without locks, as some network ones are, still serves one writer at a time. */
static bool take_lock(int fd, int kind, struct error *err)
{
	while (flock(fd, kind | LOCK_NB) != 0 && (errno == EWOULDBLOCK || errno == EINTR))
		if (!cancel_sleep(0.005, err))
			return false;
	return true;
}

/* The lock is on the marker, because that is never replaced and, as NFS demands, can be opened for writing. */
int layout_lock(const struct layout *layout, struct error *err)
{
	int fd = open(layout->marker, O_RDWR | O_CREAT | O_CLOEXEC, 0666);

	if (fd < 0)
		error_errno(err, "write %s", layout->marker);
	else if (take_lock(fd, LOCK_EX, err))
		return fd;
	file_release(&fd);
	return -1;
}

static bool holds_files(const char *dir)
{
	DIR *listing = opendir(dir);
	const struct dirent *entry;
	bool found = false;

	/* The root of a fresh volume has a lost+found. */
	while (listing && !found && (entry = readdir(listing)))
		found = strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0 &&
			strcmp(entry->d_name, "lost+found") != 0;
	if (listing)
		closedir(listing);
	return found;
}

static bool fill_dir(struct layout *layout, struct error *err)
{
	const char *dir = layout->store.reference.layout;
	AUTO_FD int lock = -1;

	/* In this order, since another writer makes the marker before anything else. */
	if (holds_files(dir) && access(layout->marker, F_OK) != 0) {
		error_set(err, "%s is neither empty nor an OCI layout", dir);
		return error_hint(err, "name a new or empty directory");
	}
	if ((lock = layout_lock(layout, err)) < 0)
		return false;
	layout->made_layout = lseek(lock, 0, SEEK_END) == 0;
	if (layout->made_layout && !file_write_all(lock, MARKER, strlen(MARKER), err))
		return error_wrap(err, "write %s", layout->marker);
	if (!file_make_dirs(layout->blobs, 0777, err))
		return false;
	if (access(layout->blobs, W_OK) != 0 || access(dir, W_OK) != 0)
		return error_errno(err, "write to %s", dir);
	strings_add(&layout->unsynced, layout->marker);
	return access(layout->index, F_OK) == 0 ||
	       file_replace(layout->index, EMPTY_INDEX, strlen(EMPTY_INDEX), 0666, err);
}

static bool open_dir(struct layout *layout, struct error *err)
{
	const char *dir = layout->store.reference.layout;
	int fd;

	layout->made_dir = access(dir, F_OK) != 0;
	if (layout->made_dir && !file_make_dirs(dir, 0777, err))
		return false;
	if ((fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
		return error_errno(err, "open the layout %s", dir);
	if (!take_lock(fd, LOCK_SH, err) || !fill_dir(layout, err)) {
		close(fd);
		return false;
	}
	layout->in_use = fd;
	return true;
}

bool layout_prepare(struct store *self, struct error *err)
{
	struct layout *layout = (struct layout *)self;
	bool ready;

	pthread_mutex_lock(&layout->lock);
	ready = layout->in_use >= 0 || open_dir(layout, err);
	pthread_mutex_unlock(&layout->lock);
	return ready;
}

bool layout_reserve(struct store *store, struct layout_use *use, struct error *err)
{
	struct layout *layout = (struct layout *)store;

	if (!layout_prepare(store, err))
		return false;
	use->is_on_share = file_is_on_share(layout->in_use);
	use->is_alone = flock(layout->in_use, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
	/* A conversion that fails has given up the shared lock. */
	return use->is_alone || take_lock(layout->in_use, LOCK_SH, err);
}

/* A damaged index.json should fail the build now, not after the data is written. */
static bool layout_check_write(struct store *self, struct error *err)
{
	SCOPED(strings) tags = { 0 };

	return layout_prepare(self, err) && layout_list_tags(self, &tags, err);
}

static void note_unsynced(struct layout *layout, const char *path)
{
	pthread_mutex_lock(&layout->lock);
	strings_add(&layout->unsynced, path);
	pthread_mutex_unlock(&layout->lock);
}

bool layout_sync_path(const char *path, struct error *err)
{
	AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);

	/* Some filesystems cannot sync a directory. */
	return (fd >= 0 && (fsync(fd) == 0 || errno == EINVAL)) || error_errno(err, "write %s", path);
}

bool layout_sync(struct layout *layout, struct error *err)
{
	SCOPED(strings) paths = { 0 };
	bool synced = true;

	pthread_mutex_lock(&layout->lock);
	paths = layout->unsynced;
	layout->unsynced = (struct strings){ 0 };
	pthread_mutex_unlock(&layout->lock);
	for (size_t i = 0; synced && i < paths.count; i++)
		synced = cancel_check(err) && (layout_sync_path(paths.items[i], err) || err->kind == ERROR_MISSING);
	return synced && layout_sync_path(layout->blobs, err);
}

static bool layout_has_blob(struct store *self, const struct descriptor *blob, bool *present, struct error *err)
{
	struct layout *layout = (struct layout *)self;
	AUTO_FREE char *path = layout_blob_path(layout, &blob->digest);
	struct stat status;

	if (stat(path, &status) != 0)
		return errno == ENOENT || errno == ENOTDIR || error_errno(err, "read %s", path);
	*present = S_ISREG(status.st_mode) && (uint64_t)status.st_size == blob->size;
	/* A run that was killed may have left it. */
	if (*present)
		note_unsynced(layout, path);
	return true;
}

/* Lets the disk work while we hash, so that the sync before a tag moves finds little left to do. */
static void start_write_back(int fd)
{
#ifdef SYNC_FILE_RANGE_WRITE
	sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
#else
	(void)fd;
#endif
}

static bool write_blob(const struct layout *layout, int fd, struct blob_maker *maker, struct error *err)
{
	AUTO(reader) *reader = maker->open(maker, err);
	AUTO_FREE char *piece = memory_resize(NULL, 1, WRITE_BUFFER);
	uint64_t written = 0;
	ssize_t got = WRITE_BUFFER;

	while (got == WRITE_BUFFER) {
		if (!reader || !cancel_check(err) || (got = reader_fill(reader, piece, WRITE_BUFFER, err)) < 0)
			return false;
		if (!file_write_all(fd, piece, (size_t)got, err))
			return error_wrap(err, "write to %s", layout->store.reference.layout);
		written += (uint64_t)got;
		if (written % WRITE_BACK_STEP == 0 || written == maker->size)
			start_write_back(fd);
	}
	if (written != maker->size || !maker->has_digest)
		return error_set(err, "a blob of %" PRIu64 " bytes ended after %" PRIu64, maker->size, written);
	return true;
}

static bool layout_put_blob(struct store *self, struct blob_maker *maker, const struct store *holder, struct error *err)
{
	struct layout *layout = (struct layout *)self;
	SCOPED(draft) draft = DRAFT_NONE;
	AUTO_FREE char *path = NULL;

	(void)holder;
	if (!layout_prepare(self, err) || !draft_open(&draft, layout->blobs, 0666, err) ||
	    !write_blob(layout, draft.fd, maker, err))
		return false;
	path = layout_blob_path(layout, &maker->digest);
	/* A tag may already rely on the file that this one replaces. */
	if (access(path, F_OK) == 0 && fsync(draft.fd) != 0)
		return error_errno(err, "write %s", path);
	if (!draft_publish(&draft, path, err))
		return false;
	note_unsynced(layout, path);
	REPORT_ADD(self->options.report, uploaded_bytes, maker->size);
	return true;
}

struct blob_file {
	struct reader reader;
	struct reader *range;
	int fd;
};

static ssize_t read_blob_file(struct reader *self, void *data, size_t size, struct error *err)
{
	return reader_read(((struct blob_file *)self)->range, data, size, err);
}

static void close_blob_file(struct reader *self)
{
	struct blob_file *file = (struct blob_file *)self;

	reader_close(file->range);
	close(file->fd);
	free(file);
}

static struct reader *layout_read_blob(struct store *self, const struct descriptor *blob, uint64_t offset,
				       uint64_t length, struct error *err)
{
	AUTO_FREE char *path = layout_blob_path((struct layout *)self, &blob->digest);
	AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	struct blob_file *file;
	struct stat status;

	if (fd < 0 || fstat(fd, &status) != 0) {
		error_errno(err, "read %s", path);
		return NULL;
	}
	if (!S_ISREG(status.st_mode) || (uint64_t)status.st_size != blob->size) {
		error_of_kind(err, ERROR_DAMAGED, "%s is damaged: it has %" PRIu64 " bytes, not %" PRIu64, path,
			      (uint64_t)status.st_size, blob->size);
		return NULL;
	}
	file = NEW(struct blob_file);
	*file = (struct blob_file){ { read_blob_file, close_blob_file }, reader_of_file(fd, offset, length), fd };
	fd = -1;
	return &file->reader;
}

/* Only when it holds no blob and no other process is about to write one. */
static void remove_if_unused(struct layout *layout)
{
	if (!layout->made_layout || flock(layout->in_use, LOCK_EX | LOCK_NB) != 0 || rmdir(layout->blobs) != 0)
		return;
	*strrchr(layout->blobs, '/') = '\0';
	rmdir(layout->blobs);
	unlink(layout->index);
	unlink(layout->marker);
	if (layout->made_dir)
		rmdir(layout->store.reference.layout);
}

static void layout_release(struct store *self)
{
	struct layout *layout = (struct layout *)self;

	remove_if_unused(layout);
	file_release(&layout->in_use);
	strings_release(&layout->unsynced);
	pthread_mutex_destroy(&layout->lock);
	free(layout->blobs);
	free(layout->index);
	free(layout->marker);
}

struct store *layout_open(const struct reference *reference, const struct store_options *options)
{
	static const struct store_ops ops = {
		.check_write = layout_check_write,
		.has_blob = layout_has_blob,
		.lists_blob = layout_has_blob,
		.put_blob = layout_put_blob,
		.read_blob = layout_read_blob,
		.get_manifest = layout_get_manifest,
		.put_manifest = layout_put_manifest,
		.remove = layout_remove,
		.referrers = layout_referrers,
		.list_tags = layout_list_tags,
		.release = layout_release,
	};
	struct layout *layout = NEW(struct layout);

	store_init(&layout->store, &ops, reference, options);
	layout->blobs = string_format("%s/blobs/sha256", reference->layout);
	layout->index = string_format("%s/index.json", reference->layout);
	layout->marker = string_format("%s/oci-layout", reference->layout);
	layout->in_use = -1;
	pthread_mutex_init(&layout->lock, NULL);
	return &layout->store;
}
