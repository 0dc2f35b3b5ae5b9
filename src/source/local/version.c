/* Decides when a local file's times can be trusted to show every change. */
#include <fcntl.h>

#include "local.h"

/* Some filesystems keep times this coarsely, so a second write within it could leave them as they were. */
#define CLOCK_GRAIN_SECONDS 2
#define NAMED_WRITERS 10
/* A file of up to this size is closed right after its first read. */
#define READ_AT_ONCE (8 * KiB)

/* mtime can be set back, but doing so moves ctime. */
uint64_t local_stamp(const struct stat *status)
{
	const uint64_t fields[] = { status->st_ino,          status->st_size,        status->st_mtim.tv_sec,
				    status->st_mtim.tv_nsec, status->st_ctim.tv_sec, status->st_ctim.tv_nsec };

	return hash64(fields, sizeof(fields));
}

static bool is_later(struct timespec a, struct timespec b)
{
	return a.tv_sec != b.tv_sec ? a.tv_sec > b.tv_sec : a.tv_nsec > b.tv_nsec;
}

/*
 * A mounted image can match another in every inode and time, and differ in content, because its ctimes are made up. A
 * ctime at the epoch is taken as made up. On a filesystem that may pass on another's times, so is one that only repeats
 * an mtime of whole seconds.
 */
static bool has_reliable_ctime(const struct local_source *local, const struct stat *status)
{
	enum ctime_kind kind = status->st_dev == local->device ? local->ctime_kind : CTIME_UNSURE;
	bool repeats_mtime = status->st_ctim.tv_sec == status->st_mtim.tv_sec && !status->st_ctim.tv_nsec;

	return status->st_ctim.tv_sec > 1 && (kind == CTIME_KEPT || (kind == CTIME_UNSURE && !repeats_mtime) ||
					      (kind == CTIME_MEMORY && !is_later(status->st_atim, status->st_ctim)));
}

bool local_is_version_void(const struct entry *entry)
{
	struct local_source *local = (struct local_source *)entry->source;
	bool found = false;

	if (local->has_invalid_stamps) {
		pthread_mutex_lock(&local->lock);
		found = hash_table_find(&local->invalid_stamps, HASH_KEY(entry->locator)) != NULL;
		pthread_mutex_unlock(&local->lock);
	}
	return found;
}

static void invalidate_version(struct local_source *local, const struct entry *entry)
{
	AUTO_FREE char *name = source_describe(entry);
	size_t count;
	bool found;

	pthread_mutex_lock(&local->lock);
	count = local->invalid_stamps.count;
	found = hash_table_find(&local->invalid_stamps, HASH_KEY(entry->locator)) != NULL;
	if (!found) {
		hash_table_add(&local->invalid_stamps, &entry->locator);
		local->has_invalid_stamps = true;
	}
	pthread_mutex_unlock(&local->lock);
	if (!found)
		report_say(local->context->report, count < NAMED_WRITERS ? REPORT_WARNING : REPORT_DETAIL,
			   "%s is open for writing, so the next build reads it again", name);
}

/*
 * A write through a mapping changes the file's times only when it makes a clean page dirty. If nobody has the file open
 * for writing now, the next write will do so. If we cannot tell, writing the dirty pages back has the same effect. That
 * does nothing on a tmpfs, but there reading another user's file moves its atime, after which its version is not
 * trusted.
 */
void local_check_writers(struct local_source *local, const struct entry *entry, int fd)
{
	enum file_writers writers = entry->version ? file_writers(fd, entry->size <= READ_AT_ONCE) : WRITERS_NONE;

	if (writers == WRITERS_SOME)
		invalidate_version(local, entry);
	else if (writers == WRITERS_UNKNOWN)
		file_write_back(fd);
}

static void check_writers_now(struct local_source *local, struct entry *entry)
{
	AUTO_FD int fd = openat(local->source.lone ? AT_FDCWD : local->root,
				local->source.lone ? local->path : entry->origin, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

	if (fd >= 0)
		local_check_writers(local, entry, fd);
	if (local_is_version_void(entry))
		entry->version = 0;
}

void local_describe_file(struct local_source *local, const struct stat *status, struct entry *entry)
{
	bool has_settled = status->st_ctim.tv_sec + CLOCK_GRAIN_SECONDS <= local->listed_at;

	entry->type = ENTRY_FILE;
	entry->source = &local->source;
	entry->size = (uint64_t)status->st_size;
	entry->executable = status->st_mode & S_IXUSR;
	entry->other_device = status->st_dev != local->device;
	entry->locator = local_stamp(status);
	entry->version = has_settled && has_reliable_ctime(local, status) ? entry->locator : 0;
	/* An archive's version becomes that of its members before it is read. */
	if (entry->version && entry->size && (local->source.lone || local->options->extract))
		check_writers_now(local, entry);
}
