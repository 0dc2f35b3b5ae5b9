#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/stat.h>

#include "../traversal.h"
#include "databake/base/cancel.h"
#include "databake/layer/file_time.h"
#include "databake/tree/annex.h"
#include "databake/tree/path.h"
#include "databake/tree/resolve.h"
#include "nfs.h"

/* A file this new could change again within the grain of the server's times, and keep its stamp. */
#define UNSETTLED_SECONDS 2
/* A ctime further ahead shows that the clocks disagree, and is not waited for. */
#define SKEW_SECONDS 3

/* A file, directory or link: where it is on a share, and what it is called in the source. */
struct item {
	struct share *share;
	const char *path, *origin;
	const struct link_chain *links;
	struct nfs_status status;
	bool secret; /* a followed link has led to or through a well-known secret */
};

struct walk {
	struct nfs_source *source;
	bool follow;
	pthread_mutex_t lock; /* over the source's arena and export, and the one below */
	time_t settled_at;
};

static void *keep(struct walk *walk, const void *data, size_t size)
{
	pthread_mutex_lock(&walk->lock);
	void *kept = arena_alloc(&walk->source->arena, size);

	pthread_mutex_unlock(&walk->lock);
	return memcpy(kept, data, size);
}

static const char *keep_text(struct walk *walk, const char *text)
{
	return keep(walk, text, strlen(text) + 1);
}

struct lookup {
	const struct nfs_source *source; /* NULL unless secrets are watched for */
	struct share *share;
	bool met_secret;
};

static bool look_up(void *context, const char *path, const char *rest, struct path_info *info, struct error *err)
{
	struct lookup *lookup = context;
	struct nfs_status status;

	(void)rest;
	if (!share_stat(lookup->share, path, &status, err))
		return false;
	info->is_directory = S_ISDIR(status.mode);
	if (lookup->source)
		lookup->met_secret |= ignore_filter_is_secret(&lookup->source->ignore, lookup->source->root, path,
							      info->is_directory);
	if (S_ISLNK(status.mode))
		info->target = share_read_link(lookup->share, path, status.size, err);
	return info->target || !S_ISLNK(status.mode);
}

/* Returns the path that `name` in `dir` leads to, and gives its status. */
static char *resolve(struct lookup *lookup, const char *dir, const char *name, struct nfs_status *status,
		     struct error *err)
{
	const struct resolver resolver = { look_up, lookup, share_top(lookup->share) };
	AUTO_FREE char *path = resolve_path(&resolver, dir, name, err);

	return path && share_stat(lookup->share, path, status, err) ? TAKE(path) : NULL;
}

static struct entry entry_of(struct walk *walk, const struct item *item, enum entry_type type)
{
	struct entry entry = { .origin = item->origin,
			       .source = &walk->source->base,
			       .locator = type == ENTRY_FILE ? item->status.stamp : 0,
			       .type = type,
			       .linked = walk->follow || item->share != walk->source->share };

	if (entry.linked)
		entry.detail =
			keep(walk, &(struct linked_file){ entry.locator, item->share, keep_text(walk, item->path) },
			     sizeof(struct linked_file));
	return entry;
}

/* A large file's time in the image follows from its version, so the build waits until it has one. */
static uint64_t version_of(struct walk *walk, const struct nfs_status *status)
{
	time_t changed = status->changed.tv_sec;

	if (changed <= walk->source->listed_at - UNSETTLED_SECONDS)
		return status->stamp;
	if (status->size <= FILE_TIME_BUFFER_LIMIT || changed > time(NULL) + SKEW_SECONDS)
		return 0;
	pthread_mutex_lock(&walk->lock);
	walk->settled_at = MAX(walk->settled_at, changed + UNSETTLED_SECONDS);
	pthread_mutex_unlock(&walk->lock);
	return status->stamp;
}

static struct entry file_of(struct walk *walk, const struct item *item)
{
	struct entry entry = entry_of(walk, item, ENTRY_FILE);

	entry.size = item->status.size;
	entry.version = version_of(walk, &item->status);
	entry.executable = item->status.mode & S_IXUSR;
	return entry;
}

static struct share *open_export(struct walk *walk, struct error *err)
{
	struct nfs_source *source = walk->source;
	struct share *export;

	if (walk->follow)
		return source->share;
	pthread_mutex_lock(&walk->lock);
	if (!source->export)
		source->export = share_open(&source->url, source->context, true, err);
	export = source->export;
	pthread_mutex_unlock(&walk->lock);
	return export;
}

/* The store may lie above the directory that is mounted. Sets *found, unless the content is absent or out of reach. */
static bool add_stored(struct walk *walk, struct item link, const char *target, struct traversal_batch *batch,
		       bool *found, struct error *err)
{
	struct share *export = open_export(walk, err);

	if (!export)
		return false;

	const char *below = share_top(link.share) + strlen(share_top(export));
	AUTO_FREE char *name = path_join(below + (*below == '/'), link.path);
	AUTO_FREE char *dir = string_copy_n(name, (size_t)MAX(path_name(name) - name - 1, 0));
	AUTO_FREE char *path = resolve(&(struct lookup){ .share = export }, dir, path_name(name), &link.status, err);

	if (!path && !err->errnum)
		return err->kind == ERROR_FAILED;
	if (!path)
		return err->errnum == ENOENT || err->errnum == ENOTDIR || err->errnum == ELOOP || err->errnum == EXDEV;
	/* The object itself is no link, which could lead to any file. */
	*found = S_ISREG(link.status.mode) && strcmp(path_name(path), path_name(target)) == 0;
	if (*found) {
		link.share = export;
		link.path = path;

		struct entry entry = file_of(walk, &link);

		traversal_add(batch, &entry);
	}
	return true;
}

static bool add_link(struct walk *walk, const struct item *item, struct traversal_batch *batch, struct error *err)
{
	AUTO_FREE char *target = share_read_link(item->share, item->path, item->status.size, err);
	bool stored = false;

	if (!target || (is_annex_or_dvc_link(target) && !add_stored(walk, *item, target, batch, &stored, err)))
		return error_wrap(err, "read %s", item->origin);
	if (!stored) {
		struct entry entry = entry_of(walk, item, ENTRY_SYMLINK);

		entry.target = target;
		traversal_add(batch, &entry);
	}
	return true;
}

static struct traversal_dir dir_of(struct walk *walk, struct item item)
{
	item.path = keep_text(walk, item.path);
	item.origin = keep_text(walk, item.origin);
	return (struct traversal_dir){ .origin = item.origin,
				       .identity = hash64(item.path, strlen(item.path)),
				       .detail = keep(walk, &item, sizeof(item)) };
}

static bool add_item(struct walk *walk, const struct item *dir, struct item item, struct traversal_batch *batch,
		     struct error *err)
{
	if (!traversal_wants(batch, item.origin, S_ISDIR(item.status.mode)))
		return true;
	/* A secret directory is listed only if it was taken back, with all that it holds. */
	if (item.secret && !dir->secret && !ignore_filter_takes_back(&walk->source->ignore, item.origin)) {
		traversal_leave_out(batch, item.origin, VERDICT_SECRET);
		return true;
	}
	if (S_ISLNK(item.status.mode))
		return add_link(walk, &item, batch, err);
	if (S_ISREG(item.status.mode)) {
		struct entry entry = file_of(walk, &item);

		traversal_add(batch, &entry);
	} else if (!S_ISDIR(item.status.mode)) {
		traversal_leave_out(batch, item.origin, VERDICT_SPECIAL);
	} else if (strlen(item.origin) > PATH_LENGTH_LIMIT) {
		return error_set(err, "%s: the path is longer than %d bytes", item.origin, PATH_LENGTH_LIMIT);
	} else {
		traversal_enter(batch, dir_of(walk, item));
	}
	return true;
}

/* A git-annex link whose content is absent stays a link, which the listing explains. */
static bool cannot_follow(struct walk *walk, const struct item *link, struct traversal_batch *batch, struct error *err)
{
	if (!traversal_wants(batch, link->origin, false))
		return true;
	if (err->errnum == ENOENT || err->errnum == ENOTDIR) {
		AUTO_FREE char *target = share_read_link(link->share, link->path, link->status.size, err);

		if (target && annex_is_link(target))
			return add_link(walk, link, batch, err);
		/* The link is still there, so nothing has moved. */
		if (target)
			err->errnum = 0;
	}
	return error_wrap(err, "follow %s", link->origin);
}

static bool add_target(struct walk *walk, const struct item *dir, const struct item *link,
		       struct traversal_batch *batch, struct error *err)
{
	struct item item = *link;
	struct lookup lookup = { walk->source, item.share };
	AUTO_FREE char *path = resolve(&lookup, dir->path, path_name(item.path), &item.status, err);

	if (!path)
		return cannot_follow(walk, link, batch, err);
	if (S_ISDIR(item.status.mode)) {
		item.links = keep(walk, &(struct link_chain){ keep_text(walk, item.path), item.links },
				  sizeof(struct link_chain));
		if (!link_chain_check(item.links, path, err))
			return !traversal_wants(batch, item.origin, true) || error_wrap(err, "follow %s", item.origin);
	}
	item.path = path;
	item.secret = lookup.met_secret;
	return add_item(walk, dir, item, batch, err);
}

static bool cannot_list(const struct item *dir, struct error *err)
{
	return error_wrap(err, "list %s", *dir->origin ? dir->origin : "the directory");
}

static bool stamp_dir(void *context, const struct traversal_dir *listed, struct dir_stamp *stamp, struct error *err)
{
	const struct item *dir = listed->detail;
	struct nfs_status status;

	(void)context;
	if (!share_stat(dir->share, dir->path, &status, err))
		return cannot_list(dir, err);
	*stamp = (struct dir_stamp){ status.stamp, status.changed };
	return true;
}

static bool list_dir(void *context, const struct traversal_dir *listed, const char *deferred,
		     struct traversal_batch *batch, struct error *err)
{
	struct walk *walk = context;
	const struct item *dir = listed->detail;
	AUTO(nfsdir) *names = share_list(dir->share, dir->path, err);
	struct item item = { .share = dir->share, .links = dir->links };
	bool empty = true;

	(void)deferred;
	if (!names)
		return cannot_list(dir, err);
	for (const char *name; (name = nfsdir_next(names, &item.status));) {
		AUTO_FREE char *path = path_join(dir->path, name);
		AUTO_FREE char *origin = path_join(dir->origin, name);

		item.path = path;
		item.origin = origin;
		/* A server may leave the attributes out of a listing, as it does where it would refuse them. */
		if (!(item.status.mode & S_IFMT) && !share_stat(item.share, path, &item.status, err)) {
			if (err->errnum == ENOENT && !traversal_wants(batch, origin, false))
				continue;
			return error_wrap(err, "read %s", origin);
		}

		bool link = S_ISLNK(item.status.mode);

		item.secret = item.links && ignore_filter_is_secret(&walk->source->ignore, walk->source->root, path,
								    S_ISDIR(item.status.mode));
		empty = empty && !link && !S_ISREG(item.status.mode) && !S_ISDIR(item.status.mode);
		if (!cancel_check(err) || !(link && walk->follow ? add_target(walk, dir, &item, batch, err)
								 : add_item(walk, dir, item, batch, err)))
			return false;
	}
	if (empty && *dir->origin) {
		struct entry entry = entry_of(walk, dir, ENTRY_DIR);

		traversal_add(batch, &entry);
	}
	return true;
}

static bool load_rules(struct nfs_source *source, struct error *err)
{
	struct nfs_status status;
	AUTO_FREE char *path =
		resolve(&(struct lookup){ .share = source->share }, source->root, IGNORE_FILE, &status, err);

	if (!path)
		return err->kind == ERROR_MISSING;
	return ignore_filter_load(
		&source->ignore,
		nfs_source_read(&(struct linked_file){ status.stamp, source->share, path }, 0, status.size), err);
}

static bool walk_from(struct walk *walk, struct item root, struct error *err)
{
	static const struct traversal_ops ops = { stamp_dir, list_dir };
	struct nfs_source *source = walk->source;
	const struct traversal_options options = { &ops, walk, &source->base, &source->ignore, SHARE_CONNECTIONS };

	source->base.lone = S_ISREG(root.status.mode);
	if (source->base.lone) {
		root.origin = path_name(source->url.path);

		struct entry entry = file_of(walk, &root);

		return listing_add(source->ignore.listing, &entry, err);
	}
	if (!S_ISDIR(root.status.mode))
		return error_set(err, "it is a device or a socket, not a directory or a file");
	return load_rules(source, err) && traverse_tree(&options, dir_of(walk, root), err);
}

bool nfs_source_walk(struct nfs_source *source, struct error *err)
{
	struct walk walk = { source, source->options->follow_symlinks, PTHREAD_MUTEX_INITIALIZER };
	const char *inside = source->url.path + strlen(share_top(source->share)) - 1;
	struct item root = { source->share, .origin = "" };

	root.path = source->root = resolve(&(struct lookup){ .share = source->share }, "", inside, &root.status, err);
	if (!root.path)
		return err->kind == ERROR_MISSING && share_hint_at_export(err);
	if (!walk_from(&walk, root, err))
		return false;
	while (time(NULL) < walk.settled_at)
		if (!cancel_sleep(0.1, err))
			return false;
	return true;
}
