#include "lfs.h"

#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "databake/base/cancel.h"
#include "databake/base/text.h"
#include "lfs_server.h"

/* What git-lfs asks for at once, so every server takes it. */
#define BATCH_SIZE 100
/* Links are long, so only those near to where the jobs are reading stay in memory. */
#define KEPT_BATCHES 64
/* After one object is found missing, the server is asked about the others for this long at most. */
#define SURVEY_SECONDS 20

struct batch {
	pthread_mutex_t lock;
	size_t count;
	struct lfs_pointer objects[BATCH_SIZE];
	const char *names[BATCH_SIZE];
	struct lfs_link *links; /* NULL until one of them is needed */
	unsigned edition;       /* counts the times that the server was asked */
};

enum ranges {
	RANGES_UNTRIED,
	RANGES_SERVED,
	RANGES_IGNORED,
};

struct lfs {
	const struct git_snapshot *snapshot;
	struct lfs_server *server;
	char *store; /* the directory of objects on this machine, or NULL */
	bool remote;
	struct {
		struct batch **items;
		size_t count, capacity;
	} batches;
	_Atomic(struct batch *) kept[KEPT_BATCHES];
	atomic_size_t kept_count;
	pthread_mutex_t ranges_lock;
	enum ranges ranges;
	struct arena names;
	pthread_mutex_t survey_lock;
	bool surveyed;
};

struct lfs *lfs_open(const struct git_snapshot *snapshot)
{
	struct lfs *lfs = NEW(struct lfs);
	const char *storage = git_settings_get(&snapshot->config, "lfs.storage");

	if (!storage)
		storage = git_settings_get(&snapshot->session->settings, "lfs.storage");
	if (!storage)
		storage = "lfs";
	if (snapshot->git_dir)
		lfs->store = string_format("%s%s/objects", *storage == '/' ? "" : snapshot->git_dir, storage);
	lfs->snapshot = snapshot;
	lfs->server = lfs_server_open(snapshot);
	pthread_mutex_init(&lfs->ranges_lock, NULL);
	pthread_mutex_init(&lfs->survey_lock, NULL);
	return lfs;
}

static void forget_links(struct batch *batch)
{
	for (size_t i = 0; batch->links && i < batch->count; i++)
		lfs_link_release(&batch->links[i]);
	free(TAKE(batch->links));
}

void lfs_close(struct lfs *lfs)
{
	for (size_t i = 0; i < lfs->batches.count; i++) {
		forget_links(lfs->batches.items[i]);
		pthread_mutex_destroy(&lfs->batches.items[i]->lock);
		free(lfs->batches.items[i]);
	}
	free(lfs->batches.items);
	lfs_server_close(lfs->server);
	pthread_mutex_destroy(&lfs->ranges_lock);
	pthread_mutex_destroy(&lfs->survey_lock);
	arena_release(&lfs->names);
	free(lfs->store);
	free(lfs);
}

/* The object's file on this machine, or NULL when it is not there. */
static char *stored_path(const struct lfs *lfs, const struct lfs_pointer *object)
{
	if (!lfs->store)
		return NULL;

	struct digest_text name = digest_format(&object->oid);
	const char *hex = name.text + DIGEST_HEX_OFFSET;
	AUTO_FREE char *path = string_format("%s/%.2s/%.2s/%s", lfs->store, hex, hex + 2, hex);

	return access(path, F_OK) == 0 ? TAKE(path) : NULL;
}

size_t lfs_add(struct lfs *lfs, const struct lfs_pointer *pointer, const char *name)
{
	if (!lfs->batches.count || lfs->batches.items[lfs->batches.count - 1]->count == BATCH_SIZE) {
		struct batch *added = NEW(struct batch);

		pthread_mutex_init(&added->lock, NULL);
		LIST_PUSH(&lfs->batches, added);
	}
	struct batch *batch = lfs->batches.items[lfs->batches.count - 1];
	AUTO_FREE char *stored = lfs->remote ? NULL : stored_path(lfs, pointer);

	lfs->remote = !stored;
	batch->objects[batch->count] = *pointer;
	batch->names[batch->count] = arena_string(&lfs->names, name, strlen(name));
	return (lfs->batches.count - 1) * BATCH_SIZE + batch->count++;
}

bool lfs_is_remote(const struct lfs *lfs)
{
	return lfs->remote;
}

/* The batch of the wanted object, the object's place in it, and the edition of the link that was used last. */
struct download {
	struct lfs *lfs;
	struct batch *batch;
	size_t place;
	unsigned edition;
	bool refused;
};

static struct download download_of(struct lfs *lfs, size_t number)
{
	return (struct download){ .lfs = lfs,
				  .batch = lfs->batches.items[number / BATCH_SIZE],
				  .place = number % BATCH_SIZE };
}

static void keep(struct lfs *lfs, struct batch *batch)
{
	struct batch *oldest = atomic_exchange(&lfs->kept[lfs->kept_count++ % KEPT_BATCHES], batch);

	/* A batch that is locked is in use, and this thread may hold the lock that its holder will want. */
	if (oldest && oldest != batch && pthread_mutex_trylock(&oldest->lock) == 0) {
		forget_links(oldest);
		pthread_mutex_unlock(&oldest->lock);
	}
}

/* With the batch's lock held, so that the many readers of a batch ask once between them. */
static const struct lfs_link *current_link(struct download *download, struct error *err)
{
	struct batch *batch = download->batch;
	const struct lfs_link *link = batch->links ? &batch->links[download->place] : NULL;

	if (link && (link->refusal || lfs_link_is_fresh(link)) &&
	    !(download->refused && download->edition == batch->edition))
		return link;
	forget_links(batch);
	batch->links = memory_zeroed(batch->count, sizeof(*batch->links));
	batch->edition++;
	keep(download->lfs, batch);
	if (lfs_server_ask(download->lfs->server, batch->objects, batch->count, batch->links, err))
		return &batch->links[download->place];
	forget_links(batch);
	return NULL;
}

static bool explain_refusal(const struct download *download, const struct lfs_link *link, struct error *err)
{
	error_of_kind(err, link->missing ? ERROR_MISSING : ERROR_FAILED, "Git LFS object %s: %s",
		      digest_format(&download->batch->objects[download->place].oid).text, link->refusal);
	if (link->missing)
		error_hint(err, "whoever committed it must run `git lfs push --all`; --exclude leaves the file out");
	return false;
}

static bool prepare(void *context, struct http_request *request, struct error *err)
{
	struct download *download = context;

	pthread_mutex_lock(&download->batch->lock);
	const struct lfs_link *link = current_link(download, err);
	bool ok = link && (!link->refusal || explain_refusal(download, link, err));
	bool needs_credentials = ok && !link->authenticated;

	if (ok)
		lfs_link_apply(link, request);
	download->edition = download->batch->edition;
	download->refused = false;
	pthread_mutex_unlock(&download->batch->lock);
	if (needs_credentials)
		keyring_sign(download->lfs->snapshot->session->keyring, request);
	return ok;
}

/* Stores differ in how they say that a link has expired: S3 gives 403, but 400 for a temporary key that has. */
static bool refused(void *context, struct http_response *response, unsigned earlier, struct error *err)
{
	struct download *download = context;
	int status = response->status;

	(void)err;
	download->refused = status == 400 || status == 401 || status == 403 || status == 410;
	if (status == 401 && !response->other_origin)
		keyring_search(download->lfs->snapshot->session->keyring, response->url);
	return download->refused && earlier < 3;
}

static bool warn_of_missing(struct lfs *lfs, const struct batch *batch)
{
	struct lfs_link links[BATCH_SIZE] = { 0 };
	struct error ignored;
	bool answered = lfs_server_ask(lfs->server, batch->objects, batch->count, links, &ignored);

	for (size_t i = 0; i < batch->count; i++) {
		AUTO_FREE char *stored = links[i].missing ? stored_path(lfs, &batch->objects[i]) : NULL;

		if (links[i].missing && !stored)
			report_warning(lfs->snapshot->session->context->report, "the LFS object of %s is missing",
				       batch->names[i]);
		lfs_link_release(&links[i]);
	}
	return answered;
}

/* Names them all, so that one round of repairs is enough. Other readers that miss an object wait until it is done. */
static void survey_missing(struct lfs *lfs)
{
	double until = clock_seconds() + SURVEY_SECONDS;
	size_t next = 0;

	pthread_mutex_lock(&lfs->survey_lock);
	if (!lfs->surveyed) {
		while (next < lfs->batches.count && clock_seconds() < until &&
		       warn_of_missing(lfs, lfs->batches.items[next]))
			next++;
		if (next < lfs->batches.count)
			report_warning(lfs->snapshot->session->context->report,
				       "more LFS objects may be missing: only the first %s were looked for",
				       text_of_count(next * BATCH_SIZE).text);
	}
	lfs->surveyed = true;
	pthread_mutex_unlock(&lfs->survey_lock);
}

struct stored_reader {
	struct reader base;
	struct reader *range;
	int fd;
};

static ssize_t stored_read(struct reader *self, void *data, size_t size, struct error *err)
{
	return reader_read(((struct stored_reader *)self)->range, data, size, err);
}

static void stored_close(struct reader *self)
{
	struct stored_reader *reader = (struct stored_reader *)self;

	reader_close(reader->range);
	close(reader->fd);
	free(reader);
}

static struct reader *read_stored(const char *path, uint64_t offset, uint64_t length, struct error *err)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0) {
		error_errno(err, "open %s", path);
		return NULL;
	}
	struct stored_reader *reader = NEW(struct stored_reader);

	*reader = (struct stored_reader){ { stored_read, stored_close }, reader_of_file(fd, offset, length), fd };
	return &reader->base;
}

struct reader *lfs_read(struct lfs *lfs, size_t number, uint64_t offset, uint64_t length, struct error *err)
{
	struct download wanted = download_of(lfs, number);
	const struct lfs_pointer *object = &wanted.batch->objects[wanted.place];
	AUTO_FREE char *stored = stored_path(lfs, object);

	if (stored)
		return read_stored(stored, offset, MIN(length, object->size - offset), err);

	struct download *context = NEW(struct download);
	struct http_download download = {
		.plan = { .prepare = prepare, .refused = refused, .context = context },
		.release = free,
		.offset = offset,
		.length = object->size ? length : 0,
		.size = object->size,
		.immutable = true,
	};

	*context = wanted;

	struct reader *content = http_download(lfs->snapshot->session->context->http, &download, err);

	if (!content && err->kind == ERROR_MISSING && (lfs->batches.count > 1 || wanted.batch->count > 1))
		survey_missing(lfs);
	return content;
}

/* The protocol does not promise ranges, so one request finds out for all objects. */
static enum ranges try_ranges(struct download *download)
{
	SCOPED(http_request) request = { 0 };
	struct error ignored;

	http_request_header(&request, "Range", "bytes=1-1");
	if (!prepare(download, &request, &ignored))
		return RANGES_IGNORED;

	AUTO(http_response) *response = http_send(download->lfs->snapshot->session->context->http, &request, &ignored);

	if (!response || response->status >= 300)
		return RANGES_UNTRIED;
	return response->status == 206 ? RANGES_SERVED : RANGES_IGNORED;
}

bool lfs_is_seekable(struct lfs *lfs, size_t number)
{
	struct download download = download_of(lfs, number);
	AUTO_FREE char *stored = stored_path(lfs, &download.batch->objects[download.place]);

	if (stored)
		return true;
	pthread_mutex_lock(&lfs->ranges_lock);
	if (lfs->ranges == RANGES_UNTRIED)
		lfs->ranges = try_ranges(&download);

	bool served = lfs->ranges == RANGES_SERVED;

	pthread_mutex_unlock(&lfs->ranges_lock);
	return served;
}
