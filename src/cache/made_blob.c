/*
 * A blob that is written here, and whose size is not known ahead. It has no name until it is whole. Meanwhile a sparse,
 * pinned blob stands in for it, so that every process which counts the directory's files finds its space taken.
 */
#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/random.h>
#include <unistd.h>

#include "databake/base/text.h"
#include "databake/io/file.h"
#include "private.h"

#define STEP_MAX (64 * MiB)
#define STEP_FRACTION 64

struct made_blob {
	struct disk *disk;
	struct cache_name name;
	struct draft draft;
	int stand_in;
	uint64_t wanted, reserved;
};

/* Nothing can use the blob once it is not pinned, so it looks older than all others. */
static bool pin(const struct made_blob *self, int fd, struct error *err)
{
	return (fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) == 0 && futimens(fd, (struct timespec[2]){ 0 }) == 0) ||
	       error_errno(err, "write %s/%s", self->disk->path, self->name.text);
}

struct made_blob *made_blob_open(struct mount_cache *cache, struct error *err)
{
	AUTO(made_blob) *self = NEW(struct made_blob);
	struct digest key;

	*self = (struct made_blob){ .disk = cache->disk, .draft = DRAFT_NONE, .stand_in = -1 };
	if (getentropy(&key, sizeof(key)) != 0) {
		error_errno(err, "name a blob");
		return NULL;
	}
	self->name = blob_name(&key);
	if (!disk_await(self->disk, err))
		return NULL;
	self->stand_in = disk_open_file(self->disk, self->name.text, O_RDWR | O_CREAT | O_EXCL);
	bool made = pin(self, self->stand_in, err) && disk_reconcile(self->disk, err) && disk_save(self->disk, err);

	disk_end(self->disk);
	return made && draft_open(&self->draft, self->disk->path, 0600, err) ? TAKE(self) : NULL;
}

int made_blob_fd(const struct made_blob *blob)
{
	return blob->draft.fd;
}

/* A quarter of the cache is left to lazy mounts. */
static bool grow_locked(struct made_blob *self, uint64_t size, struct error *err)
{
	struct disk *disk = self->disk;
	uint64_t more = file_footprint(size) - file_footprint(self->reserved), room = disk->ledger.limit / 4 * 3;

	if (disk_pinned_bytes(disk) + more > room || !disk_make_space(disk, more)) {
		error_set(err, "it does not fit in the %s that the cache has for whole images",
			  text_of_size(room).text);
		return error_hint(err, "bake it with `databake build image:REFERENCE`, or enlarge the cache");
	}
	if (ftruncate(self->stand_in, (off_t)size) != 0)
		return error_errno(err, "write %s/%s", disk->path, self->name.text);
	self->reserved = size;
	disk->ledger.blob_bytes += more;
	return pin(self, self->stand_in, err) && disk_save(disk, err);
}

bool made_blob_reserve(struct made_blob *blob, uint64_t bytes, struct error *err)
{
	blob->wanted += bytes;
	if (blob->wanted <= blob->reserved)
		return true;
	if (!disk_await(blob->disk, err))
		return false;
	bool grown = grow_locked(blob, blob->wanted + MIN(STEP_MAX, blob->disk->ledger.limit / STEP_FRACTION), err);

	disk_end(blob->disk);
	return grown;
}

int made_blob_finish(struct made_blob *blob, struct error *err)
{
	struct disk *disk = blob->disk;
	AUTO_FREE char *path = string_format("%s/%s", disk->path, blob->name.text);
	uint64_t size = (uint64_t)lseek(blob->draft.fd, 0, SEEK_END);

	if (!made_blob_reserve(blob, size - MIN(size, blob->wanted), err) || !disk_await(disk, err))
		return -1;
	bool named = pin(blob, blob->draft.fd, err) && draft_publish(&blob->draft, path, err) &&
		     disk_reconcile(disk, err) && disk_save(disk, err);

	disk_end(disk);
	if (!named)
		return -1;
	int fd = blob->draft.fd;

	blob->draft.fd = -1;
	return fd;
}

void made_blob_close(struct made_blob *blob)
{
	file_release(&blob->stand_in);
	draft_release(&blob->draft);
	free(blob);
}
