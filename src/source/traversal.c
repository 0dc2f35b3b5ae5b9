#include "traversal.h"

#include <errno.h>
#include <string.h>

#include "databake/base/cancel.h"
#include "databake/base/pool.h"
#include "databake/tree/path.h"

#define CHANGES_MAX 20
#define PAUSE_STEP_SECONDS 0.015
/*
 * Files that are left out change a folder's stamp too, so some stamps never stop changing. Such folders are accepted
 * once they have shown the same names this many times in a row. If several keep changing, a file that moves between
 * them could be missed by a few listings, so more are needed.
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

struct folders {
	struct folder **items;
	size_t count, capacity;
};

struct folder {
	struct traversal_folder base;
	struct folder_stamp stamp; /* from before it was listed */
	struct traversal_batch *batches;
	struct folders children, earlier_children; /* the latter are sorted */
	uint64_t names, earlier_names;             /* sums of hashes */
	bool listed_again, too_recent, incomplete, stale;
};

struct traversal_batch {
	struct traversal *traversal;
	struct folder *folder;
	struct traversal_batch *next;
	char *deferred;
	struct buffer records;
	uint64_t names, files;
};

struct traversal {
	const struct traversal_options *options;
	struct pool *pool;
	struct folders tree; /* those that can be reached from the top */
	_Atomic uint64_t files;
	pthread_mutex_t lock; /* over the two below, and each folder's batches, children, names and `incomplete` */
	struct arena arena;
	struct folders all;
};

static bool has_moved(const struct error *err)
{
	return err->errnum == ENOENT || err->errnum == ENOTDIR;
}

static void submit(struct traversal *traversal, struct folder *folder, char *deferred)
{
	struct traversal_batch *batch = NEW(struct traversal_batch);

	pthread_mutex_lock(&traversal->lock);
	*batch = (struct traversal_batch){ traversal, folder, folder->batches, deferred };
	folder->batches = batch;
	pthread_mutex_unlock(&traversal->lock);
	pool_submit(traversal->pool, batch);
}

void traversal_defer(struct traversal_batch *batch, char *names)
{
	submit(batch->traversal, batch->folder, names);
}

static void add_record(struct traversal_batch *batch, const struct record *record, const char *origin)
{
	const char *name = origin + strlen(batch->folder->base.origin);

	buffer_add(&batch->records, record, sizeof(*record));
	buffer_add(&batch->records, name, strlen(name) + 1);
}

void traversal_leave_out(struct traversal_batch *batch, const char *origin, enum sieve_verdict why)
{
	add_record(batch, &(struct record){ .verdict = why }, origin);
}

bool traversal_wants(struct traversal_batch *batch, const char *origin, bool is_folder)
{
	enum sieve_verdict verdict = sieve_judge(batch->traversal->options->ignore, origin, is_folder);

	if (verdict != SIEVE_TAKEN && verdict != SIEVE_FILTERED)
		traversal_leave_out(batch, origin, verdict);
	return verdict == SIEVE_TAKEN;
}

void traversal_add(struct traversal_batch *batch, const struct entry *entry)
{
	add_record(batch,
		   &(struct record){ entry->size, entry->version, entry->locator, SIEVE_TAKEN, entry->type,
				     entry->executable, entry->other_device, entry->linked },
		   entry->origin);
	if (entry->type == ENTRY_SYMLINK)
		buffer_add(&batch->records, entry->target, strlen(entry->target) + 1);
	/* Whether a folder is empty depends on what is left out too. */
	if (entry->type != ENTRY_FOLDER)
		batch->names += hash64(entry->origin, strlen(entry->origin)) + entry->type;
	batch->files += entry->type == ENTRY_FILE;
}

static int compare_folders(const void *a, const void *b)
{
	const struct traversal_folder *left = *(struct traversal_folder *const *)a,
				      *right = *(struct traversal_folder *const *)b;

	if (left->identity != right->identity)
		return left->identity < right->identity ? -1 : 1;
	return strcmp(left->origin, right->origin);
}

static struct folder *new_folder(struct traversal *traversal, struct traversal_folder base)
{
	struct folder *folder = arena_alloc(&traversal->arena, sizeof(*folder));

	folder->base = base;
	folder->base.origin = arena_string(&traversal->arena, base.origin, strlen(base.origin));
	LIST_PUSH(&traversal->all, folder);
	return folder;
}

/* A folder that was there before keeps what was found beneath it: its own stamp tells whether that still holds. */
void traversal_enter(struct traversal_batch *batch, struct traversal_folder base)
{
	struct traversal *traversal = batch->traversal;
	const struct folders *earlier = &batch->folder->earlier_children;
	const struct traversal_folder *key = &base;
	struct folder **known =
		earlier->count ? bsearch(&key, earlier->items, earlier->count, sizeof(*known), compare_folders) : NULL;
	struct folder *child;

	base.parent = &batch->folder->base;
	batch->names += hash64_pair(hash64(base.origin, strlen(base.origin)), base.identity);
	pthread_mutex_lock(&traversal->lock);
	child = known ? *known : new_folder(traversal, base);
	LIST_PUSH(&batch->folder->children, child);
	pthread_mutex_unlock(&traversal->lock);
	if (!known)
		submit(traversal, child, NULL);
}

static bool take_stamp(const struct traversal_options *options, struct folder *folder, struct error *err)
{
	const struct timespec *changed = &folder->stamp.changed;
	struct timespec now;
	double age, tick;

	clock_gettime(CLOCK_REALTIME, &now);
	if (!options->ops->stamp(options->context, &folder->base, &folder->stamp, err))
		return false;
	age = (double)now.tv_sec - (double)changed->tv_sec + (double)(now.tv_nsec - changed->tv_nsec) / 1e9;
	tick = changed->tv_nsec ? FINE_TICK_SECONDS : COARSE_TICK_SECONDS;
	folder->too_recent = age < tick && age > -COARSE_TICK_SECONDS;
	return true;
}

static bool run_batch(void *context, void *item, struct error *err)
{
	struct traversal *traversal = context;
	const struct traversal_options *options = traversal->options;
	struct traversal_batch *batch = item;
	struct folder *folder = batch->folder;
	AUTO_FREE char *names = TAKE(batch->deferred);
	bool ok = (names || take_stamp(options, folder, err)) &&
		  options->ops->list(options->context, &folder->base, names, batch, err);

	if (batch->records.size) {
		batch->records.capacity = batch->records.size + 1;
		batch->records.data = memory_resize(batch->records.data, batch->records.capacity, 1);
	}
	if (!folder->listed_again) {
		traversal->files += batch->files;
		REPORT_ADD(options->ignore->report, files, batch->files);
	}
	pthread_mutex_lock(&traversal->lock);
	folder->names += batch->names;
	folder->incomplete |= !ok;
	pthread_mutex_unlock(&traversal->lock);
	return ok || has_moved(err);
}

static void drop_batch(struct folder *folder)
{
	struct traversal_batch *batch = folder->batches;

	folder->batches = batch->next;
	buffer_release(&batch->records);
	free(batch->deferred);
	free(batch);
}

static void forget(struct folder *folder)
{
	while (folder->batches)
		drop_batch(folder);
	free(folder->earlier_children.items);
	folder->earlier_children = folder->children;
	folder->children = (struct folders){ 0 };
	if (folder->earlier_children.count)
		qsort(folder->earlier_children.items, folder->earlier_children.count, sizeof(folder), compare_folders);
	folder->earlier_names = folder->names;
	folder->names = 0;
	folder->incomplete = false;
}

/* Sets *changed to a folder that has other names than it had, if there is one. */
static bool list_stale(struct traversal *traversal, const struct folder **changed, struct error *err)
{
	struct folders *tree = &traversal->tree;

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
		const struct folder *folder = tree->items[i];

		if (folder->incomplete ||
		    (folder->stale && folder->listed_again && folder->names != folder->earlier_names))
			*changed = folder;
		for (size_t j = 0; j < folder->children.count; j++)
			LIST_PUSH(tree, folder->children.items[j]);
	}
	return true;
}

static bool check_stamp(void *context, size_t index, struct error *err)
{
	const struct traversal *traversal = context;
	struct folder *folder = traversal->tree.items[index];
	struct folder_stamp now;

	folder->listed_again = folder->stale = true;
	if (folder->incomplete || folder->too_recent)
		return true;
	if (!traversal->options->ops->stamp(traversal->options->context, &folder->base, &now, err))
		return has_moved(err);
	folder->stale = now.hash != folder->stamp.hash;
	return true;
}

static bool refuse_changing(const struct traversal *traversal, const struct folder *folder, struct error *err)
{
	AUTO_FREE char *name = path_join(traversal->options->source->uri, folder->base.origin);

	error_set(err, "the folder %s keeps changing, so it cannot be listed", name);
	return error_hint(err, "let whatever adds, moves or removes its files finish, leave those out with --exclude, "
			       "or bake a snapshot");
}

/* If no stamp has changed since its folder was listed, there was a moment at which the whole tree was as listed. */
static bool list_until_stable(struct traversal *traversal, struct error *err)
{
	for (unsigned changes = 0, agreements = 0;;) {
		const struct folder *changed = NULL;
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

	buffer_add_string(&origin, batch->folder->base.origin);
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
		if (record->verdict != SIEVE_TAKEN)
			sieve_report(options->ignore, entry.origin, record->verdict);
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
		for (struct folder *folder = traversal->tree.items[i]; folder->batches; drop_batch(folder))
			if (!deliver_batch(traversal->options, folder->batches, err))
				return false;
	sieve_report_totals(traversal->options->ignore);
	return true;
}

static void traversal_release(struct traversal *traversal)
{
	for (size_t i = 0; i < traversal->all.count; i++) {
		struct folder *folder = traversal->all.items[i];

		while (folder->batches)
			drop_batch(folder);
		free(folder->children.items);
		free(folder->earlier_children.items);
	}
	free(traversal->all.items);
	free(traversal->tree.items);
	arena_release(&traversal->arena);
}

bool traverse_tree(const struct traversal_options *options, struct traversal_folder top, struct error *err)
{
	SCOPED(traversal) traversal = { options, .lock = PTHREAD_MUTEX_INITIALIZER };

	LIST_PUSH(&traversal.tree, new_folder(&traversal, top));
	traversal.tree.items[0]->stale = true;
	return list_until_stable(&traversal, err) && deliver(&traversal, err);
}
