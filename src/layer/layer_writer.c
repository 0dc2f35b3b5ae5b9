#include "databake/layer/layer_writer.h"

#include <string.h>

#include "databake/layer/check.h"
#include "databake/tree/path.h"
#include "erofs/write.h"
#include "tar_write.h"

#define COMMENT_SIZE (3 * TAR_BLOCK)
/* Hashing follows reading by this much, so that it finds the bytes in the processor's cache. */
#define HASH_STEP (256 * KiB)

struct layer_writer {
	struct layer_tree tree;
	struct {
		uint32_t *items;
		size_t count, capacity;
	} order;          /* the nodes as the tar has them */
	uint32_t *blocks; /* by node */
	uint64_t *nids;   /* by node; NULL for a plain tar */
	struct buffer head, metadata;
	uint64_t body_size; /* all that comes before the check table */
	struct layer_info info;
};

uint64_t layer_member_cost(const struct entry *member)
{
	size_t length = strlen(member->path);
	/* A header, a long name, an inode, a directory entry in a half-empty block, and a directory's first block. */
	uint64_t node = 2 * TAR_BLOCK + (length >= 100 ? 2 * TAR_BLOCK + length : 0) + 3 * EROFS_SLOT + 2 * 36;
	uint64_t cost = ROUND_UP(member->size, TAR_BLOCK) + 2 * length;

	for (const char *part = member->path; part; part = path_strip(part, 1))
		cost += node;
	if (member->type == ENTRY_SYMLINK)
		cost += 3 * TAR_BLOCK + 2 * strlen(member->target);
	return cost + cost / 1000;
}

/* Places a node in the tar, after each directory above it that has no place yet. Returns the next offset. */
static uint64_t place(struct layer_writer *writer, uint32_t index, uint64_t offset)
{
	const struct layer_tree_node *node = &writer->tree.nodes.items[index];

	if (writer->blocks[index])
		return offset;
	if (index)
		offset = place(writer, node->parent, offset);
	offset += tar_header_size(node);
	writer->blocks[index] = (uint32_t)(offset / LAYER_BLOCK);
	LIST_PUSH(&writer->order, index);
	return offset + (node->type == ENTRY_FILE ? ROUND_UP(node->entry->size, TAR_BLOCK) : 0);
}

static void copy_bound(char *bound, const char *path)
{
	size_t length = strnlen(path, LAYER_BOUND_LIMIT);

	memcpy(bound, path, length);
	bound[length] = '\0';
}

static void summarise(const struct layer_tree *tree, struct layer_info *info)
{
	for (size_t i = 1; i < tree->nodes.count; i++) {
		const struct layer_tree_node *node = &tree->nodes.items[i];

		if (node->type == ENTRY_FILE) {
			info->files++;
			info->bytes += node->entry->size;
		}
		if (!*info->first && node->end == i + 1)
			copy_bound(info->first, node->entry->path);
	}
	copy_bound(info->last, tree->nodes.items[tree->nodes.count - 1].entry->path);
}

static struct layer_writer *plan_tar(struct entry *const *members, size_t count, bool with_comment)
{
	struct layer_writer *writer = NEW(struct layer_writer);
	uint64_t offset;

	layer_tree_build(&writer->tree, members, count);
	writer->blocks = memory_zeroed(writer->tree.nodes.count, sizeof(*writer->blocks));
	if (with_comment)
		tar_add_comment(&writer->head, COMMENT_SIZE);
	offset = place(writer, 0, writer->head.size);
	for (size_t i = 0; i < count; i++)
		offset = place(writer, writer->tree.node_of_member[i], offset);
	writer->body_size = offset + TAR_END_SIZE;
	writer->info = (struct layer_info){ .blob = { MEDIA_TAR, .size = writer->body_size },
					    .ours = true,
					    .has_times = true };
	summarise(&writer->tree, &writer->info);
	return writer;
}

struct layer_writer *layer_writer_open_tar(struct entry *const *members, size_t count)
{
	return plan_tar(members, count, false);
}

struct layer_writer *layer_writer_open(struct entry *const *members, size_t count, const struct buffer *index)
{
	struct layer_writer *writer = plan_tar(members, count, true);
	struct layer_info *info = &writer->info;

	info->metadata_offset = writer->body_size;
	writer->nids = memory_zeroed(writer->tree.nodes.count, sizeof(*writer->nids));
	erofs_write_metadata(&writer->tree, writer->blocks, info->metadata_offset, &writer->metadata, writer->nids,
			     (struct erofs_superblock *)(writer->head.data + EROFS_SUPERBLOCK_OFFSET));
	if (index) {
		info->index_offset = info->metadata_offset + writer->metadata.size;
		memcpy(buffer_extend(&writer->metadata, ROUND_UP(index->size, LAYER_BLOCK)), index->data, index->size);
	}
	writer->body_size += writer->metadata.size;
	info->check = (struct check_info){ CHECK_CHUNK, writer->body_size };
	info->blob.size = info->check.offset + check_layout(info->check.offset, CHECK_CHUNK).size;
	return writer;
}

void layer_writer_close(struct layer_writer *writer)
{
	layer_tree_release(&writer->tree);
	free(writer->order.items);
	free(writer->blocks);
	free(writer->nids);
	buffer_release(&writer->head);
	buffer_release(&writer->metadata);
	free(writer);
}

const struct layer_info *layer_writer_info(const struct layer_writer *writer)
{
	return &writer->info;
}

/* Gives out `pending`, then `content`, then asks advance() for the next of each. */
struct blob_reader {
	struct reader reader;
	struct layer_writer *writer;
	content_opener *open;
	void *context;
	size_t step; /* counts through the tar's nodes, then the end marker and the metadata */
	struct buffer header;
	const char *pending;
	size_t pending_size, padding;
	struct reader *content;
	struct check_writer check;
	struct pairing_member pairing;
};

static void give(struct blob_reader *blob, const struct buffer *bytes)
{
	blob->pending = bytes->data;
	blob->pending_size = bytes->size;
}

/* Opening a file gives its time, which its header and its inode need. */
static bool open_file(struct blob_reader *blob, uint32_t index, struct error *err)
{
	struct layer_writer *writer = blob->writer;
	struct layer_tree_node *node = &writer->tree.nodes.items[index];

	if (node->type != ENTRY_FILE || !entry_needs_reading(node->entry))
		return true;
	blob->padding = ROUND_UP(node->entry->size, TAR_BLOCK) - node->entry->size;
	blob->content = blob->open(blob->context, node->entry, &node->mtime, err);
	if (writer->nids && node->entry->size)
		erofs_write_time(&writer->metadata, writer->nids[index], node->mtime);
	return blob->content != NULL;
}

static bool advance(struct blob_reader *blob, struct error *err)
{
	const struct layer_writer *writer = blob->writer;
	size_t step = blob->step++;

	if (step > writer->order.count) {
		give(blob, &writer->metadata);
		return true;
	}
	buffer_truncate(&blob->header, 0);
	buffer_extend(&blob->header, blob->padding);
	blob->padding = 0;
	if (step == writer->order.count)
		buffer_extend(&blob->header, TAR_END_SIZE);
	else if (open_file(blob, writer->order.items[step], err))
		tar_add_header(&blob->header, &writer->tree.nodes.items[writer->order.items[step]]);
	else
		return false;
	give(blob, &blob->header);
	return true;
}

static size_t take_pending(struct blob_reader *blob, char *data, size_t size)
{
	size = MIN(size, blob->pending_size);
	memcpy(data, blob->pending, size);
	blob->pending += size;
	blob->pending_size -= size;
	return size;
}

/* Fills `data` with the next bytes of those before the table. */
static bool produce(struct blob_reader *blob, char *data, size_t size, struct error *err)
{
	for (size_t done = 0; done < size;) {
		if (blob->pending_size) {
			done += take_pending(blob, data + done, size - done);
		} else if (blob->content) {
			ssize_t got = reader_read(blob->content, data + done, size - done, err);

			if (got < 0)
				return false;
			if (!got)
				reader_close(TAKE(blob->content));
			done += (size_t)got;
		} else if (!advance(blob, err)) {
			return false;
		}
	}
	return true;
}

static void end_body(struct blob_reader *blob)
{
	struct layer_info *info = &blob->writer->info;

	if (!info->check.chunk) {
		info->blob.digest = sha256_end(&blob->check.hash);
		return;
	}
	info->blob.digest = check_writer_end(&blob->check, &info->check);
	give(blob, &blob->check.table);
}

static ssize_t blob_read(struct reader *self, void *data, size_t size, struct error *err)
{
	struct blob_reader *blob = (struct blob_reader *)self;
	uint64_t body_size = blob->writer->body_size;
	size_t done = 0;

	while (done < size && blob->check.offset < body_size) {
		size_t step = MIN(MIN(size - done, HASH_STEP), body_size - blob->check.offset);

		if (!produce(blob, (char *)data + done, step, err))
			return -1;
		hash_pairing_add(&blob->pairing, &blob->check, (char *)data + done, step);
		done += step;
		if (blob->check.offset == body_size)
			end_body(blob);
	}
	return (ssize_t)(done + take_pending(blob, (char *)data + done, size - done));
}

static void blob_close(struct reader *self)
{
	struct blob_reader *blob = (struct blob_reader *)self;

	reader_close(blob->content);
	buffer_release(&blob->header);
	check_writer_release(&blob->check);
	hash_pairing_leave(&blob->pairing);
	free(blob);
}

struct reader *layer_writer_read(struct layer_writer *writer, content_opener *open, void *context,
				 struct hash_pairing *pairing)
{
	struct blob_reader *blob = NEW(struct blob_reader);

	*blob = (struct blob_reader){
		{ blob_read, blob_close }, writer, open, context, .pairing = hash_pairing_join(pairing)
	};
	check_writer_begin(&blob->check, writer->body_size);
	give(blob, &writer->head);
	return &blob->reader;
}
