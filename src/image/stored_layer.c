#include "databake/image/stored_layer.h"

#include <pthread.h>

#include "file_runs.h"

/* A tar that has to be started more often than this is not being read in its own order. */
#define START_LIMIT 8
#define COPY_STEP (64 * KiB)

struct stored_layer {
	struct store *store;
	struct layer_info info;
	struct layer_reader *reader;
	bool is_stream;
	struct scratch *scratch;

	pthread_mutex_t lock; /* guards the rest */
	const struct node_list *listing;
	struct file_runs *runs;
	const struct node *last; /* the file that a reader of the whole layer ends with */
	bool finished;
	size_t open_files;

	struct reader *idle; /* a tar stream that has reached the member `idle_id` */
	uint64_t idle_id;
	unsigned starts;
	struct scratch_file *spool;
};

struct stored_layer *stored_layer_open(struct store *store, const struct layer_info *layer)
{
	struct stored_layer *stored = NEW(struct stored_layer);

	stored->store = store;
	stored->info = *layer;
	stored->reader = layer_reader_new(store, layer, 0, NULL);
	stored->is_stream = layer_kind(layer) == LAYER_TAR;
	pthread_mutex_init(&stored->lock, NULL);
	return stored;
}

/* Needs the lock. */
static const struct node_list *load(struct stored_layer *layer, struct error *err)
{
	if (!layer->listing)
		layer->listing = layer_reader_load(layer->reader, NULL, NULL, err);
	return layer->listing;
}

bool stored_layer_list(struct stored_layer *layer, struct tree *into, struct error *err)
{
	pthread_mutex_lock(&layer->lock);
	const struct node_list *listing = load(layer, err);

	pthread_mutex_unlock(&layer->lock);
	for (size_t i = 1; listing && i < listing->count; i++) {
		const struct node *node = listing->items[i];

		if (node->opaque || !tree_add_node(into, node))
			return error_of_kind(err, ERROR_DAMAGED, "%s is not something that databake stores",
					     node->path);
	}
	return listing != NULL;
}

void stored_layer_forget(struct stored_layer *layer)
{
	layer_reader_close(layer->reader);
	layer->reader = layer_reader_new(layer->store, &layer->info, 0, NULL);
	layer->listing = NULL;
}

void stored_layer_plan(struct stored_layer *layer, const char *const *paths, size_t count)
{
	pthread_mutex_lock(&layer->lock);
	/* The first read reports a listing that cannot be loaded. */
	if (!layer->is_stream && !layer->runs && load(layer, &(struct error){ 0 }))
		layer->runs = file_runs_open(layer->reader, layer->listing, layer->info.blob.size);
	struct file_runs *runs = layer->runs;

	pthread_mutex_unlock(&layer->lock);
	if (runs)
		file_runs_plan(runs, paths, count);
}

static struct file_runs *runs_with(struct stored_layer *layer, const char *path)
{
	pthread_mutex_lock(&layer->lock);
	struct file_runs *runs = layer->runs;

	pthread_mutex_unlock(&layer->lock);
	return runs && file_runs_have(runs, path) ? runs : NULL;
}

bool stored_layer_is_planned(struct stored_layer *layer, const char *path)
{
	return runs_with(layer, path) != NULL;
}

void stored_layer_allow_scratch(struct stored_layer *layer, struct scratch *scratch)
{
	layer->scratch = scratch;
}

/* A file's content. A tar stream goes back to the layer afterwards. */
struct open_file {
	struct reader reader;
	struct stored_layer *layer;
	struct reader *stream;
	uint64_t id;
	bool failed;
};

static ssize_t open_file_read(struct reader *reader, void *data, size_t size, struct error *err)
{
	struct open_file *self = (struct open_file *)reader;
	ssize_t got = reader_read(self->stream, data, size, err);

	self->failed |= got < 0;
	return got;
}

static void open_file_close(struct reader *reader)
{
	AUTO_FREE struct open_file *self = (struct open_file *)reader;
	struct stored_layer *layer = self->layer;

	pthread_mutex_lock(&layer->lock);
	if (layer->is_stream && !layer->spool && !layer->idle && !self->failed && self->id < layer->last->id) {
		layer->idle = TAKE(self->stream);
		layer->idle_id = self->id;
	}
	if (self->stream)
		reader_close(self->stream);
	/* A build keeps every layer of its base open, and their caches would add up. */
	if (!--layer->open_files && layer->finished) {
		layer_reader_free_caches(layer->reader);
		layer->finished = false;
	}
	pthread_mutex_unlock(&layer->lock);
}

static bool append_content(struct scratch_file *spool, struct reader *content, struct error *err)
{
	char bytes[COPY_STEP];
	ssize_t got;

	while ((got = reader_read(content, bytes, sizeof(bytes), err)) > 0)
		if (!scratch_file_append(spool, bytes, got, err))
			return false;
	return got == 0;
}

/* From here on, a file's `offset` is its place in the spool. */
static bool spool_files(struct stored_layer *layer, const struct node_list *listing, struct error *err)
{
	AUTO(scratch_file) *spool = scratch_file_open(layer->scratch, 0, err);
	AUTO(reader) *stream = NULL;
	SCOPED(node_list) files = { 0 };

	node_list_add_files(&files, listing);
	for (size_t i = 0; spool && i < files.count; i++) {
		files.items[i]->offset = spool->size;
		stream = layer_reader_read_on(layer->reader, stream, files.items[i], err);
		if (!stream || !append_content(spool, stream, err))
			return false;
	}
	layer->spool = TAKE(spool);
	return layer->spool != NULL;
}

/* Leaves the layer with a spool, or gives the idle stream if that has yet to pass the file. Needs the lock. */
static bool choose_way(struct stored_layer *layer, const struct node_list *listing, const struct node *file,
		       struct reader **stream, struct error *err)
{
	if (layer->idle && layer->idle_id < file->id) {
		*stream = TAKE(layer->idle);
		return true;
	}
	if (layer->idle)
		reader_close(TAKE(layer->idle));
	return layer->spool || ++layer->starts <= START_LIMIT || !layer->scratch || spool_files(layer, listing, err);
}

static const struct node *find_file(struct stored_layer *layer, const struct node_list *listing, const char *path,
				    struct error *err)
{
	const struct node *file = node_list_find(listing, path);

	if (file && file->type == NODE_FILE)
		return file;
	error_of_kind(err, ERROR_DAMAGED, "it has no file %s", path);
	layer_reader_wrap_error(layer->reader, err);
	return NULL;
}

static bool stat_file(struct stored_layer *layer, const char *path, struct node *node, struct error *err)
{
	pthread_mutex_lock(&layer->lock);
	const struct node *file = load(layer, err) ? find_file(layer, layer->listing, path, err) : NULL;

	*node = file ? *file : (struct node){ 0 };
	pthread_mutex_unlock(&layer->lock);
	return file != NULL;
}

bool stored_layer_time(struct stored_layer *layer, const char *path, uint32_t *mtime, struct error *err)
{
	struct node file;
	bool ok = stat_file(layer, path, &file, err);

	*mtime = file.mtime;
	return ok;
}

bool stored_layer_position(struct stored_layer *layer, const char *path, uint64_t *position, struct error *err)
{
	struct node file;
	bool ok = stat_file(layer, path, &file, err);

	*position = layer->is_stream ? file.id : file.offset;
	return ok;
}

/* A tar is best read in its own order; a filesystem is read in path order. Needs the lock. */
static const struct node *reach_file(struct stored_layer *layer, const struct node_list *listing, const char *path,
				     struct error *err)
{
	const struct node *file = find_file(layer, listing, path, err), *last = file;

	if (!file)
		return NULL;
	for (size_t i = 0; !layer->last && i < listing->count; i++) {
		const struct node *node = listing->items[i];

		if (node->type == NODE_FILE && node->size && (!layer->is_stream || node->id > last->id))
			last = node;
	}
	if (!layer->last)
		layer->last = last;
	layer->finished |= file == layer->last;
	return file;
}

struct reader *stored_layer_read(struct stored_layer *layer, const char *path, struct error *err)
{
	struct file_runs *runs = runs_with(layer, path);
	struct reader *stream = NULL;

	if (runs)
		return file_runs_read(runs, path, err);
	pthread_mutex_lock(&layer->lock);
	const struct node_list *listing = layer_reader_load(layer->reader, NULL, NULL, err);
	const struct node *file = listing ? reach_file(layer, listing, path, err) : NULL;
	bool ok = file && (!layer->is_stream || choose_way(layer, listing, file, &stream, err));
	const struct scratch_file *spool = layer->spool;

	layer->open_files += ok;
	pthread_mutex_unlock(&layer->lock);
	if (!ok)
		return NULL;
	struct open_file *opened = NEW(struct open_file);

	stream = spool ? reader_of_file(spool->fd, file->offset, file->size)
		       : layer_reader_read_on(layer->reader, stream, file, err);
	*opened = (struct open_file){ { open_file_read, open_file_close }, layer, stream, file->id, .failed = !stream };
	if (stream)
		return &opened->reader;
	open_file_close(&opened->reader);
	return NULL;
}

void stored_layer_close(struct stored_layer *layer)
{
	if (!layer)
		return;
	if (layer->idle)
		reader_close(layer->idle);
	if (layer->spool)
		scratch_file_close(layer->spool);
	file_runs_close(layer->runs);
	layer_reader_close(layer->reader);
	pthread_mutex_destroy(&layer->lock);
	free(layer);
}
