/* Lists a local directory. Directories are read in parallel, and so are the names of one large directory. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "../secrets.h"
#include "../traversal.h"
#include "databake/base/cancel.h"
#include "databake/base/text.h"
#include "databake/tree/annex.h"
#include "databake/tree/path.h"
#include "databake/tree/resolve.h"
#include "local.h"

#define BATCH_BYTES (64 * KiB)
#define SHARE_BATCH_BYTES KiB

/* A file or directory that is known by its inode, whatever its name. */
struct known_file {
	dev_t device;
	ino_t inode;
	enum known_kind {
		KNOWN_NONE,
		KNOWN_OCCUPIED,
		KNOWN_OWN,
		KNOWN_CREDENTIALS
	} kind;
};

struct walk {
	struct local_source *local;
	struct {
		struct known_file *items;
		size_t count, capacity;
	} known;
	uid_t user;
	char *real_top; /* as real_path() gives it; NULL unless symlinks are followed */
};

/* A name in an open directory. */
struct place {
	int dir;
	const char *name;
	struct stat status;
	bool is_link;                       /* even if it was followed */
	char target[PATH_LENGTH_LIMIT + 2]; /* of a symlink */
};

static uint64_t identity_of(const struct stat *status)
{
	return hash64_pair(status->st_dev, status->st_ino);
}

static bool cannot_read(const struct local_source *local, const char *path, struct error *err)
{
	int cause = errno;
	AUTO_FREE char *whole = path_join(local->source.uri, path);

	errno = cause;
	error_errno(err, "read %s", whole);
	return cause == EACCES && error_hint(err, "run as a user who may read it, or leave it out with --exclude");
}

/* The object itself is no link, which could lead to any file. */
static bool stat_stored(const struct place *place, const char *dir, struct stat *status)
{
	AUTO_FREE char *path = path_join(*place->target == '/' ? "" : dir, place->target);

	return fstatat(place->dir, path, status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(status->st_mode);
}

/*
 * Fills in what the name stands for in the image; on failure errno says why. A git-annex link whose content is absent
 * stays a link, which the listing explains.
 */
static bool inspect(const struct local_source *local, struct place *place)
{
	struct stat behind;
	ssize_t length;

	place->status.st_mode = 0;
	if (fstatat(place->dir, place->name, &place->status, AT_SYMLINK_NOFOLLOW) < 0)
		return false;
	place->is_link = S_ISLNK(place->status.st_mode);
	if (!place->is_link)
		return true;
	length = readlinkat(place->dir, place->name, place->target, sizeof(place->target) - 1);
	if (length < 0)
		return false;
	place->target[length] = '\0';

	AUTO_FREE char *dir = string_copy_n(place->name, (size_t)(path_name(place->name) - place->name));

	if (local->follow || local->source.lone) {
		if (fstatat(place->dir, place->name, &behind, 0) < 0)
			return (errno == ENOENT || errno == ENOTDIR) && annex_is_link(place->target);
		place->status = behind;
	} else if (is_annex_or_dvc_link(place->target) && stat_stored(place, dir, &behind)) {
		place->status = behind;
	}
	return true;
}

static enum known_kind known_kind_of(const struct walk *walk, const struct stat *status)
{
	for (size_t i = 0; i < walk->known.count; i++)
		if (walk->known.items[i].inode == status->st_ino && walk->known.items[i].device == status->st_dev)
			return walk->known.items[i].kind;
	return KNOWN_NONE;
}

static bool enter_dir(const struct walk *walk, const struct traversal_dir *parent, struct traversal_dir dir,
		      struct traversal_batch *batch, struct error *err)
{
	for (const struct traversal_dir *above = parent; above; above = above->parent) {
		if (above->identity == dir.identity) {
			error_set(err, "%s in %s leads back to a directory above it, in an endless loop", dir.origin,
				  walk->local->source.uri);
			return error_hint(err, "remove that symlink, or leave it out with --exclude");
		}
	}
	traversal_enter(batch, dir);
	return true;
}

/* Finds an unreadable file before anything is uploaded. The mode spares most files the system call. */
static bool is_readable(const struct walk *walk, const struct place *place)
{
	return !walk->user || place->status.st_mode & (place->status.st_uid == walk->user ? S_IRUSR : S_IROTH) ||
	       faccessat(place->dir, place->name, R_OK, AT_EACCESS) == 0;
}

/* Fails, unless the name would be left out anyway. */
static bool cannot_inspect(const struct walk *walk, const struct place *place, const char *path,
			   struct traversal_batch *batch, struct error *err)
{
	bool dangles = S_ISLNK(place->status.st_mode) && (errno == ENOENT || errno == ENOTDIR || errno == ELOOP);

	cannot_read(walk->local, path, err);
	if (dangles) {
		err->errnum = 0;
		error_hint(err, "it is a symlink that leads nowhere; --exclude leaves it out");
	}
	/* What --include drops as a file could be a directory of files that it takes. */
	return !traversal_wants(batch, path, false) &&
	       (dangles || err->errnum == ENOENT ||
		ignore_filter_decide(&walk->local->ignore, path, true) != VERDICT_TAKEN);
}

static bool refuse_output(const struct walk *walk, const char *path, struct error *err)
{
	error_of_kind(err, ERROR_USAGE, "an output would replace %s in %s, which is not an earlier output", path,
		      walk->local->source.uri);
	return error_hint(err, "give the output another name");
}

/* The path from the machine's root, with no symlink in it and no leading slash. NULL on failure. */
static char *real_path(const struct local_source *local, const char *origin)
{
	AUTO_FREE char *path = path_join(local->path, origin), *real = realpath(path, NULL);

	return real ? string_copy(real + 1) : NULL;
}

struct lookup {
	const struct walk *walk;
	bool met_secret;
};

static bool look_up(void *context, const char *path, const char *rest, struct path_info *info, struct error *err)
{
	struct lookup *lookup = context;
	AUTO_FREE char *absolute = path_join("/", path);
	char target[PATH_LENGTH_LIMIT + 1];
	ssize_t length = readlink(absolute, target, sizeof(target));

	(void)rest, (void)err;
	/* The kernel has followed this link already, so all that it passes through exists. */
	info->is_directory = length < 0;
	info->target = length < 0 ? NULL : string_copy_n(target, (size_t)length);
	lookup->met_secret |=
		ignore_filter_is_secret(&lookup->walk->local->ignore, lookup->walk->real_top, path, info->is_directory);
	return true;
}

/* Whether following symlinks has led to, or through, a well-known secret that is left out under its own name. */
static bool reaches_secret(const struct walk *walk, const char *real_dir, const struct place *place)
{
	const struct ignore_filter *ignore = &walk->local->ignore;
	struct lookup lookup = { walk };
	const struct resolver resolver = { look_up, &lookup, .in_root = true };
	struct error ignored;

	/* A secret directory is listed only if it was taken back, with all that it holds. */
	if (!real_dir || ignore_filter_is_secret(ignore, walk->real_top, real_dir, true))
		return false;
	AUTO_FREE char *real = place->is_link ? resolve_path(&resolver, real_dir, place->name, &ignored)
					      : path_join(real_dir, place->name);

	return lookup.met_secret ||
	       (real && ignore_filter_is_secret(ignore, walk->real_top, real, S_ISDIR(place->status.st_mode)));
}

static bool visit_name(const struct walk *walk, const struct traversal_dir *dir, int fd, const char *real_dir,
		       const char *path, struct traversal_batch *batch, struct error *err)
{
	struct entry entry = { .origin = path, .type = ENTRY_SYMLINK };
	struct place place;
	const struct stat *status = &place.status;
	enum known_kind known;

	place.dir = fd;
	place.name = path_name(path);
	if (!inspect(walk->local, &place))
		return cannot_inspect(walk, &place, path, batch, err);
	if (!traversal_wants(batch, path, S_ISDIR(status->st_mode)))
		return true;
	known = known_kind_of(walk, status);
	if (known == KNOWN_OCCUPIED)
		return refuse_output(walk, path, err);
	bool secret = known == KNOWN_CREDENTIALS || reaches_secret(walk, real_dir, &place);

	if (known == KNOWN_OWN || (secret && !ignore_filter_takes_back(&walk->local->ignore, path))) {
		traversal_leave_out(batch, path, known == KNOWN_OWN ? VERDICT_OWN : VERDICT_SECRET);
		return true;
	}
	if (S_ISDIR(status->st_mode))
		return enter_dir(walk, dir, (struct traversal_dir){ .origin = path, .identity = identity_of(status) },
				 batch, err);
	if (!S_ISREG(status->st_mode) && !S_ISLNK(status->st_mode)) {
		traversal_leave_out(batch, path, VERDICT_SPECIAL);
		return true;
	}
	if (S_ISLNK(status->st_mode))
		entry.target = place.target;
	else if (is_readable(walk, &place))
		local_describe_file(walk->local, status, &entry);
	else
		return cannot_read(walk->local, path, err);
	traversal_add(batch, &entry);
	return true;
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/*
 * Each name ends with a NUL, and an empty one ends the list. In order, they leave little to do for the sort of the
 * whole listing, which nothing else overlaps.
 */
static bool visit_names(const struct walk *walk, const struct traversal_dir *dir, int fd, const char *names,
			struct traversal_batch *batch, struct error *err)
{
	SCOPED(buffer) path = { 0 };
	struct {
		const char **items;
		size_t count, capacity;
	} sorted = { 0 };
	AUTO_FREE char *real_dir = walk->real_top ? real_path(walk->local, dir->origin) : NULL;
	size_t base;
	bool ok = true;

	for (; *names; names += strlen(names) + 1)
		LIST_PUSH(&sorted, names);
	if (sorted.count)
		qsort(sorted.items, sorted.count, sizeof(*sorted.items), compare_names);
	buffer_format(&path, "%s%s", dir->origin, *dir->origin ? "/" : "");
	base = path.size;
	for (size_t i = 0; ok && i < sorted.count; i++) {
		buffer_truncate(&path, base);
		buffer_add_string(&path, sorted.items[i]);
		ok = cancel_check(err) && visit_name(walk, dir, fd, real_dir, path.data, batch, err);
	}
	free(sorted.items);
	return ok;
}

static bool is_special(unsigned char type)
{
	return type == DT_SOCK || type == DT_FIFO || type == DT_CHR || type == DT_BLK;
}

/* NULL at the end, when errno is 0 unless the directory could not be read. */
static const struct dirent *next_name(DIR *dir)
{
	const struct dirent *item;

	do {
		errno = 0;
		item = readdir(dir);
	} while (item && (strcmp(item->d_name, ".") == 0 || strcmp(item->d_name, "..") == 0));
	return item;
}

static DIR *open_dir(const struct local_source *local, const char *origin)
{
	int fd = openat(local->root, *origin ? origin : ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *dir = fd < 0 ? NULL : fdopendir(fd);

	if (!dir)
		file_release(&fd);
	return dir;
}

static bool read_dir(const struct walk *walk, const struct traversal_dir *dir, DIR *stream,
		     struct traversal_batch *batch, struct error *err)
{
	SCOPED(buffer) names = { 0 };
	const struct dirent *item;
	bool empty = true;

	while ((item = next_name(stream))) {
		empty &= is_special(item->d_type);
		buffer_add(&names, item->d_name, strlen(item->d_name) + 1);
		if (names.size >= (walk->local->on_share ? SHARE_BATCH_BYTES : BATCH_BYTES))
			traversal_defer(batch, buffer_take(&names));
	}
	if (errno)
		return cannot_read(walk->local, dir->origin, err);
	if (empty && *dir->origin)
		traversal_add(batch, &(struct entry){ .origin = dir->origin, .type = ENTRY_DIR });
	return visit_names(walk, dir, dirfd(stream), buffer_text(&names), batch, err);
}

static bool list_dir(void *context, const struct traversal_dir *dir, const char *names, struct traversal_batch *batch,
		     struct error *err)
{
	const struct walk *walk = context;
	DIR *stream = open_dir(walk->local, dir->origin);
	bool ok;

	if (!stream)
		return cannot_read(walk->local, dir->origin, err);
	ok = names ? visit_names(walk, dir, dirfd(stream), names, batch, err) : read_dir(walk, dir, stream, batch, err);
	closedir(stream);
	return ok;
}

/* A mounted share answers a stat from its cache, but asks the server when a directory is opened. */
static bool stamp_dir(void *context, const struct traversal_dir *dir, struct dir_stamp *stamp, struct error *err)
{
	const struct local_source *local = ((const struct walk *)context)->local;
	AUTO_FD int fd = openat(local->root, *dir->origin ? dir->origin : ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0)
		return cannot_read(local, dir->origin, err);
	*stamp = (struct dir_stamp){ local_stamp(&status), status.st_ctim };
	return true;
}

static bool load_ignore_rules(struct local_source *local, struct error *err)
{
	AUTO_FD int fd = openat(local->root, IGNORE_FILE, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0)
		return errno == ENOENT || cannot_read(local, IGNORE_FILE, err);
	return ignore_filter_load(&local->ignore, reader_of_file(fd, 0, (uint64_t)status.st_size), err);
}

static void add_known(struct walk *walk, const struct strings *paths, enum known_kind kind)
{
	struct stat status;

	for (size_t i = 0; paths && i < paths->count; i++)
		if (stat(paths->items[i], &status) == 0 && (kind != KNOWN_CREDENTIALS || S_ISREG(status.st_mode)))
			LIST_PUSH(&walk->known, ((struct known_file){ status.st_dev, status.st_ino, kind }));
}

bool local_walk(struct local_source *local, struct error *err)
{
	static const struct traversal_ops ops = { stamp_dir, list_dir };
	const struct source_context *context = local->context;
	struct walk walk = { .local = local, .user = geteuid() };
	const struct traversal_options options = { &ops, &walk, &local->source, &local->ignore,
						   local->on_share ? MAX(context->jobs, SHARE_THREADS)
								   : context->jobs };
	SCOPED(strings) credentials = { 0 };
	struct stat status;
	bool ok;

	if (fstat(local->root, &status) < 0)
		return cannot_read(local, "", err);
	secrets_find_files(context->environment, &credentials);
	walk.real_top = local->follow ? real_path(local, "") : NULL;
	add_known(&walk, context->occupied_paths, KNOWN_OCCUPIED);
	add_known(&walk, &context->own_paths, KNOWN_OWN);
	add_known(&walk, &credentials, KNOWN_CREDENTIALS);
	ok = load_ignore_rules(local, err) &&
	     traverse_tree(&options, (struct traversal_dir){ .origin = "", .identity = identity_of(&status) }, err);
	free(walk.known.items);
	free(walk.real_top);
	return ok;
}

/* What would be left out, as the build's own temporary files are, does not count. */
static bool is_still_empty(struct local_source *local, const char *origin)
{
	DIR *dir = open_dir(local, origin);
	bool empty = dir != NULL;

	for (const struct dirent *item; empty && (item = next_name(dir));) {
		AUTO_FREE char *path = path_join(origin, item->d_name);

		empty = is_special(item->d_type) || text_after(item->d_name, DRAFT_PREFIX) ||
			ignore_filter_decide(&local->ignore, path, item->d_type == DT_DIR) != VERDICT_TAKEN;
	}
	if (dir)
		closedir(dir);
	return empty;
}

static bool check_entry(const struct entry *entry, struct error *err)
{
	struct local_source *local = (struct local_source *)entry->source;
	struct place place;
	const struct stat *status = &place.status;
	bool same;

	place.dir = local_dir_of(local, entry->origin, &place.name);
	if (place.dir == -1 || !inspect(local, &place))
		return errno == ENOENT || errno == ENOTDIR ? source_changed(err) : error_errno(err, "stat");
	if (entry->type == ENTRY_DIR)
		same = S_ISDIR(status->st_mode) && is_still_empty(local, entry->origin);
	else if (entry->type == ENTRY_SYMLINK)
		same = S_ISLNK(status->st_mode) && strcmp(place.target, entry->target) == 0;
	else
		same = S_ISREG(status->st_mode) && entry->executable == !!(status->st_mode & S_IXUSR) &&
		       (entry->size ? local_stamp(status) == entry->locator : !status->st_size);
	return same || source_changed(err);
}

bool local_check_unchanged(struct source *source, struct entry *const *entries, size_t count, struct error *err)
{
	return source_check_each(entries, count, ((struct local_source *)source)->on_share ? SHARE_THREADS : 1,
				 check_entry, err);
}
