/* No marker says that an extraction is done: it would lie among the data, and would outlast a change to that. */
#include "extracted.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "databake/base/cancel.h"
#include "databake/base/pool.h"
#include "databake/io/file.h"
#include "databake/io/machine.h"
#include "databake/tree/path.h"
#include "layer_reader.h"

#define COMPARE_BUFFER (256 * KiB)

/* A tar's file is read before it is known where, if anywhere, the tree has it. */
struct member {
	uint64_t id;
	uint32_t layer;
	struct digest digest;
};

struct comparison {
	struct scan_sink sink;
	const struct image *image;
	const struct destination *destination;
	const struct node_list *tree;
	atomic_bool drops_attributes; /* the filesystem does not keep modes or times */

	pthread_mutex_t lock; /* guards the rest */
	struct {
		struct member *items;
		size_t count, capacity;
	} members;
	bool refused;
	struct error refusal; /* kept here, as the scan would put a layer's name before it */
};

static bool refuse(struct comparison *self, const char *path, const char *fault, struct error *err)
{
	error_set(err, "%s is not empty, and is not this image's tree: %s %s", self->destination->path, path, fault);
	error_hint(err, "name a new or empty directory; to extract another version here, remove the old one first");
	pthread_mutex_lock(&self->lock);
	if (!self->refused)
		self->refusal = *err;
	self->refused = true;
	pthread_mutex_unlock(&self->lock);
	return false;
}

static bool unreadable(const struct comparison *self, const char *path, struct error *err)
{
	return error_errno(err, "read %s/%s", self->destination->path, path);
}

static int open_file(const struct comparison *self, const struct node *file, struct error *err)
{
	int fd = openat(destination_root_of(self->destination, file->path), file->path,
			O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

	if (fd < 0)
		unreadable(self, file->path, err);
	return fd;
}

static bool compare_content(struct scan_sink *sink, const struct node *file, uint64_t offset, uint64_t length,
			    struct reader *content, struct error *err)
{
	struct comparison *self = (struct comparison *)sink;
	AUTO_FD int fd = cancel_check(err) ? open_file(self, file, err) : -1;
	size_t step = MIN(length, COMPARE_BUFFER);
	AUTO_FREE char *wanted = memory_resize(NULL, 2, step + 1);
	char *found = wanted + step;

	for (; fd >= 0 && length; length -= step, offset += step) {
		step = MIN(length, step);
		if (!reader_exactly(content, wanted, step, err))
			return false;
		if (!file_read_at(fd, found, step, offset, err))
			return error_wrap(err, "%s/%s", self->destination->path, file->path);
		if (memcmp(wanted, found, step) != 0)
			return refuse(self, file->path, "has other content", err);
	}
	return fd >= 0;
}

static bool hash_member(struct scan_sink *sink, const struct node *file, struct reader *content, struct error *err)
{
	struct comparison *self = (struct comparison *)sink;
	struct member member = { file->id, file->layer };

	if (!hash_content(content, &member.digest, err))
		return false;
	pthread_mutex_lock(&self->lock);
	LIST_PUSH(&self->members, member);
	pthread_mutex_unlock(&self->lock);
	return true;
}

static int compare_members(const void *first, const void *second)
{
	const struct member *a = first, *b = second;

	return a->layer != b->layer ? (a->layer > b->layer) - (a->layer < b->layer) : (a->id > b->id) - (a->id < b->id);
}

static bool check_member(struct comparison *self, const struct node *file, struct error *err)
{
	const struct member *member = bsearch(&(struct member){ file->id, file->layer }, self->members.items,
					      self->members.count, sizeof(*member), compare_members);
	AUTO_FD int fd = open_file(self, file, err);
	AUTO(reader) *content = fd < 0 ? NULL : reader_of_file(fd, 0, file->size);
	struct digest digest;

	return content && hash_content(content, &digest, err) &&
	       ((member && digest_equal(&digest, &member->digest)) ||
		refuse(self, file->path, "has other content", err));
}

time_t extracted_time(const struct image *image, const struct node *node)
{
	return layer_node_time(&image->layers[node->layer], node);
}

static bool same_attributes(const struct comparison *self, const struct node *file, const struct stat *status)
{
	return file->executable == !!(status->st_mode & S_IXUSR) &&
	       status->st_mtime == extracted_time(self->image, file);
}

/* SMB shares and mounted buckets do not keep modes or times. A new file shows whether this filesystem does. */
static bool drops_attributes(struct comparison *self, const struct node *file)
{
	struct stat status;

	if (self->drops_attributes)
		return true;
	AUTO_FD int fd = file_open_unnamed(self->destination->path, &(struct error){ 0 });

	if (fd < 0)
		return false;
	fchmod(fd, file->executable ? 0700 : 0600);
	futimens(fd, ONLY_MTIME(extracted_time(self->image, file)));
	if (fstat(fd, &status) == 0 && !same_attributes(self, file, &status))
		self->drops_attributes = true;
	return self->drops_attributes;
}

static bool check_file(struct comparison *self, const struct node *file, const struct stat *status, struct error *err)
{
	if ((uint64_t)status->st_size != file->size)
		return refuse(self, file->path, "has another size", err);
	if (!same_attributes(self, file, status) && !drops_attributes(self, file))
		return refuse(self, file->path, "has another time or mode", err);
	return layer_kind(&self->image->layers[file->layer]) != LAYER_TAR || check_member(self, file, err);
}

static bool check_symlink(struct comparison *self, int root, const struct node *link, struct error *err)
{
	char target[PATH_LENGTH_LIMIT + 2] = { 0 };

	if (readlinkat(root, link->path, target, sizeof(target) - 1) < 0)
		return unreadable(self, link->path, err);
	return strcmp(target, link->target) == 0 || refuse(self, link->path, "has another target", err);
}

/* Whether the directory holds only names of the tree. A name that has yet to be moved in must not be taken. */
static bool check_names(struct comparison *self, const struct node_list *tree, int root, const char *dir,
			struct error *err)
{
	SCOPED(strings) names = { 0 };

	if (!dir_list(root, *dir ? dir : ".", &names))
		return unreadable(self, dir, err);
	for (size_t i = 0; i < names.count; i++) {
		AUTO_FREE char *path = path_join(dir, names.items[i]);
		const struct node *node = node_list_find(tree, path);

		if (root == self->destination->dir && destination_ignores(path))
			continue;
		if (!node || node->type == NODE_SPECIAL || destination_root_of(self->destination, path) != root)
			return refuse(self, path, "is not from the image", err);
	}
	return true;
}

static bool check_node(void *context, size_t index, struct error *err)
{
	static const mode_t types[] = { [NODE_FILE] = S_IFREG, [NODE_DIR] = S_IFDIR, [NODE_SYMLINK] = S_IFLNK };
	struct comparison *self = context;
	const struct node *node = self->tree->items[index];
	int root = destination_root_of(self->destination, node->path);
	struct stat status;

	if (!*node->path || node->type >= COUNT_OF(types))
		return true;
	if (!cancel_check(err))
		return false;
	if (fstatat(root, node->path, &status, AT_SYMLINK_NOFOLLOW) != 0)
		return errno == ENOENT || errno == ENOTDIR ? refuse(self, node->path, "is missing", err)
							   : unreadable(self, node->path, err);
	if ((status.st_mode & S_IFMT) != types[node->type])
		return refuse(self, node->path, "has another type", err);
	if (node->type == NODE_DIR)
		return check_names(self, self->tree, root, node->path, err);
	return node->type == NODE_FILE ? check_file(self, node, &status, err) : check_symlink(self, root, node, err);
}

static bool check_tree(struct scan_sink *sink, const struct node_list *tree, struct error *err)
{
	struct comparison *self = (struct comparison *)sink;
	const struct destination *destination = self->destination;

	self->tree = tree;
	if (self->members.count)
		qsort(self->members.items, self->members.count, sizeof(struct member), compare_members);
	return destination_check_tree(tree, err) && check_names(self, tree, destination->dir, "", err) &&
	       (destination->whole < 0 || check_names(self, tree, destination->whole, "", err)) &&
	       pool_each(machine_cores(), tree->count, check_node, self, err);
}

/* Listing a tar layer takes a whole download. The sibling's listing can refuse other files without one. */
static bool check_by_sibling(struct comparison *self, struct image *image, struct error *err)
{
	SCOPED(node_list) owner = { 0 };
	SCOPED(node_list) top = { 0 };
	const struct node *root;
	struct image *sibling;
	struct error ignored;

	if (!image_by_ranges(image, &sibling, &ignored) || !sibling || sibling == image ||
	    !(root = image_find(sibling, "/", true, &owner, &ignored)) ||
	    !image_list(sibling, root, false, &top, &ignored))
		return true;
	return check_names(self, &top, self->destination->dir, "", err);
}

bool extracted_check(struct scan *scan, const struct destination *destination, struct error *err)
{
	struct comparison self = { .sink = { "comparing", hash_member, check_tree, compare_content },
				   .image = scan->image,
				   .destination = destination,
				   .lock = PTHREAD_MUTEX_INITIALIZER };

	scan->sink = &self.sink;
	bool same = check_by_sibling(&self, scan->image, err) && scan_run_checked(scan, err);

	scan->sink = NULL;
	if (self.refused)
		*err = self.refusal;
	free(self.members.items);
	return same;
}
