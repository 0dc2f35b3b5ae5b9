/* Room for whole blobs, and the pins that keep them. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "databake/base/text.h"
#include "databake/io/file.h"
#include "private.h"
#include "pull.h"

/* A new array of the image's blobs, in which each digest is the blob's key. */
static struct descriptor *keyed_blobs(const struct cached_image *image)
{
	struct descriptor *blobs = memory_zeroed(image->layer_count, sizeof(*blobs));

	for (size_t i = 0; i < image->layer_count; i++) {
		blobs[i] = image->layers[i].blob;
		blobs[i].digest = blob_key(image->domain, &blobs[i].digest);
	}
	return blobs;
}

static bool is_among(const struct digest *blob, const struct descriptor *blobs, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (digest_equal(&blobs[i].digest, blob))
			return true;
	return false;
}

static bool no_space(struct error *err)
{
	err->errnum = ENOSPC;
	return error_hint(err, "mount with --lazy, or with a larger --cache-size or another --cache-dir");
}

/* *slack is how far the cache may grow before the disk is full. */
static bool check_space(struct disk *disk, const struct descriptor *blobs, size_t count, uint64_t *slack,
			struct error *err)
{
	uint64_t wanted = 0, pinned = disk_overhead(disk), free_space;
	SCOPED(cache_files) files = { 0 };

	if (!cache_files_list(disk, &files, err) || !file_free_space(disk->path, slack, err))
		return false;
	free_space = *slack;
	for (size_t i = 0; i < count; i++)
		if (!is_among(&blobs[i].digest, blobs, i))
			wanted = MIN(wanted + file_footprint(MIN(blobs[i].size, LEDGER_SIZE_MAX)), 2 * LEDGER_SIZE_MAX);
	for (size_t i = 0; i < files.count; i++) {
		const struct cache_file *file = &files.items[i];

		if (!file->segment && !is_among(&file->blob, blobs, count) && blob_is_pinned(disk, file))
			pinned += file_footprint(file->size);
		else
			free_space += file->allocated + (file->segment ? 0 : file_footprint(file->size) - file->size);
		*slack += file->allocated;
	}
	if (wanted + pinned > disk->ledger.limit) {
		error_set(err, "the image takes %s, and the cache %s has space for %s", text_of_size(wanted).text,
			  disk->path, text_of_size(disk->ledger.limit - MIN(pinned, disk->ledger.limit)).text);
		return no_space(err);
	}
	if (wanted > free_space) {
		error_set(err, "the image takes %s, and the disk of the cache %s has space for %s",
			  text_of_size(wanted).text, disk->path, text_of_size(free_space).text);
		return no_space(err);
	}
	return true;
}

bool cache_fits(struct mount_cache *cache, const struct cached_image *image)
{
	struct error ignored;
	uint64_t slack;

	if (!disk_await(cache->disk, &ignored))
		return false;
	AUTO_FREE struct descriptor *blobs = keyed_blobs(image);
	bool fits = check_space(cache->disk, blobs, image->layer_count, &slack, &ignored);

	disk_end(cache->disk);
	return fits;
}

/* Sets *fd, unless the blob is not there. */
static bool pin(struct disk *disk, const struct descriptor *blob, int *fd, struct error *err)
{
	struct cache_name name = blob_name(&blob->digest);
	struct stat status;

	if ((*fd = disk_open_file(disk, name.text, O_RDONLY)) < 0 && errno == ENOENT)
		return true;
	if (*fd < 0 || fstat(*fd, &status) < 0 || flock(*fd, LOCK_SH | LOCK_NB) < 0 || fcntl(*fd, F_SETFL, 0) < 0)
		return error_errno(err, "open %s/%s", disk->path, name.text);
	if (!S_ISREG(status.st_mode))
		return error_set(err, "%s/%s is not a file", disk->path, name.text);
	futimens(*fd, NULL);
	if ((uint64_t)status.st_size == blob->size)
		return true;
	/* Cut short, or a manifest lies about its size. Whoever has it open keeps what they have verified. */
	close(*fd);
	*fd = -1;
	return disk_remove_blob(disk, &(struct cache_file){ .name = name, .size = (uint64_t)status.st_size }) ||
	       error_set(err, "%s/%s is mounted, and has another size than the manifest says", disk->path, name.text);
}

/* Where the disk is smaller than the cache's size, it is the disk that old content must make space on. */
static bool add_blob(struct disk *disk, const struct descriptor *blob, uint64_t slack, struct error *err)
{
	struct cache_name name = blob_name(&blob->digest);
	uint64_t footprint = file_footprint(blob->size), limit = disk->ledger.limit;

	if (!disk_make_space(disk, footprint + limit - MIN(limit, slack)) && !disk_make_space(disk, footprint)) {
		error_set(err, "the cache %s is full", disk->path);
		return no_space(err);
	}
	AUTO_FD int fd = disk_open_file(disk, name.text, O_WRONLY | O_CREAT | O_EXCL);

	if (fd < 0 || ftruncate(fd, (off_t)blob->size) < 0)
		return error_errno(err, "write %s/%s", disk->path, name.text);
	disk->ledger.blob_bytes += footprint;
	return true;
}

/* What is there is pinned first, so that making space for the rest cannot evict it. */
static bool pin_all(struct disk *disk, const struct descriptor *blobs, size_t count, int *fds, struct error *err)
{
	uint64_t slack;

	if (!disk_reconcile(disk, err) || !check_space(disk, blobs, count, &slack, err))
		return false;
	for (size_t i = 0; i < count; i++)
		if (!pin(disk, &blobs[i], &fds[i], err))
			return false;
	for (size_t i = 0; i < count; i++) {
		const struct descriptor *blob = &blobs[i];

		/* A manifest may name a blob twice. */
		if (fds[i] < 0 && !pin(disk, blob, &fds[i], err))
			return false;
		if (fds[i] < 0 && !(add_blob(disk, blob, slack, err) && pin(disk, blob, &fds[i], err)))
			return false;
	}
	return disk_save(disk, err);
}

bool cache_pull(struct mount_cache *cache, const struct cached_image *image, int *fds, struct error *err)
{
	size_t count = image->layer_count;

	for (size_t i = 0; i < count; i++)
		fds[i] = -1;
	if (!disk_await(cache->disk, err))
		return false;
	AUTO_FREE struct descriptor *blobs = keyed_blobs(image);
	bool ok = pin_all(cache->disk, blobs, count, fds, err);

	disk_end(cache->disk);
	if (ok && pull_blobs(cache->disk, image, err))
		return true;
	for (size_t i = 0; i < count; i++) {
		file_release(&fds[i]);
		fds[i] = -1;
	}
	return false;
}
