#include "warmer.h"

#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "databake/base/cancel.h"
#include "databake/base/pool.h"
#include "databake/io/file.h"
#include "databake/io/machine.h"
#include "databake/tree/path.h"

#define TINY_FILE (16 * KiB)
#define KERNEL_BYTES_PER_FILE (5 * KiB) /* an inode, a name and a part-empty page */
#define MEMORY_SHARE 4
#define THREADS 4
#define BATCH 512
#define IN_FLIGHT 64
/*
 * The credit is the number of files that the warmer may still load. Each miss adds to it. It starts below zero, so a
 * look at a few files loads none, and it is capped, so little is left to do once readers stop.
 */
#define CREDIT_PER_MISS 128
#define FIRST_CREDIT (-64 * CREDIT_PER_MISS)
#define CREDIT_LIMIT (4 * BATCH)
/*
 * A reader that misses waits this long, so that the warmer, which costs less for each file, gets the CPU. The wait is
 * bounded, as the warmer may need the page that the miss has locked.
 */
#define YIELD_SECONDS 0.01
#define LISTING_BUFFER (32 * KiB)

/* A directory that is held, and how far it has been listed. */
struct cursor {
	uint64_t dir, position;
	char *path; /* in the mount */
};

struct warmer {
	const struct served_image *served;
	struct pool *pool;
	size_t thread_count;
	atomic_bool finished;

	pthread_mutex_t lock; /* guards the two counts, and the setting of `finished` */
	pthread_cond_t earned, spent;
	int credit;
	size_t idle; /* threads that wait for credit, or have ended */

	pthread_mutex_t walk_lock; /* guards the cursors */
	struct {
		struct cursor *items;
		size_t count, capacity;
	} cursors;
};

/* A run of one directory's names. It ends when it is full or meets a directory, which is then listed first. */
struct batch {
	struct cursor from, subdir; /* it owns the path of the first */
	struct strings files;
	uint64_t until;
	size_t name_count;
};

static void batch_release(struct batch *batch)
{
	free(batch->from.path);
	strings_release(&batch->files);
}

static bool is_worth_it(const struct served_image *served)
{
	double files = 0, bytes = 0;

	for (size_t i = 0; i < served->image->layer_count; i++) {
		if (!served->image->layers[i].ours)
			return false;
		files += (double)served->image->layers[i].files;
		bytes += (double)served->image->layers[i].bytes;
	}
	return files >= BATCH && bytes <= files * TINY_FILE &&
	       (bytes + files * KERNEL_BYTES_PER_FILE) * MEMORY_SHARE <= (double)machine_memory();
}

static bool visit_entry(void *context, const char *name, const struct overlay_entry *entry, uint64_t next)
{
	struct batch *self = context;

	self->until = next;
	if (entry->type == NODE_DIR)
		self->subdir = (struct cursor){ entry->number, 0, path_join(self->from.path, name) };
	else if (entry->type == NODE_FILE && entry->size && entry->size <= TINY_FILE)
		strings_add(&self->files, name);
	return ++self->name_count < BATCH && !self->subdir.path;
}

/* Only a listing through the mount makes the kernel take in many names at once. */
static void list_through_kernel(const struct batch *batch, int dir)
{
	AUTO_FREE char *names = memory_resize(NULL, LISTING_BUFFER, 1);

	for (off_t at = lseek(dir, (off_t)batch->from.position, SEEK_SET); at >= 0 && (uint64_t)at < batch->until;)
		at = getdents64(dir, names, LISTING_BUFFER) > 0 ? lseek(dir, 0, SEEK_CUR) : -1;
}

/*
 * This thread first gives up the process's descriptors: else, were the process killed, it would keep the FUSE device
 * open and wait for ever. Writing pages to that device (FUSE_NOTIFY_STORE) is cheaper, and hangs in just that way when
 * a reader has locked one of them.
 */
static void *read_through_kernel(void *argument)
{
	const struct batch *batch = argument;

	if (close_range(0, ~0U, CLOSE_RANGE_UNSHARE) != 0)
		return NULL;
	AUTO_FD int dir = open(batch->from.path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	list_through_kernel(batch, dir);
	for (size_t i = 0; dir >= 0 && i < batch->files.count; i++) {
		AUTO_FD int file = openat(dir, batch->files.items[i], O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);
		char byte;

		if (file < 0 || posix_fadvise(file, 0, 0, POSIX_FADV_WILLNEED) != 0)
			break;
		if ((batch->files.count - 1 - i) % IN_FLIGHT == 0 && read(file, &byte, 1) < 0)
			break;
	}
	return NULL;
}

#ifdef __SANITIZE_THREAD__
/* ThreadSanitizer takes that thread's descriptors for the process's own of the same numbers. */
const char *__tsan_default_suppressions(void);
const char *__tsan_default_suppressions(void)
{
	return "race:read_through_kernel";
}
#endif

static bool load_files(struct batch *batch)
{
	pthread_t reader;

	return !batch->files.count ||
	       (pthread_create(&reader, NULL, read_through_kernel, batch) == 0 && pthread_join(reader, NULL) == 0);
}

static void leave_dir(struct warmer *self)
{
	struct cursor *cursor = &self->cursors.items[--self->cursors.count];

	overlay_forget(self->served->overlay, cursor->dir, 1);
	free(cursor->path);
}

/* Under the walk's lock. */
static bool fill_batch(struct warmer *self, struct batch *batch)
{
	struct cursor *cursor = &self->cursors.items[self->cursors.count - 1];
	struct error ignored;

	batch->from = (struct cursor){ cursor->dir, cursor->position, string_copy(cursor->path) };
	bool ok = overlay_list(self->served->overlay, cursor->dir, cursor->position, visit_entry, batch, &ignored);

	cursor->position = batch->until;
	if (batch->subdir.path)
		LIST_PUSH(&self->cursors, batch->subdir);
	else if (batch->name_count < BATCH)
		leave_dir(self);
	return ok;
}

/* False at the end of the tree. A fault ends the work too, and is left for a reader to meet. */
static bool warm_batch(struct warmer *self, size_t *names)
{
	SCOPED(batch) batch = { 0 };

	pthread_mutex_lock(&self->walk_lock);
	bool filled = self->cursors.count && fill_batch(self, &batch);

	pthread_mutex_unlock(&self->walk_lock);
	*names = batch.name_count;
	return filled && load_files(&batch);
}

static bool await_credit(struct warmer *self, size_t spent)
{
	pthread_mutex_lock(&self->lock);
	self->credit -= (int)spent;
	self->idle++;
	if (self->credit <= 0 || self->finished)
		pthread_cond_broadcast(&self->spent);
	while (self->credit <= 0 && !self->finished)
		pthread_cond_wait(&self->earned, &self->lock);
	bool goes_on = !self->finished;

	self->idle -= goes_on;
	pthread_mutex_unlock(&self->lock);
	return goes_on;
}

static void finish(struct warmer *self)
{
	pthread_mutex_lock(&self->lock);
	self->finished = true;
	pthread_cond_broadcast(&self->earned);
	pthread_cond_broadcast(&self->spent);
	pthread_mutex_unlock(&self->lock);
}

static bool keep_warming(void *context, void *item, struct error *err)
{
	struct warmer *self = context;

	(void)item, (void)err;
	for (size_t names = 0; await_credit(self, names);)
		if (!warm_batch(self, &names))
			finish(self);
	return true;
}

struct warmer *warmer_start(const struct served_image *served, const char *dir)
{
	if (!is_worth_it(served))
		return NULL;
	struct warmer *self = NEW(struct warmer);

	self->served = served;
	self->credit = FIRST_CREDIT;
	pthread_mutex_init(&self->lock, NULL);
	pthread_mutex_init(&self->walk_lock, NULL);
	pthread_cond_init(&self->earned, NULL);
	pthread_cond_init(&self->spent, NULL);
	LIST_PUSH(&self->cursors, ((struct cursor){ OVERLAY_ROOT, 0, string_copy(dir) }));
	self->pool = pool_start_within(served->threads, THREADS, keep_warming, self);
	while (self->thread_count < THREADS && pool_submit_now(self->pool, NULL))
		self->thread_count++;
	self->finished = !self->thread_count;
	return self;
}

void warmer_note_miss(struct warmer *warmer, uint64_t file_size, pid_t thread)
{
	struct lazy_image *lazy = warmer->served->lazy;

	/* The last asks whether that is one of our own. */
	if (file_size > TINY_FILE || warmer->finished ||
	    (lazy && lazy_image_prefetch_status(lazy).state != PREFETCH_COMPLETE) || tgkill(getpid(), thread, 0) == 0)
		return;
	pthread_mutex_lock(&warmer->lock);
	warmer->credit = MIN(warmer->credit + CREDIT_PER_MISS, CREDIT_LIMIT);
	if (warmer->credit > 0) {
		pthread_cond_signal(&warmer->earned);
		clock_wait(&warmer->spent, &warmer->lock, YIELD_SECONDS);
	}
	pthread_mutex_unlock(&warmer->lock);
}

void warmer_pause(struct warmer *warmer)
{
	pthread_mutex_lock(&warmer->lock);
	warmer->credit = FIRST_CREDIT;
	while (warmer->idle < warmer->thread_count && warmer->credit <= 0)
		pthread_cond_wait(&warmer->spent, &warmer->lock);
	pthread_mutex_unlock(&warmer->lock);
}

void warmer_stop(struct warmer *warmer)
{
	finish(warmer);
	pool_finish(warmer->pool, &(struct error){ 0 });
}

void warmer_close(struct warmer *warmer)
{
	while (warmer->cursors.count)
		leave_dir(warmer);
	free(warmer->cursors.items);
	pthread_cond_destroy(&warmer->earned);
	pthread_cond_destroy(&warmer->spent);
	pthread_mutex_destroy(&warmer->walk_lock);
	pthread_mutex_destroy(&warmer->lock);
	free(warmer);
}
