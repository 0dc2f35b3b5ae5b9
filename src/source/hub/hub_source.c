/* hf://: a repository on the Hugging Face hub, or a directory or file of one, at one commit. */
#include <string.h>

#include "../common/names.h"
#include "../common/remote.h"
#include "../kinds.h"
#include "databake/base/text.h"
#include "databake/net/url.h"
#include "databake/tree/path.h"
#include "hub.h"

struct hub_source {
	struct source source;
	struct report *report;
	struct hub hub;
	char *dir; /* the entries' origins start here */
	struct arena arena;
	struct {
		struct hub_object **items;
		size_t count, capacity;
	} objects;
};

struct selection {
	struct hub_source *self;
	struct listing *into;
	struct strings paths; /* sorted; none means every file */
	bool *found;          /* for each of them */
	size_t count;
	bool partial;
};

static void selection_release(struct selection *selection)
{
	strings_release(&selection->paths);
	free(selection->found);
}

static int compare_paths(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

static bool add_file(struct hub_source *self, const struct hub_file *file, const char *name, struct listing *into,
		     struct error *err)
{
	if (file->checksum.kind == CHECKSUM_NONE) {
		error_set(err, "the hub withholds the checksum of %s", file->path);
		return error_hint(err,
				  "if the repository is gated, accept its terms on its web page, and set HF_TOKEN");
	}
	struct hub_object *object = arena_alloc(&self->arena, sizeof(*object));
	struct entry entry = {
		.origin = name,
		.sha256 = file->checksum.kind == CHECKSUM_SHA256 ? &file->checksum.value : NULL,
		.source = &self->source,
		.size = file->size,
		.version = remote_version("%s", digest_format(&file->checksum.value).text),
		.detail = object,
	};

	object->checksum = file->checksum;
	LIST_PUSH(&self->objects, object);
	return listing_add(into, &entry, err);
}

static bool visit_file(void *context, const struct hub_file *file, struct error *err)
{
	struct selection *selection = context;
	struct hub_source *self = selection->self;
	const struct strings *paths = &selection->paths;

	if (paths->count) {
		char **match = bsearch(&file->path, paths->items, paths->count, sizeof(*match), compare_paths);

		if (!match)
			return true;
		selection->found[match - paths->items] = true;
	} else if (!strcmp(file->path, self->dir)) {
		return true; /* some mirrors list a file as its own directory */
	}
	if (*self->dir && !path_is_beneath(file->path, self->dir))
		return error_set(err, "the server listed %s, which is not in the directory", file->path);
	const char *name = file->path + strlen(self->dir) + (*self->dir != '\0');

	selection->count++;
	if (!listing_wants(selection->into, name, false))
		return true;
	selection->partial |= strstr(file->path, "/partial-") != NULL;
	return add_file(self, file, name, selection->into, err);
}

/* One file, or those of a brace pattern. */
static bool list_named(struct selection *selection, struct error *err)
{
	struct hub_source *self = selection->self;
	const char *pattern = self->hub.address.path;
	struct strings *paths = &selection->paths;

	if (!braces_expand(pattern, paths, err))
		return false;
	self->source.lone = !strcmp(paths->items[0], pattern);
	if (!self->source.lone)
		self->dir[strcspn(pattern, "{")] = '\0';
	char *slash = strrchr(self->dir, '/');

	*(slash ? slash : self->dir) = '\0';
	qsort(paths->items, paths->count, sizeof(*paths->items), compare_paths);
	selection->found = memory_zeroed(paths->count, sizeof(*selection->found));
	if (!hub_walk(&self->hub, self->dir, !self->source.lone, visit_file, selection, err) &&
	    err->kind != ERROR_MISSING)
		return false;
	for (size_t i = 0; i < paths->count; i++) {
		if (selection->found[i])
			continue;
		error_of_kind(err, ERROR_MISSING, "there is no file or directory %.*s at %s",
			      (int)strcspn(paths->items[i], "?#;"), paths->items[i], self->hub.address.revision);
		return strchr(pattern, '*') && error_hint(err, "name the directory, and pick its files with --include");
	}
	return true;
}

static bool list_url(struct hub_source *self, struct listing *into, struct error *err)
{
	struct source *source = &self->source;
	SCOPED(selection) selection = { .self = self, .into = into };

	if (!hub_pin(&self->hub, err))
		return false;
	source->revision = string_copy(self->hub.commit);
	self->dir = string_copy(self->hub.address.path);
	if (!strchr(self->dir, '{') && !hub_walk(&self->hub, self->dir, true, visit_file, &selection, err) &&
	    (err->kind != ERROR_MISSING || !*self->dir))
		return false;
	if (!selection.count && *self->dir && !list_named(&selection, err))
		return false;
	if (selection.partial && text_after(self->hub.address.revision, "refs/convert/"))
		report_warning(self->report, "%s: the hub converted only the start of the splits named partial-*",
			       source->uri);
	return true;
}

static bool hub_list(struct source *source, struct listing *into, struct error *err)
{
	return list_url((struct hub_source *)source, into, err) || remote_name_source(source, err);
}

static struct reader *hub_open(struct source *source, const struct entry *entry, uint64_t offset, uint64_t length,
			       struct error *err)
{
	struct hub_source *self = (struct hub_source *)source;
	struct hub_object *object = (struct hub_object *)entry->detail;
	AUTO_FREE char *path = path_join(self->dir, entry->origin);
	struct reader *content = hub_read(&self->hub, path, object, entry->size, offset, length, err);

	if (object->checksum.kind != CHECKSUM_GIT_BLOB || !remote_reads_whole(entry, offset, length))
		return content;
	return checksum_reader(content, &object->checksum, entry->size);
}

/* Only we can check a git blob hash, and only on a whole read. The hub keeps such files under 10 MB. */
static bool hub_seekable(struct source *source, const struct entry *entry)
{
	(void)source;
	return ((const struct hub_object *)entry->detail)->checksum.kind != CHECKSUM_GIT_BLOB;
}

static void hub_close(struct source *source)
{
	struct hub_source *self = (struct hub_source *)source;

	for (size_t i = 0; i < self->objects.count; i++)
		free(self->objects.items[i]->signed_url);
	free(self->objects.items);
	arena_release(&self->arena);
	hub_url_release(&self->hub.address);
	pthread_mutex_destroy(&self->hub.lock);
	pthread_cond_destroy(&self->hub.resolved);
	free(self->hub.endpoint);
	free(self->hub.token);
	free(self->hub.commit);
	free(self->dir);
	free(self);
}

static char *format_uri(const struct hub_url *address)
{
	struct buffer uri = { 0 };

	buffer_format(&uri, "hf://%s/%s", address->type, address->id);
	if (strcmp(address->revision, "main") != 0) {
		AUTO_FREE char *revision = string_copy_n(address->revision, strcspn(address->revision, "#;"));
		bool is_special =
			text_after(address->revision, "refs/pr/") || text_after(address->revision, "refs/convert/");

		buffer_add_char(&uri, '@');
		text_add_percent_encoded(&uri, revision, is_special ? "/" : "");
	}
	if (*address->path)
		buffer_format(&uri, "/%.*s", (int)strcspn(address->path, "?#;"), address->path);
	return buffer_take(&uri);
}

struct source *hub_source_open(const struct source_options *options, const struct source_context *context,
			       struct error *err)
{
	static const struct source_ops ops = { hub_list, hub_open, hub_close };
	struct hub_source *self = NEW(struct hub_source);
	AUTO(source) *source = &self->source;

	*source = (struct source){ .ops = &ops, .remote = true, .seekable = hub_seekable };
	self->report = context->report;
	self->hub = (struct hub){ .http = context->http,
				  .environment = context->environment,
				  .options = options,
				  .endpoint = hub_endpoint(context->environment) };
	pthread_mutex_init(&self->hub.lock, NULL);
	pthread_cond_init(&self->hub.resolved, NULL);
	if (!remote_check_options(options, err))
		return NULL;
	if (!hub_url_parse(&self->hub.address, options->from, context->environment, err)) {
		source->uri = url_redact(options->from);
		remote_name_source(source, err);
		return NULL;
	}
	source->uri = format_uri(&self->hub.address);
	return TAKE(source);
}
