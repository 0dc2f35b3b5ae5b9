/* Whether entries that were not read are still as they were listed. */
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "databake/base/pool.h"
#include "databake/tree/path.h"
#include "nfs.h"

/* A lookup takes a request or more, in which a listing shows about this many bytes of a directory. */
#define DIR_BYTES_PER_LOOKUP KiB
#define RUN_MIN 8

/* Neighbours in one directory. Those that its listing shows unchanged are set to NULL. */
struct run {
	struct entry **entries;
	size_t count;
};

static bool is_same_file(const struct entry *entry, const struct nfs_status *status)
{
	return S_ISREG(status->mode) && entry->executable == !!(status->mode & S_IXUSR) &&
	       (entry->size ? status->stamp == nfs_source_stamp(entry) : !status->size);
}

static bool check_link(const struct entry *entry, const struct linked_file *link, size_t size, struct error *err)
{
	AUTO_FREE char *target = share_read_link(link->share, link->path, size, err);

	return target && (strcmp(target, entry->target) == 0 || source_changed(err));
}

/* What would be left out does not count. */
static bool check_empty(const struct entry *entry, const struct linked_file *dir, struct error *err)
{
	AUTO(nfsdir) *names = share_list(dir->share, dir->path, err);
	struct nfs_status status;

	for (const char *name; names && (name = nfsdir_next(names, &status));) {
		AUTO_FREE char *origin = path_join(entry->origin, name);

		if (!S_ISFIFO(status.mode) && ignore_filter_decide(&((struct nfs_source *)entry->source)->ignore,
								   origin, S_ISDIR(status.mode)) == VERDICT_TAKEN)
			return source_changed(err);
	}
	return names != NULL;
}

static bool check_entry(const struct entry *entry, struct error *err)
{
	AUTO_FREE char *path = NULL;
	struct linked_file file = nfs_source_locate(entry, &path);
	struct nfs_status status;

	if (!share_stat(file.share, file.path, &status, err))
		return (err->errnum == ENOENT || err->errnum == ENOTDIR) && source_changed(err);
	if (entry->type == ENTRY_SYMLINK && S_ISLNK(status.mode))
		return check_link(entry, &file, status.size, err);
	if (entry->type == ENTRY_DIR && S_ISDIR(status.mode))
		return check_empty(entry, &file, err);
	return (entry->type == ENTRY_FILE && is_same_file(entry, &status)) || source_changed(err);
}

static size_t dir_length(const struct entry *entry)
{
	return (size_t)(path_name(entry->origin) - entry->origin);
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(path_name((*(struct entry *const *)a)->origin), path_name((*(struct entry *const *)b)->origin));
}

/* Whatever fails here is left to check_entry(), which explains it. */
static bool check_run(void *context, size_t index, struct error *err)
{
	const struct run run = ((const struct run *)context)[index];
	const struct nfs_source *source = (const struct nfs_source *)run.entries[0]->source;
	AUTO_FREE char *origin = string_copy_n(run.entries[0]->origin, MAX(dir_length(run.entries[0]), 1) - 1);
	AUTO_FREE char *path = path_join(source->root, origin);
	AUTO_FREE bool *same = memory_zeroed(run.count, sizeof(*same));
	AUTO(nfsdir) *names = NULL;
	struct nfs_status status;

	if (!share_stat(source->share, path, &status, err))
		return err->errnum != 0;
	if (status.size > run.count * DIR_BYTES_PER_LOOKUP)
		return true;
	if (!(names = share_list(source->share, path, err)))
		return err->errnum != 0;
	qsort(run.entries, run.count, sizeof(*run.entries), compare_names);
	for (struct entry wanted, *key = &wanted; (wanted.origin = nfsdir_next(names, &status));) {
		struct entry **found = bsearch(&key, run.entries, run.count, sizeof(*found), compare_names);

		if (found)
			same[found - run.entries] = (*found)->type == ENTRY_FILE && is_same_file(*found, &status);
	}
	for (size_t i = 0; i < run.count; i++)
		if (same[i])
			run.entries[i] = NULL;
	return true;
}

static bool are_neighbours(const struct entry *a, const struct entry *b)
{
	return !a->linked && !b->linked && dir_length(a) == dir_length(b) &&
	       memcmp(a->origin, b->origin, dir_length(a)) == 0;
}

bool nfs_source_check_unchanged(struct source *self, struct entry *const *entries, size_t count, struct error *err)
{
	AUTO_FREE struct entry **left =
		memcpy(memory_resize(NULL, count, sizeof(*left)), entries, count * sizeof(*left));
	AUTO_FREE struct run *runs = memory_zeroed(count / RUN_MIN + 1, sizeof(*runs));
	size_t run_count = 0, left_count = 0;

	for (size_t start = 0, end = 1; start < count; start = end++) {
		while (end < count && are_neighbours(left[start], left[end]))
			end++;
		if (end - start >= RUN_MIN)
			runs[run_count++] = (struct run){ left + start, end - start };
	}
	if (!pool_each(SHARE_CONNECTIONS, run_count, check_run, runs, err))
		return error_wrap(err, "%s", self->uri);
	for (size_t i = 0; i < count; i++)
		if (left[i])
			left[left_count++] = left[i];
	return source_check_each(left, left_count, SHARE_CONNECTIONS, check_entry, err);
}
