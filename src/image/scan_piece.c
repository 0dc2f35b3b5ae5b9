/*
 * Cuts a filesystem layer into pieces that threads read on their own.
 *
 * A tar can only be parsed from a header, but the filesystem says where each file ends, and so where one should be.
 * Each piece of members must stop at the very file after which the next one starts. From offset 0 on, the pieces are
 * then the same parse that one tar reader would make.
 */
#include <stdatomic.h>
#include <string.h>

#include "layer_reader.h"
#include "scan.h"

#define TAR_MAGIC "ustar"
#define TAR_MAGIC_OFFSET 257
#define FILES_PER_PIECE 4096

static bool disagree(struct error *err, const char *path)
{
	return error_of_kind(err, ERROR_DAMAGED, "its tar and EROFS readings disagree about %s",
			     *path ? path : "the root");
}

static void add_ranges(struct pieces *pieces, struct piece piece)
{
	uint64_t end = piece.end;

	for (piece.kind = PIECE_RANGE; piece.start < end; piece.start = piece.end) {
		piece.end = MIN(piece.start + SCAN_PIECE, end);
		LIST_PUSH(pieces, piece);
	}
}

static bool plan_members(struct scan *scan, size_t layer, struct pieces *pieces, struct error *err)
{
	const struct node_list *files = &scan->layers[layer].files;
	struct piece piece = { .kind = PIECE_MEMBERS, .layer = layer };
	uint64_t end = 0, covered = scan->image->layers[layer].check.offset;

	for (size_t i = 0; i < files->count; i++) {
		const struct node *file = files->items[i];

		if (!file->size)
			continue;
		if (!file->contiguous || file->offset < end)
			return disagree(err, file->path);
		end = ROUND_UP(file->offset + file->size, LAYER_BLOCK);
		if (end - piece.start < SCAN_PIECE)
			continue;
		piece.file = file;
		piece.end = MIN(end, file->offset + SCAN_PIECE);
		LIST_PUSH(pieces, piece);
		add_ranges(pieces, (struct piece){ .layer = layer, .start = piece.end, .end = end, .file = file });
		piece.start = end;
	}
	piece.file = NULL;
	piece.end = covered;
	LIST_PUSH(pieces, piece);
	return true;
}

static void plan_files(const struct node_list *files, size_t layer, struct pieces *pieces)
{
	for (size_t first = 0, end = 0; first < files->count; first = end) {
		for (uint64_t bytes = 0; end < files->count && end - first < FILES_PER_PIECE && bytes < SCAN_PIECE;
		     end++)
			bytes += files->items[end]->size;
		LIST_PUSH(pieces, ((struct piece){ .kind = PIECE_FILES, .layer = layer, .start = first, .end = end }));
	}
}

static bool is_also_tar(const struct layer_info *info, struct checked_blob *blob, bool *is_tar, struct error *err)
{
	char magic[sizeof(TAR_MAGIC) - 1];

	*is_tar = info->check.chunk && strcmp(info->blob.media_type, MEDIA_TAR) == 0;
	if (*is_tar || !info->check.chunk || layer_is_packed(info))
		return true;
	if (!ranged_read(checked_blob_ranged(blob), magic, sizeof(magic), TAR_MAGIC_OFFSET, err))
		return false;
	*is_tar = memcmp(magic, TAR_MAGIC, sizeof(magic)) == 0;
	return true;
}

bool scan_plan_layer(struct scan *scan, size_t layer, struct pieces *pieces, struct error *err)
{
	const struct layer_info *info = &scan->image->layers[layer];
	struct layer_reader *reader = scan->image->readers[layer];
	struct scanned_layer *scanned = &scan->layers[layer];
	struct checked_blob *blob = layer_reader_blob(reader, err);
	bool is_tar;

	if (!blob || !is_also_tar(info, blob, &is_tar, err))
		return blob && layer_reader_wrap_error(reader, err);
	node_list_add_files(&scanned->files, scanned->nodes);
	if (scan->hash_files)
		scanned->digests = memory_zeroed(scanned->files.count + 1, sizeof(*scanned->digests));
	LIST_PUSH(pieces, ((struct piece){ .kind = PIECE_CHAIN, .layer = layer }));
	if (is_tar) {
		scanned->in_tar = memory_zeroed(scanned->nodes->count, sizeof(*scanned->in_tar));
		if (scan->hash_files)
			plan_files(&scanned->files, layer, pieces);
		return plan_members(scan, layer, pieces, err) || layer_reader_wrap_error(reader, err);
	}
	if (info->check.chunk)
		LIST_PUSH(pieces, ((struct piece){ .kind = PIECE_PACKED, .layer = layer }));
	else
		plan_files(&scanned->files, layer, pieces);
	return true;
}

static bool deliver(const struct scan *scan, const struct node *file, uint64_t offset, uint64_t length,
		    struct reader *content, struct error *err)
{
	return !scan->sink || !file->shown || scan->sink->write(scan->sink, file, offset, length, content, err);
}

static bool same_member(const struct node *node, const struct tar_member *member)
{
	const struct node *other = &member->node;

	if (member->hard_link || node->type != other->type || node->opaque != other->opaque)
		return false;
	if (node->type == NODE_SYMLINK)
		return strcmp(node->target, other->target) == 0;
	return node->type != NODE_FILE || (node->size == other->size && node->executable == other->executable &&
					   (!node->size || (other->contiguous && node->offset == other->offset)));
}

/* The filesystem's node for a member, if they agree and the tar has not had that path before. */
static const struct node *match_member(struct scanned_layer *layer, const struct tar_member *member)
{
	size_t at = node_list_position(layer->nodes, member->node.path);
	const struct node *node = at < layer->nodes->count ? layer->nodes->items[at] : NULL;

	if (!node || !same_member(node, member) || atomic_exchange(&layer->in_tar[at], true))
		return NULL;
	return node;
}

static bool read_members(struct scan *scan, const struct piece *piece, struct reader *bytes, struct error *err)
{
	AUTO(tar_reader) *tar = tar_reader_open(bytes, err);
	struct tar_member member;
	int status = -1;

	while (tar && (status = tar_reader_next(tar, &member, err)) > 0) {
		member.node.offset += piece->start;
		const struct node *node = match_member(&scan->layers[piece->layer], &member);

		if (!node)
			return disagree(err, member.node.path);
		if (node->type == NODE_FILE &&
		    !deliver(scan, node, 0, MIN(node->size, SCAN_PIECE), member.content, err))
			return false;
		if (node == piece->file)
			return true;
	}
	return status == 0 && (!piece->file || disagree(err, piece->file->path));
}

static bool read_bytes(struct scan *scan, const struct piece *piece, struct checked_blob *blob, struct error *err)
{
	AUTO(reader) *bytes = checked_blob_read(blob, piece->start, piece->end - piece->start, err);
	const struct node *file = piece->file;

	if (!bytes || (piece->kind == PIECE_MEMBERS && !read_members(scan, piece, bytes, err)))
		return false;
	if (piece->kind == PIECE_RANGE && file) {
		uint64_t offset = piece->start - file->offset;

		if (!deliver(scan, file, offset, MIN(file->size - offset, SCAN_PIECE), bytes, err))
			return false;
	}
	REPORT_ADD(scan->report, done_bytes, piece->end - piece->start);
	return reader_drain(bytes, err);
}

struct file_batch {
	const struct scan *scan;
	const struct scanned_layer *layer;
	size_t first;
};

static bool read_file(void *context, size_t index, struct reader *content, struct error *err)
{
	const struct file_batch *batch = context;
	struct node *file = batch->layer->files.items[batch->first + index];

	if (batch->scan->hash_files) {
		struct digest *digest = &batch->layer->digests[batch->first + index];

		file->sha256 = digest;
		return hash_content(content, digest, err);
	}
	return deliver(batch->scan, file, 0, file->size, content, err) && reader_drain(content, err);
}

bool scan_read_piece(struct scan *scan, const struct piece *piece, struct error *err)
{
	struct layer_reader *layer = scan->image->readers[piece->layer];
	struct checked_blob *blob = layer_reader_blob(layer, err);
	struct file_batch batch = { scan, &scan->layers[piece->layer], piece->start };

	if (!blob)
		return false;
	if (piece->kind == PIECE_PACKED)
		return layer_reader_pass(layer, &batch.layer->files, read_file, &batch, scan->report, err);
	if (piece->kind == PIECE_FILES) {
		bool ok = layer_reader_visit(layer, batch.layer->files.items + piece->start, piece->end - piece->start,
					     read_file, &batch, err);

		checked_blob_drop_cache(blob);
		return ok;
	}
	return (piece->kind == PIECE_CHAIN ? checked_blob_close_chain(blob, err)
					   : read_bytes(scan, piece, blob, err)) ||
	       layer_reader_wrap_error(layer, err);
}
