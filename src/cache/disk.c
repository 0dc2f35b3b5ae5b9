/* Setting up the directory, and taking turns at its ledger. */
#include "disk.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "databake/base/cancel.h"
#include "databake/base/text.h"
#include "databake/io/file.h"

#define PAUSE_SECONDS 1.0
#define LOCK_TIMEOUT_SECONDS 2.0
#define LOCK_NAP_MIN_MICROSECONDS 50
#define LOCK_NAP_MAX_MICROSECONDS 5000
#define AWAIT_SECONDS 0.05
/* A few stray hits must not keep a whole segment from ageing. */
#define USED_FRACTION 8

struct disk *disk_new(const struct cache_options *options, bool may_create, struct error *err)
{
	if (!*options->dir) {
		error_of_kind(err, ERROR_USAGE, "--cache-dir is empty");
		return NULL;
	}
	struct disk *disk = NEW(struct disk);

	/* A daemon leaves its working directory, and may have to open this one again. */
	disk->path = file_absolute(options->dir);
	disk->report = options->report;
	disk->limit = disk->asked_limit = MIN(options->size, LEDGER_SIZE_MAX);
	disk->may_create = may_create;
	disk->dir = disk->ledger_fd = disk->index_fd = disk->shared_locks_fd = -1;
	pthread_mutex_init(&disk->lock, NULL);
	pthread_mutex_init(&disk->use_lock, NULL);
	return disk;
}

void disk_free(struct disk *disk)
{
	const int fds[] = { disk->dir, disk->ledger_fd, disk->index_fd, disk->shared_locks_fd };

	for (size_t i = 0; i < COUNT_OF(fds); i++)
		file_release(&fds[i]);
	pthread_mutex_destroy(&disk->lock);
	pthread_mutex_destroy(&disk->use_lock);
	free(disk->owners.items);
	free(disk->path);
	free(disk);
}

bool disk_lock_byte(int fd, short type, int64_t byte)
{
	return fcntl(fd, F_OFD_SETLK, &(struct flock){ .l_type = type, .l_start = byte, .l_len = 1 }) == 0;
}

/* The first byte of some lock within a range, or -1. */
static int64_t find_lock(const struct disk *disk, int64_t start, int64_t length)
{
	struct flock lock = { .l_type = F_WRLCK, .l_start = start, .l_len = length };

	return fcntl(disk->ledger_fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK ? lock.l_start : -1;
}

void disk_add_owner(struct disk *disk, uint32_t owner)
{
	pthread_mutex_lock(&disk->lock);
	LIST_PUSH(&disk->owners, owner);
	disk_lock_byte(disk->shared_locks_fd, F_RDLCK, LOCK_OWNERS + owner);
	pthread_mutex_unlock(&disk->lock);
}

void disk_remove_owner(struct disk *disk, uint32_t owner)
{
	size_t mounts = 0, last = 0;

	pthread_mutex_lock(&disk->lock);
	for (size_t i = 0; i < disk->owners.count; i++) {
		if (disk->owners.items[i] == owner) {
			mounts++;
			last = i;
		}
	}
	disk->owners.items[last] = disk->owners.items[--disk->owners.count];
	if (mounts == 1) {
		disk_lock_byte(disk->shared_locks_fd, F_UNLCK, LOCK_OWNERS + owner);
		disk->all_in_use_until = 0;
	}
	pthread_mutex_unlock(&disk->lock);
}

bool disk_owner_is_mounted(const struct disk *disk, uint32_t owner)
{
	return find_lock(disk, LOCK_OWNERS + owner, 1) >= 0;
}

/* Readers use these descriptors without a lock, so a number, once given, stays open. */
static bool install(_Atomic int *slot, int fd)
{
	if (fd >= 0 && *slot >= 0) {
		dup3(fd, *slot, O_CLOEXEC);
		close(fd);
	} else if (fd >= 0) {
		*slot = fd;
	}
	return fd >= 0;
}

/* Before anything is made in the directory. The size lets the index be read even if the lock is never had. */
static bool check_version(struct disk *disk, struct error *err)
{
	ssize_t size = pread(disk->shared_locks_fd, disk->encoded, sizeof(disk->encoded), 0);

	if (size <= 0)
		return true;
	if (!ledger_parse(&disk->ledger, disk->encoded, (size_t)size, err))
		return err->kind == ERROR_DAMAGED;
	disk->limit = disk->ledger.limit;
	return true;
}

static bool attach(struct disk *disk, struct error *err)
{
	int create = disk->may_create ? O_CREAT : 0;

	if (disk->may_create && !file_make_dirs(disk->path, 0700, err))
		return false;
	if (!install(&disk->dir, open(disk->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)))
		return error_errno(err, "open the directory");
	if (!install(&disk->shared_locks_fd, disk_open_file(disk, LEDGER_NAME, O_RDWR | create)))
		return error_errno(err, "open " LEDGER_NAME);
	if (!check_version(disk, err))
		return false;
	if (!install(&disk->index_fd, disk_open_file(disk, INDEX_NAME, O_RDWR | O_CREAT)))
		return error_errno(err, "open " INDEX_NAME);
	if (!install(&disk->ledger_fd, disk_open_file(disk, LEDGER_NAME, O_RDWR)))
		return error_errno(err, "open " LEDGER_NAME);
	for (size_t i = 0; i < disk->owners.count; i++)
		disk_lock_byte(disk->shared_locks_fd, F_RDLCK, LOCK_OWNERS + disk->owners.items[i]);
	disk->limit_settled = false;
	disk->stale = true;
	return true;
}

/* False also when someone has deleted the file, as people do with caches. */
static bool is_there(int fd)
{
	struct stat status;

	return fstat(fd, &status) == 0 && status.st_nlink > 0;
}

static uint64_t default_limit(const struct disk *disk)
{
	uint64_t bytes = 0;
	struct error ignored;

	file_free_space(disk->path, &bytes, &ignored);
	bytes += disk->ledger.blob_bytes;
	for (size_t i = 0; i < disk->ledger.count; i++)
		bytes += disk->ledger.segments[i].size;
	return MIN(MAX(bytes / 2, CACHE_SIZE_MIN), LEDGER_SIZE_MAX);
}

/* A running mount's --cache-size is a promise, which a later mount may tighten but not loosen. */
static uint64_t promised_limit(const struct disk *disk, uint64_t limit)
{
	for (int64_t byte; (byte = find_lock(disk, LOCK_LIMITS, (int64_t)limit)) >= LOCK_LIMITS + CACHE_SIZE_MIN;)
		limit = (uint64_t)(byte - LOCK_LIMITS);
	return limit;
}

static bool settle_limit(struct disk *disk, struct error *err)
{
	struct ledger *ledger = &disk->ledger;
	uint64_t wanted = disk->limit_settled ? 0 : disk->asked_limit, before = ledger->limit;

	if (!wanted && !ledger->limit)
		wanted = disk->limit ? disk->limit : default_limit(disk);
	if (wanted)
		ledger->limit = promised_limit(disk, wanted);
	if (!disk->may_create)
		return true;
	uint64_t pinned = before > ledger->limit ? disk_pinned_bytes(disk) : 0;

	if (pinned && pinned + disk_overhead(disk) > ledger->limit) {
		error_set(err, "it cannot shrink to %s: mounted images take %s of it", text_of_size(ledger->limit).text,
			  text_of_size(pinned).text);
		return error_hint(err, "give a larger --cache-size, or another --cache-dir");
	}
	disk_make_space(disk, 0);
	if (!disk->limit_settled && ledger->limit < disk->asked_limit)
		report_warning(disk->report, "the cache %s stays at %s, the --cache-size of a mount that is using it",
			       disk->path, text_of_size(ledger->limit).text);
	if (disk->asked_limit)
		disk_lock_byte(disk->shared_locks_fd, F_RDLCK, LOCK_LIMITS + (int64_t)disk->asked_limit);
	disk->limit_settled = true;
	return chunk_index_resize(disk->index_fd, ledger, err);
}

static void note_uses(struct disk *disk)
{
	struct ledger *ledger = &disk->ledger;
	uint32_t now = (uint32_t)time(NULL);

	pthread_mutex_lock(&disk->use_lock);
	for (struct segment *segment = ledger->segments; segment < ledger->segments + ledger->count; segment++) {
		struct segment_use *use = &disk->uses[SEGMENT_CLOCK(segment->id) % RECENT_SEGMENTS];

		if (use->id != segment->id || !use->changed)
			continue;
		use->changed = false;
		segment->owner = use->owner;
		segment->used_time = now;
		if (use->bytes >= segment->filled / USED_FRACTION) {
			segment->used_clock = ledger->clock;
			use->bytes = 0;
		}
	}
	pthread_mutex_unlock(&disk->use_lock);
}

static bool load(struct disk *disk, struct error *err)
{
	ssize_t size = pread(disk->ledger_fd, disk->encoded, sizeof(disk->encoded), 0);

	if (size < 0)
		return error_errno(err, "read " LEDGER_NAME);
	if (!ledger_parse(&disk->ledger, disk->encoded, (size_t)size, err)) {
		if (err->kind != ERROR_DAMAGED)
			return false;
		if (size > 0)
			report_warning(disk->report, "the cache %s: %s, and is made again from its files", disk->path,
				       err->message);
		memset(&disk->ledger, 0, offsetof(struct ledger, segments));
		disk->stale = true;
	}
	if (disk->stale && !(disk_reconcile(disk, err) && settle_limit(disk, err)))
		return false;
	disk->stale = false;
	disk->limit = disk->ledger.limit;
	note_uses(disk);
	return true;
}

/* The kernel's own wait has no limit, and Ctrl-Z or a paused container can stop a process that has the lock. */
static bool lock_ledger(struct disk *disk, struct error *err)
{
	for (unsigned nap = LOCK_NAP_MIN_MICROSECONDS; !disk_lock_byte(disk->ledger_fd, F_WRLCK, LOCK_LEDGER);
	     nap = MIN(2 * nap, LOCK_NAP_MAX_MICROSECONDS)) {
		if (errno != EAGAIN && errno != EACCES)
			return error_errno(err, "lock " LEDGER_NAME);
		if (disk->locked_out_since == 0)
			disk->locked_out_since = clock_seconds();
		if (clock_seconds() - disk->locked_out_since > LOCK_TIMEOUT_SECONDS) {
			error_of_kind(err, ERROR_TRANSIENT, "another process keeps it locked");
			err->errnum = EAGAIN;
			return error_hint(err, "try again, or resume or end the databake process that is stopped");
		}
		usleep(nap);
	}
	disk->locked_out_since = 0;
	return true;
}

bool disk_begin(struct disk *disk, struct error *err)
{
	pthread_mutex_lock(&disk->lock);
	if (((is_there(disk->ledger_fd) && is_there(disk->index_fd)) || attach(disk, err)) && lock_ledger(disk, err) &&
	    load(disk, err))
		return true;
	disk_end(disk);
	return error_wrap(err, "the cache %s", disk->path);
}

bool disk_await(struct disk *disk, struct error *err)
{
	while (!disk_begin(disk, err))
		if (err->kind != ERROR_TRANSIENT || !cancel_sleep(AWAIT_SECONDS, err))
			return false;
	return true;
}

bool disk_save(struct disk *disk, struct error *err)
{
	for (size_t i = 0; i < CACHE_COUNTS; i++)
		disk->ledger.counts[i] += atomic_exchange(&disk->counts[i], 0);
	return file_write_at(disk->ledger_fd, disk->encoded, ledger_encode(&disk->ledger, disk->encoded), 0, err) ||
	       error_wrap(err, "the cache %s", disk->path);
}

void disk_end(struct disk *disk)
{
	disk_lock_byte(disk->ledger_fd, F_UNLCK, LOCK_LEDGER);
	pthread_mutex_unlock(&disk->lock);
}

void disk_flush(struct disk *disk)
{
	struct error ignored;
	bool changed = false;

	for (size_t i = 0; i < CACHE_COUNTS; i++)
		changed |= disk->counts[i] != 0;
	if (changed && disk_begin(disk, &ignored)) {
		disk_save(disk, &ignored);
		disk_end(disk);
	}
}

void disk_report_failure(struct disk *disk, const struct error *err)
{
	disk->resume_at = clock_seconds() + PAUSE_SECONDS;
	disk->stale = true;
	if (!atomic_exchange(&disk->failing, true))
		report_warning(disk->report, "%s; what cannot be cached is fetched each time it is read", err->message);
}
