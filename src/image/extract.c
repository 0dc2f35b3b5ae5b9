/*
 * Nothing can be written outside the destination: paths are clean, every parent is a directory that we made, nothing
 * that exists is replaced, and no symlink exists until all else is written.
 */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "databake/base/cancel.h"
#include "databake/base/text.h"
#include "databake/io/file.h"
#include "databake/layer/file_time.h"
#include "extracted.h"
#include "layer_reader.h"

#define COPY_BUFFER (256 * KiB)

struct extractor {
	struct scan_sink sink;
	struct image *image;
	struct report *report;
	struct destination destination;
	atomic_bool warned_of_times;
};

/* Some shares let nobody set a time. The time of writing is safe there, as it too differs between versions. */
static bool time_not_set(struct extractor *self, const struct node *node, struct error *err)
{
	if (errno != EPERM && errno != EACCES && errno != EROFS && errno != ENOTSUP && errno != ENOSYS)
		return error_errno(err, "set the time of %s", node->path);
	int cause = errno;

	if (!atomic_exchange(&self->warned_of_times, true))
		report_warning(self->report, "%s does not take the image's file times: %s", self->destination.path,
			       strerror(cause));
	return true;
}

static int create_file(int dir, const char *path, const struct node *file)
{
	return openat(dir, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, file->executable ? 0755 : 0644);
}

/* Takes the descriptor, which is negative if the file did not open. */
static bool fill_file(struct extractor *self, int fd, const struct node *file, uint64_t offset, uint64_t length,
		      struct reader *content, struct error *err)
{
	if (fd < 0)
		return error_errno(err, "create %s", file->path);
	AUTO_FREE char *buffer = memory_resize(NULL, 1, MIN(length, COPY_BUFFER) + 1);
	bool ok = !offset || lseek(fd, (off_t)offset, SEEK_SET) >= 0 || error_errno(err, "write %s", file->path);

	for (size_t step; ok && length; length -= step) {
		step = MIN(length, COPY_BUFFER);
		ok = reader_exactly(content, buffer, step, err) &&
		     (file_write_all(fd, buffer, step, err) || error_wrap(err, "%s", file->path));
	}
	if (ok && file->size <= SCAN_PIECE && futimens(fd, ONLY_MTIME(extracted_time(self->image, file))) != 0)
		ok = time_not_set(self, file, err);
	/* NFS reports a full disk only here. */
	if (close(fd) != 0 && ok)
		return error_errno(err, "write %s", file->path);
	return ok;
}

static struct short_text staged_name(const struct node *file)
{
	struct short_text name;

	snprintf(name.text, sizeof(name.text), "%" PRIx32 ".%" PRIx64, file->layer, file->id);
	return name;
}

static bool stage_file(struct scan_sink *sink, const struct node *file, struct reader *content, struct error *err)
{
	struct extractor *self = (struct extractor *)sink;

	return fill_file(self, create_file(self->destination.staging, staged_name(file).text, file), file, 0,
			 file->size, content, err);
}

static bool write_file(struct scan_sink *sink, const struct node *file, uint64_t offset, uint64_t length,
		       struct reader *content, struct error *err)
{
	struct extractor *self = (struct extractor *)sink;
	int tree = self->destination.tree;

	if (!cancel_check(err))
		return false;
	int fd = file->size > SCAN_PIECE ? openat(tree, file->path, O_WRONLY | O_CLOEXEC)
					 : create_file(tree, file->path, file);

	return fill_file(self, fd, file, offset, length, content, err);
}

static bool is_staged(const struct extractor *self, const struct node *node)
{
	return node->type == NODE_FILE && layer_kind(&self->image->layers[node->layer]) == LAYER_TAR;
}

/* Members with one id are hard links of each other. */
static bool place_staged(const struct extractor *self, struct node_list *files, struct error *err)
{
	const struct destination *to = &self->destination;

	node_list_sort_by_position(files);
	for (size_t i = 0; i < files->count; i++) {
		const struct node *file = files->items[i];
		bool last = i + 1 == files->count || node_compare_position(file, files->items[i + 1]) != 0;
		struct short_text name = staged_name(file);

		if (!cancel_check(err))
			return false;
		/* Where case is ignored, a rename could replace another file of the image. */
		if (last && faccessat(to->tree, file->path, F_OK, 0) != 0
			    ? renameat(to->staging, name.text, to->tree, file->path) != 0
			    : linkat(to->staging, name.text, to->tree, file->path, 0) != 0)
			return error_errno(err, "create %s", file->path);
	}
	return true;
}

static void warn_if_too_large(const struct extractor *self, const struct node_list *tree)
{
	uint64_t needed = 0, available;
	struct error ignored;

	for (size_t i = 0; i < tree->count; i++)
		if (tree->items[i]->type == NODE_FILE && !is_staged(self, tree->items[i]))
			needed += tree->items[i]->size;
	/* Only a warning: a filesystem may compress, or not know its size. */
	if (file_free_space(self->destination.run, &available, &ignored) && needed > available)
		report_warning(self->report, "the files take %s, but %s has only %s free", text_of_size(needed).text,
			       self->destination.path, text_of_size(available).text);
}

static bool prepare_tree(struct scan_sink *sink, const struct node_list *tree, struct error *err)
{
	struct extractor *self = (struct extractor *)sink;
	SCOPED(node_list) staged = { 0 };

	if (!destination_check_tree(tree, err))
		return false;
	warn_if_too_large(self, tree);
	for (size_t i = 1; i < tree->count; i++) {
		struct node *node = tree->items[i];

		if (!cancel_check(err))
			return false;
		if (node->type == NODE_DIR && mkdirat(self->destination.tree, node->path, 0755) != 0)
			return error_errno(err, "create %s", node->path);
		if (node->type == NODE_SPECIAL)
			report_warning(self->report, "skipped %s: it is a device, pipe or socket", node->path);
		if (is_staged(self, node))
			LIST_PUSH(&staged, node);
		else if (node->type == NODE_FILE && node->size > SCAN_PIECE &&
			 !fill_file(self, create_file(self->destination.tree, node->path, node), node, 0, 0, NULL, err))
			return false;
	}
	return place_staged(self, &staged, err);
}

static bool make_symlinks(const struct extractor *self, const struct node_list *tree, struct error *err)
{
	for (size_t i = 0; i < tree->count; i++) {
		const struct node *node = tree->items[i];

		if (!cancel_check(err))
			return false;
		if (node->type == NODE_SYMLINK && symlinkat(node->target, self->destination.tree, node->path) != 0)
			return error_errno(err, "create the symlink %s", node->path);
	}
	return true;
}

/* For what is not written in one go. A tree that is there already has had its files' times compared. */
static bool set_times(struct extractor *self, const struct node_list *tree, struct error *err)
{
	for (size_t i = 1; i < tree->count; i++) {
		const struct node *node = tree->items[i];
		struct stat status;

		if (node->type == NODE_SPECIAL ||
		    (node->type == NODE_FILE && (node->size <= SCAN_PIECE || self->destination.filled)))
			continue;
		if (!cancel_check(err))
			return false;
		int root = destination_root_of(&self->destination, node->path);
		time_t mtime = extracted_time(self->image, node);

		if (self->destination.filled && fstatat(root, node->path, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
		    status.st_mtime == mtime)
			continue;
		if (utimensat(root, node->path, ONLY_MTIME(mtime), AT_SYMLINK_NOFOLLOW) != 0 &&
		    !time_not_set(self, node, err))
			return false;
	}
	return true;
}

static bool write_or_compare(struct extractor *self, struct scan *scan, struct error *err)
{
	if (!self->destination.filled) {
		scan->sink = &self->sink;
		return scan_run_checked(scan, err) && make_symlinks(self, &scan->tree, err);
	}
	if (!extracted_check(scan, &self->destination, err))
		return false;
	report_notice(self->report, "%s has this image's files already", self->destination.path);
	return true;
}

bool dataset_extract(struct image *image, const char *dir, struct report *report, struct dataset_totals *totals,
		     struct error *err)
{
	struct extractor self = { .sink = { "extracting", stage_file, prepare_tree, write_file },
				  .image = image,
				  .report = report };
	SCOPED(scan) scan = { .image = image, .report = report };
	bool ok = destination_open(&self.destination, dir, report, err) && write_or_compare(&self, &scan, err) &&
		  set_times(&self, &scan.tree, err) && destination_publish(&self.destination, err);

	destination_close(&self.destination);
	/* This may fail, as the top of a volume is often another user's. */
	if (ok)
		utimensat(AT_FDCWD, dir, ONLY_MTIME(FILE_TIME_FIXED), 0);
	*totals = scan.totals;
	return ok;
}
