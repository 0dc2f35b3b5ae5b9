/*
 * Takes the content of a packed EROFS image. Small files are joined in the packed inode, where they compress together.
 * Others get blocks of their own, and are flat unless some of them shrink.
 */
#include <string.h>

#include "../tar_write.h"
#include "pack_finish.h"

/* What one thread compresses at a time. */
#define SEGMENT MiB
#define FRAGMENT_SEGMENT (2 * MiB) /* fewer half-empty clusters, where opening files is what limits the speed */
static_assert(FRAGMENT_SEGMENT / PACK_BLOCK < EROFS_MARK_BLOCK_COUNT, "a mark holds the distance to its head");
/* Other files' blocks come between the segments of the packed inode, so each starts a pack of its index. */
#define FIRST_FRAGMENT_SEGMENT (FRAGMENT_SEGMENT - (EROFS_DENSE_PACK_MARKS - INDEX_LEADING_MARKS) * PACK_BLOCK)

/* The kernel caches a fragment twice and reads none ahead, so only files that gain much from it are fragments. */
#define FRAGMENT_LIMIT (256 * KiB)
#define INCOMPRESSIBLE_FRAGMENT_LIMIT (32 * KiB)
/* A member's cost allows for tar's headers and padding, which this image can spend on padding of its own. */
#define PADDING_BUDGET (2 * TAR_BLOCK)

struct erofs_packer {
	struct packer packer;
	struct packed_content content;
	struct packed_times times;
	struct ordered_queue *queue;
	struct segment *segment, *fragments; /* being filled */
	uint64_t size, left;                 /* of the current file */
	uint64_t fragment_bytes;
	int64_t budget;
	struct originals originals; /* of the fragments */
};

static bool compresses(const struct erofs_packer *self)
{
	return self->content.setting.kind != COMPRESSION_NONE;
}

static struct segment *segment_new(uint32_t file, size_t capacity)
{
	struct segment *segment = memory_resize(NULL, 1, sizeof(*segment) + ROUND_UP(capacity, PACK_BLOCK));

	*segment = (struct segment){ .file = file, .capacity = capacity };
	return segment;
}

/* Returns how many of the bytes fitted. */
static size_t segment_add(struct segment *segment, const char *data, size_t size)
{
	size = MIN(size, segment->capacity - segment->size);
	memcpy(segment->data + segment->size, data, size);
	segment->size += size;
	return size;
}

static void compress_segment(void *context, void *item)
{
	const struct erofs_packer *self = context;
	struct segment *segment = item;

	clusters_make(self->content.setting, segment->data, segment->size, &segment->clusters);
}

static bool store_segment(void *context, void *item, struct error *err)
{
	return packed_content_add(&((struct erofs_packer *)context)->content, item, err);
}

static void release_segment(void *context, void *item)
{
	struct segment *segment = item;

	(void)context;
	free(segment->clusters.items);
	free(segment);
}

static bool submit(struct erofs_packer *self, struct segment *segment, struct error *err)
{
	size_t padded = ROUND_UP(segment->size, PACK_BLOCK);

	memset(segment->data + segment->size, 0, padded - segment->size);
	return ordered_queue_submit(self->queue, segment, padded, compresses(self), err);
}

static bool add_fragment(struct erofs_packer *self, const struct segment *file, struct error *err)
{
	struct placement *placements = self->content.files.items;
	uint32_t original = originals_find_or_add(&self->originals, digest_of(file->data, file->size), file->file);

	if (original != file->file) {
		placements[file->file] = placements[original];
		return true;
	}
	placements[file->file] =
		(struct placement){ .offset = self->fragment_bytes, .layout = EROFS_LAYOUT_FULL_INDEX };
	for (size_t done = 0; done < file->size;) {
		if (!self->fragments)
			self->fragments =
				segment_new(NO_FILE, self->fragment_bytes ? FRAGMENT_SEGMENT : FIRST_FRAGMENT_SEGMENT);
		size_t added = segment_add(self->fragments, file->data + done, file->size - done);

		done += added;
		self->fragment_bytes += added;
		if (self->fragments->size == self->fragments->capacity && !submit(self, TAKE(self->fragments), err))
			return false;
	}
	return true;
}

/* For a file of one segment. Larger ones cost enough to pay for any padding. */
static bool choose_fragment(struct erofs_packer *self, const struct segment *file)
{
	size_t size = file->size;
	int64_t allowed = (int64_t)ROUND_UP(size, TAR_BLOCK) + PADDING_BUDGET;
	int64_t left_if_padded = self->budget + allowed - (int64_t)ROUND_UP(size, PACK_BLOCK);

	if (size <= INCOMPRESSIBLE_FRAGMENT_LIMIT ||
	    (size <= FRAGMENT_LIMIT && compression_may_help(file->data, size)) ||
	    (size % PACK_BLOCK > LAYER_TAIL_LIMIT && left_if_padded < 0)) {
		self->budget += allowed - (int64_t)size;
		return true;
	}
	if (size % PACK_BLOCK > LAYER_TAIL_LIMIT)
		self->budget = left_if_padded;
	return false;
}

static bool end_segment(struct erofs_packer *self, struct error *err)
{
	struct segment *segment = TAKE(self->segment);
	bool ok;

	segment->first = self->left + segment->size == self->size;
	segment->last = !self->left;
	if (!compresses(self) || !segment->first || !segment->last || !choose_fragment(self, segment))
		return submit(self, segment, err);
	ok = add_fragment(self, segment, err);
	free(segment);
	return ok;
}

static bool check_file_ended(const struct erofs_packer *self, struct error *err)
{
	return !self->left || error_set(err, "a file is shorter than its listed size");
}

static bool erofs_start_file(struct packer *packer, uint64_t size, uint32_t mtime, struct error *err)
{
	struct erofs_packer *self = (struct erofs_packer *)packer;

	if (!check_file_ended(self, err))
		return false;
	self->size = self->left = size;
	packed_times_start(&self->times, size, mtime);
	LIST_PUSH(&self->content.files, (struct placement){ 0 });
	return true;
}

static bool erofs_write(struct packer *packer, const void *data, size_t size, struct error *err)
{
	struct erofs_packer *self = (struct erofs_packer *)packer;

	if (size > self->left)
		return error_set(err, "a file is longer than its listed size");
	packed_times_add(&self->times, data, size);
	for (size_t done = 0; done < size;) {
		if (!self->segment)
			self->segment = segment_new((uint32_t)self->content.files.count - 1, MIN(self->left, SEGMENT));
		size_t added = segment_add(self->segment, (const char *)data + done, size - done);

		done += added;
		self->left -= added;
		if (self->segment->size == self->segment->capacity && !end_segment(self, err))
			return false;
	}
	return true;
}

static bool erofs_finish(struct packer *packer, struct entry *const *members, const uint32_t *files, size_t count,
			 struct packed *result, struct error *err)
{
	struct erofs_packer *self = (struct erofs_packer *)packer;

	if (!check_file_ended(self, err) || (self->fragments && !submit(self, TAKE(self->fragments), err)) ||
	    !ordered_queue_drain(self->queue, err))
		return false;
	originals_release(&self->originals);
	return packed_content_finish(&self->content, &self->times, members, files, count, result, err);
}

static void erofs_packer_close(struct packer *packer)
{
	struct erofs_packer *self = (struct erofs_packer *)packer;

	ordered_queue_close(self->queue);
	free(self->segment);
	free(self->fragments);
	originals_release(&self->originals);
	packed_times_release(&self->times);
	packed_content_release(&self->content);
	free(self);
}

struct packer *erofs_packer_open(const struct pack_options *options)
{
	static const struct ordered_queue_ops ops = { compress_segment, store_segment, release_segment };
	struct erofs_packer *self = NEW(struct erofs_packer);

	self->packer = (struct packer){ erofs_start_file, erofs_write, erofs_finish, erofs_packer_close };
	packed_content_start(&self->content, options->fd, compressor_setting(options->compressor));
	/* The rest is for the two segments being filled, and the spill. */
	self->queue = ordered_queue_open(options->workers, PACKER_MEMORY - FRAGMENT_SEGMENT - 2 * SEGMENT, &ops, self);
	return &self->packer;
}
