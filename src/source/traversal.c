#include "traversal.h"

#include <errno.h>
#include <string.h>

#include "databake/base/cancel.h"
#include "databake/base/pool.h"
#include "databake/tree/path.h"

#define CHANGES_MAX 20
#define PAUSE_STEP_SECONDS 0.015
/*
 * Files that are left out change a directory's stamp too, so some stamps never stop changing. Such directories are
 * accepted once they have shown the same names this many times in a row. If several keep changing, a file that moves
 * between them could be missed by a few listings, so more are needed.
 */
#define AGREEMENTS_OF_ONE 2
#define AGREEMENTS_OF_SEVERAL 8
/* Two changes within a tick of the filesystem's clock leave one stamp. */
#define FINE_TICK_SECONDS 0.02
#define COARSE_TICK_SECONDS 2.0

/* An entry, in less than half its size. Its name follows, and then a symlink's target, each with a NUL. */
struct __attribute__((packed)) record {
	uint64_t size, version, locator;
	uint8_t verdict : 3, type : 2, executable : 1, other_device : 1, linked : 1;
};

struct dirs {
	struct dir **items;
	size_t count, capacity;
};

struct dir {
	struct traversal_dir base;
	struct dir_stamp stamp; /* from before it was listed */
	struct traversal_batch *batches;
	struct dirs children, earlier_children; /* the latter are sorted */
	uint64_t names, earlier_names;          /* sums of hashes */
	bool listed_again, too_recent, incomplete, stale;
};

struct traversal_batch {
	struct traversal *traversal;
	struct dir *dir;
	struct traversal_batch *next;
	char *deferred;
	struct buffer records;
	uint64_t names, files;
};

struct traversal {
	const struct traversal_options *options;
	struct pool *pool;
	struct dirs tree; /* those that can be reached from the top */
	_Atomic uint64_t files;
	pthread_mutex_t lock; /* over the two below, and each directory's batches, children, names and `incomplete` */
	struct arena arena;
	struct dirs all;
};

static bool has_moved(const struct error *err)
{
	return err->errnum == ENOENT || err->errnum == ENOTDIR;
}

static void submit(struct traversal *traversal, struct dir *dir, char *deferred)
{
	struct traversal_batch *batch = NEW(struct traversal_batch);

	pthread_mutex_lock(&traversal->lock);
	*batch = (struct traversal_batch){ traversal, dir, dir->batches, deferred };
	dir->batches = batch;
	pthread_mutex_unlock(&traversal->lock);
	pool_submit(traversal->pool, batch);
}

void traversal_defer(struct traversal_batch *batch, char *names)
{
	submit(batch->traversal, batch->dir, names);
}

static void add_record(struct traversal_batch *batch, const struct record *record, const char *origin)
{
	const char *name = origin + strlen(batch->dir->base.origin);

	buffer_add(&batch->records, record, sizeof(*record));
	buffer_add(&batch->records, name, strlen(name) + 1);
}

void traversal_leave_out(struct traversal_batch *batch, const char *origin, enum ignore_verdict why)
{
	add_record(batch, &(struct record){ .verdict = why }, origin);
}

bool traversal_wants(struct traversal_batch *batch, const char *origin, bool is_dir)
{
	enum ignore_verdict verdict = ignore_filter_decide(batch->traversal->options->ignore, origin, is_dir);

	if (verdict != VERDICT_TAKEN && verdict != VERDICT_FILTERED)
		traversal_leave_out(batch, origin, verdict);
	return verdict == VERDICT_TAKEN;
}

void traversal_add(struct traversal_batch *batch, const struct entry *entry)
{
	add_record(batch,
		   &(struct record){ entry->size, entry->version, entry->locator, VERDICT_TAKEN, entry->type,
				     entry->executable, entry->other_device, entry->linked },
		   entry->origin);
	if (entry->type == ENTRY_SYMLINK)
		buffer_add(&batch->records, entry->target, strlen(entry->target) + 1);
	/* Whether a directory is empty depends on what is left out too. */
	if (entry->type != ENTRY_DIR)
		batch->names += hash64(entry->origin, strlen(entry->origin)) + entry->type;
	batch->files += entry->type == ENTRY_FILE;
}

static int compare_dirs(const void *a, const void *b)
{
	const struct traversal_dir *left = *(struct traversal_dir *const *)a,
				   *right = *(struct traversal_dir *const *)b;

	if (left->identity != right->identity)
		return left->identity < right->identity ? -1 : 1;
	return strcmp(left->origin, right->origin);
}

static struct dir *new_dir(struct traversal *traversal, struct traversal_dir base)
{
	struct dir *dir = arena_alloc(&traversal->arena, sizeof(*dir));

	dir->base = base;
	dir->base.origin = arena_string(&traversal->arena, base.origin, strlen(base.origin));
	LIST_PUSH(&traversal->all, dir);
	return dir;
}

/* A directory that was there before keeps what was found beneath it: its own stamp tells whether that still holds. */
void traversal_enter(struct traversal_batch *batch, struct traversal_dir base)
{
	struct traversal *traversal = batch->traversal;
	const struct dirs *earlier = &batch->dir->earlier_children;
	const struct traversal_dir *key = &base;
	struct dir **known =
		earlier->count ? bsearch(&key, earlier->items, earlier->count, sizeof(*known), compare_dirs) : NULL;
	struct dir *child;

	base.parent = &batch->dir->base;
	batch->names += hash64_pair(hash64(base.origin, strlen(base.origin)), base.identity);
	pthread_mutex_lock(&traversal->lock);
	child = known ? *known : new_dir(traversal, base);
	LIST_PUSH(&batch->dir->children, child);
	pthread_mutex_unlock(&traversal->lock);
	if (!known)
		submit(traversal, child, NULL);
}

static bool take_stamp(const struct traversal_options *options, struct dir *dir, struct error *err)
{
	const struct timespec *changed = &dir->stamp.changed;
	struct timespec now;
	double age, tick;

	clock_gettime(CLOCK_REALTIME, &now);
	if (!options->ops->stamp(options->context, &dir->base, &dir->stamp, err))
		return false;
	age = (double)now.tv_sec - (double)changed->tv_sec + (double)(now.tv_nsec - changed->tv_nsec) / 1e9;
	tick = changed->tv_nsec ? FINE_TICK_SECONDS : COARSE_TICK_SECONDS;
	dir->too_recent = age < tick && age > -COARSE_TICK_SECONDS;
	return true;
}

static bool run_batch(void *context, void *item, struct error *err)
{
	struct traversal *traversal = context;
	const struct traversal_options *options = traversal->options;
	struct traversal_batch *batch = item;
	struct dir *dir = batch->dir;
	AUTO_FREE char *names = TAKE(batch->deferred);
	bool ok = (names || take_stamp(options, dir, err)) &&
		  options->ops->list(options->context, &dir->base, names, batch, err);

	if (batch->records.size) {
		batch->records.capacity = batch->records.size + 1;
		batch->records.data = memory_resize(batch->records.data, batch->records.capacity, 1);
	}
	if (!dir->listed_again) {
		traversal->files += batch->files;
		REPORT_ADD(options->ignore->report, files, batch->files);
	}
	pthread_mutex_lock(&traversal->lock);
	dir->names += batch->names;
	dir->incomplete |= !ok;
	pthread_mutex_unlock(&traversal->lock);
	return ok || has_moved(err);
}

static void drop_batch(struct dir *dir)
{
	struct traversal_batch *batch = dir->batches;

	dir->batches = batch->next;
	buffer_release(&batch->records);
	free(batch->deferred);
	free(batch);
}

static void forget(struct dir *dir)
{
	while (dir->batches)
		drop_batch(dir);
	free(dir->earlier_children.items);
	dir->earlier_children = dir->children;
	dir->children = (struct dirs){ 0 };
	if (dir->earlier_children.count)
		qsort(dir->earlier_children.items, dir->earlier_children.count, sizeof(dir), compare_dirs);
	dir->earlier_names = dir->names;
	dir->names = 0;
	dir->incomplete = false;
}

/* Sets *changed to a directory that has other names than it had, if there is one. */
static bool list_stale(struct traversal *traversal, const struct dir **changed, struct error *err)
{
	struct dirs *tree = &traversal->tree;

	traversal->pool = pool_start(traversal->options->threads, run_batch, traversal);
	for (size_t i = 0; i < tree->count; i++) {
		if (tree->items[i]->stale) {
			forget(tree->items[i]);
			submit(traversal, tree->items[i], NULL);
		}
	}
	if (!pool_finish(traversal->pool, err))
		return false;
	tree->count = 1;
	for (size_t i = 0; i < tree->count; i++) {
		const struct dir *dir = tree->items[i];

		if (dir->incomplete || (dir->stale && dir->listed_again && dir->names != dir->earlier_names))
			*changed = dir;
		for (size_t j = 0; j < dir->children.count; j++)
			LIST_PUSH(tree, dir->children.items[j]);
	}
	return true;
}

static bool check_stamp(void *context, size_t index, struct error *err)
{
	const struct traversal *traversal = context;
	struct dir *dir = traversal->tree.items[index];
	struct dir_stamp now;

	dir->listed_again = dir->stale = true;
	if (dir->incomplete || dir->too_recent)
		return true;
	if (!traversal->options->ops->stamp(traversal->options->context, &dir->base, &now, err))
		return has_moved(err);
	dir->stale = now.hash != dir->stamp.hash;
	return true;
}

static bool refuse_changing(const struct traversal *traversal, const struct dir *dir, struct error *err)
{
	AUTO_FREE char *name = path_join(traversal->options->source->uri, dir->base.origin);

	error_set(err, "the directory %s keeps changing, so it cannot be listed", name);
	return error_hint(err, "let whatever adds, moves or removes its files finish, leave those out with --exclude, "
			       "or bake a snapshot");
}

/* If no stamp has changed since its directory was listed, there was a moment at which the whole tree was as listed. */
static bool list_until_stable(struct traversal *traversal, struct error *err)
{
	for (unsigned changes = 0, agreements = 0;;) {
		const struct dir *changed = NULL;
		size_t stale = 0;

		if (!list_stale(traversal, &changed, err) ||
		    !pool_each(traversal->options->threads, traversal->tree.count, check_stamp, traversal, err))
			return false;
		for (size_t i = 0; i < traversal->tree.count; i++)
			stale += traversal->tree.items[i]->stale;
		agreements = changed ? 0 : agreements + 1;
		if (!stale || agreements > (stale == 1 ? AGREEMENTS_OF_ONE : AGREEMENTS_OF_SEVERAL))
			return true;
		if (changed && ++changes > CHANGES_MAX)
			return refuse_changing(traversal, changed, err);
		if (changed && !cancel_sleep(changes * PAUSE_STEP_SECONDS, err))
			return false;
	}
}

static bool deliver_batch(const struct traversal_options *options, const struct traversal_batch *batch,
			  struct error *err)
{
	SCOPED(buffer) origin = { 0 };
	size_t base;

	buffer_add_string(&origin, batch->dir->base.origin);
	base = origin.size;
	for (const char *start = buffer_text(&batch->records), *at = start; at < start + batch->records.size;) {
		const struct record *record = (const struct record *)at;
		struct entry entry = { .source = options->source,
				       .size = record->size,
				       .version = record->version,
				       .locator = record->locator,
				       .type = record->type,
				       .executable = record->executable,
				       .other_device = record->other_device,
				       .linked = record->linked };

		buffer_truncate(&origin, base);
		buffer_add_string(&origin, at + sizeof(*record));
		entry.origin = origin.data;
		at += sizeof(*record) + origin.size - base + 1;
		if (entry.type == ENTRY_SYMLINK) {
			entry.target = at;
			at += strlen(at) + 1;
		}
		if (record->verdict != VERDICT_TAKEN)
			ignore_filter_report(options->ignore, entry.origin, record->verdict);
		else if (!listing_add(options->ignore->listing, &entry, err))
			return false;
	}
	return cancel_check(err);
}

static bool deliver(struct traversal *traversal, struct error *err)
{
	/* The listing counts them again. */
	REPORT_ADD(traversal->options->ignore->report, files, -traversal->files);
	for (size_t i = 0; i < traversal->tree.count; i++)
		for (struct dir *dir = traversal->tree.items[i]; dir->batches; drop_batch(dir))
			if (!deliver_batch(traversal->options, dir->batches, err))
				return false;
	ignore_filter_report_totals(traversal->options->ignore);
	return true;
}

static void traversal_release(struct traversal *traversal)
{
	for (size_t i = 0; i < traversal->all.count; i++) {
		struct dir *dir = traversal->all.items[i];

		while (dir->batches)
			drop_batch(dir);
		free(dir->children.items);
		free(dir->earlier_children.items);
	}
	free(traversal->all.items);
	free(traversal->tree.items);
	arena_release(&traversal->arena);
}

bool traverse_tree(const struct traversal_options *options, struct traversal_dir top, struct error *err)
{
	SCOPED(traversal) traversal = { options, .lock = PTHREAD_MUTEX_INITIALIZER };

	LIST_PUSH(&traversal.tree, new_dir(&traversal, top));
	traversal.tree.items[0]->stale = true;
	return list_until_stable(&traversal, err) && deliver(&traversal, err);
}
