/*
 * The kernel cannot verify what it reads, so a blob is verified each time it is mounted. That one pass also resumes a
 * pull that was killed and repairs damage, so no blob needs a mark of being complete.
 */
#include "pull.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "databake/base/cancel.h"
#include "databake/base/pool.h"
#include "databake/io/file.h"
#include "databake/io/machine.h"
#include "databake/layer/checked_blob.h"

#define THREADS 8
#define BLOBS_AT_ONCE 4
#define PIECE (64 * MiB)
#define BUFFER (512 * KiB)
#define DAMAGE_TRIES 3
#define WAIT_SECONDS 0.05

struct pull {
	struct disk *disk;
	const struct cached_image *image;
	unsigned threads; /* for each blob */
};

struct blob_pull {
	const struct pull *pull;
	const struct layer_info *layer;
	int fd;
	struct checked_blob *local, *remote;
	uint64_t piece;
	_Atomic bool damaged; /* the file is known not to be the blob */
};

/* The table is fetched and proven first, and from then on is read from the file. */
static struct reader *open_remote(void *context, struct byte_range range, double deadline, struct error *err)
{
	const struct blob_pull *self = context;
	const struct layer_info *layer = self->layer;

	(void)deadline;
	if (layer->check.chunk && range.offset >= layer->check.offset)
		return reader_of_file(self->fd, range.offset, range.length);
	return store_read_blob(self->pull->image->store, &layer->blob, range.offset, range.length, err);
}

/* Takes `input`, which may be NULL, and reads it to its end, into the file if `write` is set. Moves *offset on. */
static bool pass(const struct blob_pull *self, struct reader *input, bool write, uint64_t *offset, struct error *err)
{
	AUTO(reader) *owned = input;
	AUTO_FREE char *buffer = memory_resize(NULL, 1, BUFFER);
	ssize_t got = -1;

	while (owned && (got = reader_fill(owned, buffer, BUFFER, err)) > 0) {
		if (write && !file_write_at(self->fd, buffer, (size_t)got, *offset, err))
			return error_wrap(err, "the cache %s", self->pull->disk->path);
		*offset += (uint64_t)got;
		REPORT_ADD(self->pull->image->report, done_bytes, got);
	}
	return got == 0;
}

static bool has_digest(int fd, const struct descriptor *blob)
{
	AUTO_FREE char *buffer = memory_resize(NULL, 1, BUFFER);
	struct sha256 hash;
	struct error ignored;

	/* A hole is what an unfinished pull leaves. */
	if (lseek(fd, 0, SEEK_HOLE) < (off_t)blob->size)
		return false;
	sha256_begin(&hash);
	for (uint64_t offset = 0, size; offset < blob->size; offset += size) {
		size = MIN(BUFFER, blob->size - offset);
		if (cancel_requested() || !file_read_at(fd, buffer, size, offset, &ignored))
			return false;
		sha256_add(&hash, buffer, size);
	}
	struct digest digest = sha256_end(&hash);

	return digest_equal(&digest, &blob->digest);
}

/* Another image may have this blob mounted, so a manifest with a wrong table must not get it written over. */
static bool may_repair(struct blob_pull *self, unsigned tries, struct error *err)
{
	if (err->kind != ERROR_DAMAGED || tries >= DAMAGE_TRIES)
		return false;
	if (!self->damaged && has_digest(self->fd, &self->layer->blob))
		return error_of_kind(err, ERROR_DAMAGED, "the manifest is damaged: its check table is not this blob's");
	self->damaged = true;
	return cancel_check(err);
}

static bool fill_piece(void *context, size_t index, struct error *err)
{
	struct blob_pull *self = context;
	uint64_t offset = index * self->piece, end = MIN(offset + self->piece, self->layer->check.offset);

	for (unsigned tries = 0;; tries++) {
		struct checked_blob *from = tries ? self->remote : self->local;

		if (pass(self, checked_blob_read(from, offset, end - offset, err), tries > 0, &offset, err))
			return true;
		if (!may_repair(self, tries, err))
			return false;
	}
}

/* Proves the table against the blob's digest or, where there is none, the whole blob. */
static bool prove(struct blob_pull *self, struct error *err)
{
	if (self->local)
		checked_blob_close(self->local);
	self->local = checked_blob_of_file(self->layer, self->fd, NULL, err);
	return self->local && checked_blob_ensure_table(self->local, NULL, err) &&
	       checked_blob_close_chain(self->local, err);
}

static bool fill_blob(struct blob_pull *self, struct error *err)
{
	const struct layer_info *layer = self->layer;
	uint64_t covered = layer->check.chunk ? layer->check.offset : 0;
	unsigned tries = 0;

	if (!(self->remote = checked_blob_open(layer, (struct blob_origin){ open_remote, self }, err)))
		return false;
	for (; !prove(self, err); tries++) {
		uint64_t offset = covered;

		if (!may_repair(self, tries, err) ||
		    !pass(self, store_read_blob(self->pull->image->store, &layer->blob, offset, SIZE_UNKNOWN, err),
			  true, &offset, err))
			return false;
	}
	if (!tries)
		REPORT_ADD(self->pull->image->report, done_bytes, layer->blob.size - covered);
	if (!covered)
		return true;
	self->piece = ROUND_UP(PIECE, layer->check.chunk);
	return pool_each(self->pull->threads, (covered + self->piece - 1) / self->piece, fill_piece, self, err);
}

static void blob_pull_release(struct blob_pull *self)
{
	if (self->local)
		checked_blob_close(self->local);
	if (self->remote)
		checked_blob_close(self->remote);
	file_release(&self->fd);
}

static bool pull_blob(void *context, size_t index, struct error *err)
{
	const struct pull *pull = context;
	const struct digest *digest = &pull->image->layers[index].blob.digest;
	struct digest key = blob_key(pull->image->domain, digest);
	SCOPED(blob_pull)
	self = { pull, &pull->image->layers[index], disk_open_file(pull->disk, blob_name(&key).text, O_RDWR) };
	AUTO_FD int turn = self.fd < 0 ? -1 : disk_open_file(pull->disk, LEDGER_NAME, O_RDWR);

	if (turn < 0)
		return error_errno(err, "write to the cache %s", pull->disk->path);
	/* Mounts that start together pull a blob once. */
	while (!disk_lock_byte(turn, F_WRLCK, LOCK_PULLS + owner_of(&key))) {
		if (errno != EAGAIN && errno != EACCES)
			return error_errno(err, "lock the cache %s", pull->disk->path);
		if (!cancel_sleep(WAIT_SECONDS, err))
			return false;
	}
	return fill_blob(&self, err) || error_wrap(err, "blob %s", digest_format(digest).text);
}

bool pull_blobs(struct disk *disk, const struct cached_image *image, struct error *err)
{
	size_t count = image->layer_count;
	unsigned at_once = (unsigned)MAX(MIN(count, BLOBS_AT_ONCE), 1);
	struct pull pull = { disk, image, MAX(THREADS, machine_cores()) / at_once };
	uint64_t total = 0;

	for (size_t i = 0; i < count; i++)
		total += image->layers[i].blob.size;
	report_phase(image->report, "pulling", total);
	return pool_each(at_once, count, pull_blob, &pull, err);
}
