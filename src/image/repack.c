/*
 * `pull --file`: an image's files pass straight into one packer. Tar layers are read from the top down, so that what an
 * upper layer replaces or deletes is known in time, and stays out of the file.
 */
#include <errno.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "databake/base/cancel.h"
#include "databake/io/file.h"
#include "databake/io/machine.h"
#include "databake/tree/path.h"
#include "hidden_paths.h"
#include "layer_reader.h"
#include "manifests.h"
#include "scan.h"

#define COPY_STEP (128 * KiB)
#define FILE_PADDING (4 * KiB)

/* Which content a file of the packer holds. */
struct packed_file {
	uint64_t id;
	uint32_t layer, number;
};

struct repacker {
	struct scan_sink sink;
	struct scan scan;
	const struct dataset_file *target;
	struct packer *packer;
	struct hidden_paths hidden;
	size_t lowest_hiding; /* the layers from this one up have been added to `hidden` */
	struct {
		struct packed_file *items;
		size_t count, capacity;
	} files;
};

static void repacker_release(struct repacker *self)
{
	scan_release(&self->scan);
	packer_close(self->packer);
	hidden_paths_release(&self->hidden);
	free(self->files.items);
}

static bool pack_part(struct scan_sink *sink, const struct node *file, uint64_t offset, uint64_t length,
		      struct reader *content, struct error *err)
{
	struct repacker *self = (struct repacker *)sink;
	const struct dataset_file *target = self->target;
	char bytes[COPY_STEP];

	if (length && !offset) {
		if (target->reserve &&
		    !target->reserve(target->context, MIN(file->size, INT64_MAX / 2) + FILE_PADDING, err))
			return false;
		LIST_PUSH(&self->files, ((struct packed_file){ file->id, file->layer, self->files.count }));
		if (!self->packer->start_file(self->packer, file->size, 0, err))
			return false;
	}
	for (size_t step; length; length -= step) {
		step = MIN(length, sizeof(bytes));
		if (!cancel_check(err) || !reader_exactly(content, bytes, step, err) ||
		    !self->packer->write(self->packer, bytes, step, err))
			return false;
	}
	return true;
}

static bool pack_unless_hidden(struct scan_sink *sink, const struct node *file, struct reader *content,
			       struct error *err)
{
	struct repacker *self = (struct repacker *)sink;

	while (self->lowest_hiding > file->layer + 1)
		hidden_paths_add(&self->hidden, self->scan.layers[--self->lowest_hiding].nodes);
	return hidden_paths_contain(&self->hidden, file->path) || pack_part(sink, file, 0, file->size, content, err);
}

static int by_content(const void *left, const void *right)
{
	const struct packed_file *a = left, *b = right;

	return a->layer != b->layer ? (a->layer > b->layer) - (a->layer < b->layer) : (a->id > b->id) - (a->id < b->id);
}

static void sort_files(struct repacker *self)
{
	if (self->files.count)
		qsort(self->files.items, self->files.count, sizeof(*self->files.items), by_content);
}

/* Among the first `count` files, which are sorted. */
static const struct packed_file *find_packed(const struct repacker *self, size_t count, const struct node *file)
{
	const struct packed_file key = { file->id, file->layer, 0 };

	return count ? bsearch(&key, self->files.items, count, sizeof(key), by_content) : NULL;
}

/* A hard link may outlive the name that its content came under. */
static bool pack_passed_over(struct scan_sink *sink, const struct node_list *tree, struct error *err)
{
	struct repacker *self = (struct repacker *)sink;
	const struct image *image = self->scan.image;
	size_t sorted = self->files.count;
	SCOPED(node_list) files = { 0 };
	AUTO(reader) *stream = NULL;
	const struct node *previous = NULL;

	sort_files(self);
	node_list_add_files(&files, tree);
	for (size_t i = 0; i < files.count; i++) {
		const struct node *file = files.items[i];

		if (!file->size || layer_kind(&image->layers[file->layer]) != LAYER_TAR ||
		    find_packed(self, sorted, file) || (previous && node_compare_position(previous, file) == 0))
			continue;
		stream = layer_reader_read_on(image->readers[file->layer], stream, file, err);
		if (!stream || !pack_part(sink, file, 0, file->size, stream, err))
			return false;
		previous = file;
	}
	return true;
}

static bool check_limits(const struct node *node, struct error *err)
{
	if (strlen(path_name(node->path)) > PATH_NAME_LIMIT || strlen(node->path) > PATH_LENGTH_LIMIT)
		return error_set(err, "a name is too long for a filesystem: %s", node->path);
	if (node->type == NODE_SYMLINK && (!*node->target || strlen(node->target) > PATH_LENGTH_LIMIT))
		return error_set(err, "the symlink %s has no valid target", node->path);
	return true;
}

static bool pack_names(struct repacker *self, struct packed *result, struct error *err)
{
	const struct node_list *tree = &self->scan.tree;
	AUTO_FREE uint32_t *numbers = memory_zeroed(tree->count + 1, sizeof(*numbers));
	SCOPED(tree) members = { 0 };

	sort_files(self);
	for (size_t i = 1; i < tree->count; i++) {
		const struct node *node = tree->items[i];
		const struct packed_file *file = find_packed(self, self->files.count, node);

		if (!check_limits(node, err))
			return false;
		numbers[members.entries.count] = file ? file->number : 0;
		if (!tree_add_node(&members, node))
			report_warning(self->scan.report, "skipped %s: it is a device, pipe or socket", node->path);
	}
	return self->packer->finish(self->packer, members.entries.items, numbers, members.entries.count, result, err);
}

bool dataset_pack_into(struct image *image, const struct dataset_file *target, int fd, struct report *report,
		       struct dataset_totals *totals, struct error *err)
{
	AUTO(worker_pool) *workers = worker_pool_start(machine_cores());
	AUTO(compressor) *compressor = compressor_open(target->compression);
	SCOPED(repacker)
	self = { .sink = { "packing", pack_unless_hidden, pack_passed_over, pack_part, .in_order = true },
		 .scan = { .image = image, .report = report, .sink = &self.sink },
		 .target = target,
		 .packer = target->packer(&(struct pack_options){ fd, compressor, workers }),
		 .lowest_hiding = image->layer_count };
	struct packed packed;

	if (!scan_run_checked(&self.scan, err) || !pack_names(&self, &packed, err))
		return false;
	*totals = self.scan.totals;
	totals->stored_bytes = packed.size;
	/* A network filesystem may tell of a full disk only now. */
	return fsync(fd) == 0 || errno == EINVAL || error_errno(err, "write");
}

bool dataset_pack(struct image *image, const struct dataset_file *target, struct report *report,
		  struct dataset_totals *totals, struct error *err)
{
	AUTO_FREE char *copy = string_copy(target->path);
	SCOPED(draft) draft = DRAFT_NONE;
	struct stat status;

	if (stat(target->path, &status) == 0 && !S_ISREG(status.st_mode))
		return error_set(err, "%s exists, and is not a file", target->path);
	if (!draft_open(&draft, dirname(copy), 0666, err))
		return false;
	if (dataset_pack_into(image, target, draft.fd, report, totals, err))
		return draft_publish(&draft, target->path, err);
	return err->errnum == ENOSPC || err->errnum == EDQUOT || err->errnum == EFBIG
		       ? error_wrap(err, "%s", target->path)
		       : false;
}
