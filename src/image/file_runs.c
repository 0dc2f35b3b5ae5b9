#include "file_runs.h"

#include <pthread.h>

/* A few scattered files come sooner in parallel requests of their own, unless they are much of the layer. */
#define MIN_FILES 8
#define MIN_SHARE 64
#define SKIP_STEP (32 * KiB)

struct run {
	uint64_t end;
	struct reader *idle; /* between two of its files */
	uint64_t offset;     /* that `idle` has reached */
};

struct file_runs {
	struct layer_reader *layer;
	const struct node_list *listing;
	uint64_t layer_size;
	pthread_mutex_t lock; /* guards the rest, and each run */
	struct run **run_of;  /* for each node of the listing */
	struct arena arena;
};

struct file_runs *file_runs_open(struct layer_reader *layer, const struct node_list *listing, uint64_t layer_size)
{
	struct file_runs *runs = NEW(struct file_runs);

	*runs = (struct file_runs){ layer, listing, layer_size, PTHREAD_MUTEX_INITIALIZER,
				    memory_zeroed(listing->count, sizeof(struct run *)) };
	return runs;
}

static void close_idle(struct run *run)
{
	if (run && run->idle)
		reader_close(TAKE(run->idle));
}

void file_runs_close(struct file_runs *runs)
{
	if (!runs)
		return;
	for (size_t i = 0; i < runs->listing->count; i++)
		close_idle(runs->run_of[i]);
	free(runs->run_of);
	arena_release(&runs->arena);
	pthread_mutex_destroy(&runs->lock);
	free(runs);
}

static struct run **slot_of(const struct file_runs *runs, const char *path)
{
	return &runs->run_of[node_list_position(runs->listing, path)];
}

void file_runs_plan(struct file_runs *runs, const char *const *paths, size_t count)
{
	pthread_mutex_lock(&runs->lock);
	for (size_t start = 0, end = 1; start < count; start = end++) {
		const struct node *first = node_list_find(runs->listing, paths[start]), *last = first, *next;

		if (!first || !first->contiguous)
			continue;
		for (; end < count && (next = node_list_find(runs->listing, paths[end])) &&
		       layer_file_follows(last, next);
		     end++)
			last = next;
		if (end - start < MIN_FILES &&
		    (first == last || last->offset + last->size - first->offset < runs->layer_size / MIN_SHARE))
			continue;
		struct run *run = arena_alloc(&runs->arena, sizeof(*run));

		run->end = last->offset + last->size;
		for (size_t i = start; i < end; i++) {
			struct run **slot = slot_of(runs, paths[i]);

			close_idle(*slot);
			*slot = run;
		}
	}
	pthread_mutex_unlock(&runs->lock);
}

bool file_runs_have(struct file_runs *runs, const char *path)
{
	pthread_mutex_lock(&runs->lock);
	bool found = node_list_find(runs->listing, path) && *slot_of(runs, path);

	pthread_mutex_unlock(&runs->lock);
	return found;
}

struct run_file {
	struct reader reader;
	struct file_runs *runs;
	struct run *run;
	const struct node *node;
	struct reader *stream;
	uint64_t offset; /* that the stream has reached */
	bool failed;
};

static bool advance(struct run_file *self, void *data, size_t size, struct error *err)
{
	self->failed = !reader_exactly(self->stream, data, size, err);
	self->offset += size;
	return !self->failed || layer_reader_wrap_error(self->runs->layer, err);
}

static ssize_t run_file_read(struct reader *reader, void *data, size_t size, struct error *err)
{
	struct run_file *self = (struct run_file *)reader;
	char gap[SKIP_STEP];

	while (self->offset < self->node->offset)
		if (!advance(self, gap, MIN(sizeof(gap), self->node->offset - self->offset), err))
			return -1;
	size = MIN(size, self->node->offset + self->node->size - self->offset);
	return advance(self, data, size, err) ? (ssize_t)size : -1;
}

static void run_file_close(struct reader *reader)
{
	AUTO_FREE struct run_file *self = (struct run_file *)reader;

	pthread_mutex_lock(&self->runs->lock);
	if (!self->failed && !self->run->idle && self->offset < self->run->end &&
	    *slot_of(self->runs, self->node->path) == self->run) {
		self->run->idle = TAKE(self->stream);
		self->run->offset = self->offset;
	}
	pthread_mutex_unlock(&self->runs->lock);
	if (self->stream)
		reader_close(self->stream);
}

struct reader *file_runs_read(struct file_runs *runs, const char *path, struct error *err)
{
	const struct node *node = node_list_find(runs->listing, path);
	AUTO_FREE struct run_file *self = NEW(struct run_file);

	pthread_mutex_lock(&runs->lock);
	struct run *run = *slot_of(runs, path);

	if (run->offset > node->offset)
		close_idle(run);
	*self = (struct run_file){ { run_file_read, run_file_close }, runs, run, node, TAKE(run->idle), run->offset };
	pthread_mutex_unlock(&runs->lock);
	if (!self->stream) {
		struct checked_blob *blob = layer_reader_blob(runs->layer, err);

		self->offset = node->offset;
		self->stream = blob ? checked_blob_read(blob, node->offset, run->end - node->offset, err) : NULL;
	}
	if (self->stream)
		return TAKE(self);
	layer_reader_wrap_error(runs->layer, err);
	return NULL;
}
