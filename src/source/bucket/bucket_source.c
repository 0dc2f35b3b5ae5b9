/* A source in object storage: one object, or all beneath a prefix. */
#include <inttypes.h>
#include <string.h>

#include "../common/remote.h"
#include "bucket.h"
#include "databake/base/text.h"
#include "databake/net/url.h"
#include "databake/tree/path.h"

#define PAGE_KEYS 1000
#define PASS_LIMIT 4
#define HADOOP_MARKER "_$folder$"

void bucket_page_release(struct bucket_page *page)
{
	for (size_t i = 0; i < page->count; i++) {
		free(page->items[i].key);
		free(page->items[i].etag);
	}
	free(page->items);
	free(page->next_token);
	*page = (struct bucket_page){ 0 };
}

bool bucket_refuse_change(const char *how, struct error *err)
{
	error_set(err, "the object was %s during the build", how);
	return error_hint(err, "build again once nothing is writing to it");
}

struct hashes {
	uint64_t *items;
	size_t count, capacity;
};

static void hashes_release(struct hashes *hashes)
{
	free(hashes->items);
}

static int compare_hashes(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

	return (a > b) - (a < b);
}

struct bucket_source {
	struct source source;
	const struct source_options *options;
	const struct source_context *context;
	struct bucket *bucket;
	const char *key;
	char *prefix; /* what, with an entry's origin, makes its key */
	struct arena etags;
	bool is_settling;
	uint64_t place;       /* a hash of the server, the bucket and --header */
	struct hashes listed; /* of the keys so far */
	size_t listed_before; /* how many of them, sorted and at the start, are of earlier passes */
};

static uint64_t pin_of(const char *prefix, const char *name, const char *etag, uint64_t size)
{
	return etag ? remote_version("%s%s %s %" PRIu64, prefix, name, etag, size) : 0;
}

/* Some gateways make the ETag of a time and a size, so it holds only in one place. A hash holds for any copy. */
static uint64_t place_for(const struct bucket_source *self, const char *etag)
{
	return remote_etag_is_hash(etag) ? 0 : self->place;
}

static bool is_new(struct bucket_source *self, const char *key)
{
	uint64_t hash = hash64(key, strlen(key));

	if (self->listed_before &&
	    bsearch(&hash, self->listed.items, self->listed_before, sizeof(hash), compare_hashes))
		return false;
	LIST_PUSH(&self->listed, hash);
	return true;
}

static bool add_object(struct bucket_source *self, const struct bucket_object *object, struct listing *into,
		       struct error *err)
{
	const char *name = text_after(object->key, self->prefix);

	if (!name)
		return error_set(err, "the server listed %s, which is not beneath the prefix", object->key);
	if (!is_new(self, object->key))
		return true;
	bool has_slash = !*name || text_ends_with(name, "/");

	if (!object->size && (has_slash || text_ends_with(name, HADOOP_MARKER))) {
		AUTO_FREE char *dir = string_copy_n(name, strlen(name) - (has_slash ? 0 : strlen(HADOOP_MARKER)));

		return !dir[strspn(dir, "/")] ||
		       listing_add(into, &(struct entry){ .origin = dir, .source = &self->source, .type = ENTRY_DIR },
				   err);
	}
	if (has_slash) {
		if (*name && !listing_wants(into, name, false))
			return true;
		error_set(err, "the key %s ends in a slash, yet holds %s", object->key,
			  text_of_size(object->size).text);
		return error_hint(err, "no file can have that name: rename the object, or leave it out with --exclude");
	}
	struct entry entry = { .origin = name, .source = &self->source, .size = object->size };

	if (object->etag && !text_after(object->etag, "W/")) {
		self->is_settling |= object->trust == ETAG_SETTLING;
		entry.detail = arena_string(&self->etags, object->etag, strlen(object->etag));
		if (object->trust != ETAG_UNTRUSTED)
			entry.version = remote_version("%" PRIx64 " %" PRIx64, place_for(self, object->etag),
						       pin_of("", object->key, object->etag, object->size));
	}
	return listing_add(into, &entry, err);
}

/*
 * Some tools mark the directory `a` with an empty object `a`. Keys such as `a.txt` come between it and `a/b`, so an
 * empty object waits here until the listing has passed the place of its children. Each key here begins with the one
 * before.
 */
struct undecided {
	struct bucket_page objects;
	size_t markers;
};

static void undecided_release(struct undecided *undecided)
{
	bucket_page_release(&undecided->objects);
}

/* Settles those that the next key tells about. At the end of the listing that is "". */
static bool decide(struct bucket_source *self, struct undecided *undecided, const char *next, struct listing *into,
		   struct error *err)
{
	struct bucket_page *waiting = &undecided->objects;

	while (waiting->count) {
		struct bucket_object *last = &waiting->items[waiting->count - 1];
		const char *rest = text_after(next, last->key);

		if (rest && *rest && (unsigned char)*rest < '/')
			break;
		if (rest && *rest == '/')
			undecided->markers++;
		else if (!add_object(self, last, into, err))
			return false;
		free(last->key);
		free(last->etag);
		waiting->count--;
	}
	return true;
}

static bool add_page(struct bucket_source *self, struct bucket_page *page, struct undecided *undecided,
		     struct listing *into, struct error *err)
{
	for (size_t i = 0; i < page->count; i++) {
		struct bucket_object *object = &page->items[i];

		if (!decide(self, undecided, object->key, into, err))
			return false;
		if (!object->size && !text_ends_with(object->key, "/"))
			LIST_PUSH(&undecided->objects,
				  ((struct bucket_object){ TAKE(object->key), TAKE(object->etag), 0 }));
		else if (!add_object(self, object, into, err))
			return false;
	}
	return true;
}

static bool note_token(struct hashes *seen, const char *token, struct error *err)
{
	uint64_t hash = hash64(token, strlen(token));

	for (size_t i = 0; i < seen->count; i++)
		if (seen->items[i] == hash)
			return error_set(err, "the server repeats a page of the listing, which would never end");
	LIST_PUSH(seen, hash);
	return true;
}

/* What one pass over the keys has met. */
struct pass {
	size_t keys, pages, markers;
};

static bool list_once(struct bucket_source *self, struct pass *pass, struct listing *into, struct error *err)
{
	SCOPED(hashes) seen = { 0 };
	SCOPED(undecided) undecided = { 0 };
	AUTO_FREE char *token = NULL;

	do {
		SCOPED(bucket_page) page = { 0 };

		if (!self->bucket->ops->list(self->bucket, self->prefix, token, PAGE_KEYS, &page, err))
			return false;
		free(token);
		token = TAKE(page.next_token);
		if ((token && !note_token(&seen, token, err)) || !add_page(self, &page, &undecided, into, err))
			return false;
		pass->keys += page.count;
		pass->pages++;
	} while (token);
	pass->markers = undecided.markers;
	return decide(self, &undecided, "", into, err);
}

static bool finish_prefix(const struct bucket_source *self, const struct pass *pass, struct error *err)
{
	if (pass->markers)
		report_warning(self->context->report,
			       "%s: took %s empty object%s with keys beneath for directory markers", self->source.uri,
			       text_of_count(pass->markers).text, text_plural(pass->markers));
	if (pass->keys)
		return true;
	error_of_kind(err, ERROR_MISSING, "the bucket has no object %s",
		      *self->key ? "at or beneath that key" : "at all");
	if (strchr(self->key, '?'))
		return error_hint(err, "a ? is read as a part of the key; give a presigned link as its https:// URL");
	return error_hint(err, strpbrk(self->key, "*{") ? "name the directory, and pick its files with --include"
							: "keys are matched by whole parts, and by case");
}

/*
 * A listing of several pages is no snapshot: an object that is renamed to an earlier key is on none of them. So it is
 * repeated until it shows nothing new. An object that has gone since an earlier pass fails when it is read.
 */
static bool list_prefix(struct bucket_source *self, struct listing *into, struct error *err)
{
	struct pass pass = { 0 };

	for (unsigned passes = 1; list_once(self, &pass, into, err); passes++, pass = (struct pass){ 0 }) {
		if ((passes == 1 && pass.pages == 1) || self->listed.count == self->listed_before ||
		    passes == PASS_LIMIT)
			return finish_prefix(self, &pass, err);
		self->listed_before = self->listed.count;
		qsort(self->listed.items, self->listed.count, sizeof(*self->listed.items), compare_hashes);
	}
	return false;
}

static bool has_children(struct bucket_source *self, const struct bucket_object *object)
{
	SCOPED(bucket_page) page = { 0 };
	struct error err;

	if (self->bucket->ops->list(self->bucket, self->prefix, NULL, 1, &page, &err))
		return page.count;
	/* The right to read one object need not come with the right to list, but an empty one may mark a directory. */
	if (!object->size && err.kind != ERROR_CANCELLED)
		report_warning(self->context->report, "took %s for an empty file, though it may mark a directory: %s",
			       self->source.uri, err.message);
	return false;
}

static bool list_object(struct bucket_source *self, const struct bucket_object *object, struct listing *into,
			struct error *err)
{
	if (has_children(self, object)) {
		if (!object->size)
			return list_prefix(self, into, err);
		report_warning(self->context->report,
			       "%s is an object and also a directory; for the directory, end it with /",
			       self->source.uri);
	}
	self->prefix[path_name(self->key) - self->key] = '\0';
	self->source.lone = true;
	self->source.revision = self->options->sha256 ? NULL : string_copy(object->etag);
	return add_object(self, object, into, err);
}

/* A policy may allow `a/...` and not `a`. With nothing beneath it, the key is an object that is withheld. */
static bool list_after_denial(struct bucket_source *self, struct listing *into, struct error *err)
{
	struct error denial = *err;

	if (list_prefix(self, into, err))
		return true;
	if (err->kind == ERROR_MISSING)
		*err = denial;
	return false;
}

static bool list_url(struct bucket_source *self, struct listing *into, struct error *err)
{
	bool is_dir = !*self->key || text_ends_with(self->key, "/");

	self->prefix = string_format("%s%s", self->key, is_dir ? "" : "/");
	if (!self->bucket->ops->connect(self->bucket, err))
		return false;
	AUTO_FREE char *place = self->bucket->ops->place(self->bucket);

	self->place = remote_version("%s %" PRIx64, place, remote_headers_hash(&self->options->headers));
	if (is_dir)
		return list_prefix(self, into, err);
	AUTO_FREE char *key = string_copy(self->key);
	struct bucket_object object = { .key = key };
	bool denied, found = self->bucket->ops->stat(self->bucket, &object, &denied, err);
	AUTO_FREE char *etag = object.etag;

	if (found)
		return list_object(self, &object, into, err);
	return denied ? list_after_denial(self, into, err) : err->kind == ERROR_MISSING && list_prefix(self, into, err);
}

static bool list_source(struct source *source, struct listing *into, struct error *err)
{
	struct bucket_source *self = (struct bucket_source *)source;

	if (!list_url(self, into, err))
		return remote_name_source(source, err);
	return !self->is_settling || remote_await_settling(err);
}

static struct reader *open_object(struct source *source, const struct entry *entry, uint64_t offset, uint64_t length,
				  struct error *err)
{
	struct bucket_source *self = (struct bucket_source *)source;
	AUTO_FREE char *key = string_format("%s%s", self->prefix, entry->origin), *etag = string_copy(entry->detail);

	return self->bucket->ops->read(self->bucket, &(struct bucket_object){ key, etag, entry->size }, offset, length,
				       err);
}

static struct reader *check_joined(const struct entry *entry, struct reader *content)
{
	struct bucket_source *self = (struct bucket_source *)entry->source;
	AUTO_FREE char *key = string_format("%s%s", self->prefix, entry->origin);

	return self->bucket->ops->check(self->bucket,
					&(struct bucket_object){ key, (char *)entry->detail, entry->size }, content);
}

static bool check_empty(const struct entry *file, struct error *err)
{
	struct bucket_source *self = (struct bucket_source *)file->source;
	AUTO_FREE char *key = string_format("%s%s", self->prefix, file->origin);

	return self->bucket->ops->check_empty(self->bucket, &(struct bucket_object){ key, (char *)file->detail }, err);
}

static bool check_unchanged(struct source *source, struct entry *const *entries, size_t count, struct error *err)
{
	(void)source;
	return remote_check_empty_files(entries, count, check_empty, err);
}

static uint64_t pin(const struct entry *entry)
{
	return pin_of(((struct bucket_source *)entry->source)->prefix, entry->origin, entry->detail, entry->size);
}

static uint64_t identity(const struct entry *entry)
{
	return entry->detail ? place_for((struct bucket_source *)entry->source, entry->detail) : 0;
}

static const char *unpinned(const struct entry *entry)
{
	return entry->size && !entry->detail ? "its server gives no ETag: name it alone, and give it a `sha256`" : NULL;
}

static void close_source(struct source *source)
{
	struct bucket_source *self = (struct bucket_source *)source;

	self->bucket->ops->close(self->bucket);
	arena_release(&self->etags);
	hashes_release(&self->listed);
	free(self->prefix);
	free(self);
}

struct source *bucket_source_open(struct bucket *bucket, const char *key, const struct source_options *options,
				  const struct source_context *context, struct error *err)
{
	static const struct source_ops ops = { list_source, open_object, close_source };
	struct bucket_source *self = NEW(struct bucket_source);
	AUTO(source) *source = &self->source;

	*source = (struct source){ .ops = &ops,
				   .remote = true,
				   .pin = pin,
				   .identity = identity,
				   .unpinned = unpinned,
				   .check_joined = check_joined,
				   .check_unchanged = check_unchanged };
	self->options = options;
	self->context = context;
	self->bucket = bucket;
	self->key = key;
	if (!remote_check_options(options, err))
		return NULL;
	source->uri = url_redact(options->from);
	return TAKE(source);
}
