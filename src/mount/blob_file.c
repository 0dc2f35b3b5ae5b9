#include "blob_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "databake/io/file.h"
#include "databake/layer/check_read.h"
#include "databake/layer/checked_blob.h"

struct blob_file {
	struct ranged ranged;
	int fd;
	struct checked_blob *checked;
	uint64_t chunk, metadata_offset;
	struct blob_caches caches;
};

int blob_file_find(const char *layout, const struct layer_info *layer, struct error *err)
{
	AUTO_FREE char *path = string_format("%s/blobs/sha256/%s", layout,
					     digest_format(&layer->blob.digest).text + DIGEST_HEX_OFFSET);
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	struct stat status;

	if (fd < 0 || fstat(fd, &status) != 0)
		error_errno(err, "open %s", path);
	else if (!S_ISREG(status.st_mode) || (uint64_t)status.st_size != layer->blob.size)
		error_of_kind(err, ERROR_DAMAGED, "%s is not a file of %" PRIu64 " bytes, as its manifest says", path,
			      layer->blob.size);
	else if (fcntl(fd, F_SETFL, 0) == 0 || error_errno(err, "open %s", path))
		return fd;
	file_release(&fd);
	return -1;
}

static bool read_verified(struct blob_file *self, void *data, size_t size, uint64_t offset, struct error *err)
{
	AUTO(reader) *reader = checked_blob_read(self->checked, offset, size, err);

	return reader && reader_exactly(reader, data, size, err);
}

/* The rest of the chunk is soon wanted too: by the next step of a lookup, the next read, or the next tiny file. */
static bool read_in_chunk(struct blob_file *self, void *data, size_t size, uint64_t offset, struct error *err)
{
	struct block_cache *cache = offset < self->metadata_offset ? self->caches.data : self->caches.metadata;
	struct block_key key = { self, offset - offset % self->chunk };

	if (!cache)
		return read_verified(self, data, size, offset, err);
	AUTO(cached_block) *chunk = block_cache_find(cache, key);

	if (!chunk) {
		chunk = cached_block_new(key, MIN(self->chunk, self->ranged.size - key.start));
		if (!read_verified(self, chunk->data, chunk->size, key.start, err))
			return false;
		block_cache_add(cache, chunk);
	}
	memcpy(data, chunk->data + (offset - key.start), size);
	return true;
}

static bool blob_file_read(struct ranged *ranged, void *data, size_t size, uint64_t offset, struct error *err)
{
	struct blob_file *self = (struct blob_file *)ranged;

	for (size_t done = 0, step; done < size; done += step, offset += step) {
		size_t left = size - done, within = offset % self->chunk;
		bool whole = !within && left >= self->chunk;

		step = whole ? left - left % self->chunk : MIN(left, self->chunk - within);
		if (!(whole ? read_verified : read_in_chunk)(self, (char *)data + done, step, offset, err))
			return false;
	}
	return true;
}

static void blob_file_close(struct ranged *ranged)
{
	struct blob_file *self = (struct blob_file *)ranged;

	if (self->checked)
		checked_blob_close(self->checked);
	free(self);
}

static struct reader *open_range(void *context, uint64_t offset, uint64_t length, struct error *err)
{
	(void)err;
	return reader_of_file(((struct blob_file *)context)->fd, offset, length);
}

/* Where the layer has no table, the one that is learned has chunks to suit its size. */
static uint64_t chunk_of(const struct layer_info *layer)
{
	struct check_table table;

	if (check_table_begin(&table, layer, (struct blob_origin){ 0 }, &(struct error){ 0 }))
		check_table_release(&table);
	return table.chunk;
}

struct ranged *blob_file_open(int fd, const struct layer_info *layer, struct blob_caches caches,
			      struct report *progress, struct error *err)
{
	struct blob_file *self = NEW(struct blob_file);
	AUTO(ranged) *ranged = &self->ranged;

	*self = (struct blob_file){
		.ranged = { layer->check.chunk ? layer->check.offset : layer->blob.size, blob_file_read,
			    blob_file_close },
		.fd = fd,
		.checked = checked_blob_open(layer, (struct blob_origin){ open_range, self }, err),
		.metadata_offset = layer->metadata_offset,
		.caches = caches,
	};
	if (!self->checked)
		return NULL;
	self->chunk = chunk_of(layer);
	if (layer->check.chunk)
		return TAKE(ranged);
	AUTO(reader) *whole = checked_blob_learn(self->checked, progress, err);

	return whole && reader_drain(whole, err) ? TAKE(ranged) : NULL;
}

bool blob_file_verify(int fd, const struct layer_info *layer, struct report *progress, struct error *err)
{
	AUTO(ranged) *whole = blob_file_open(fd, &(struct layer_info){ .blob = layer->blob }, (struct blob_caches){ 0 },
					     progress, err);

	return whole != NULL;
}
